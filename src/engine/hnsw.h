/*
 * hnsw.h
 *	  A graph under ever sparser ones, which lead a walk to where it starts.
 */
#ifndef FANN_HNSW_H
#define FANN_HNSW_H

#include "engine/beam.h"
#include "engine/graph_build.h"

/* Part of the storage format. */
#define FANN_MAX_LEVELS	  5
#define FANN_LEVEL_STRIDE 16

typedef struct FannHnsw
{
	int		  nlevels;
	FannGraph levels[FANN_MAX_LEVELS]; /* the first has every point */
} FannHnsw;

/* Builds and writes the graph of one level. */
typedef FannGraphRef (*FannLevelWriter)(FannWriter		 *writer,
										const FannPoints *points,
										const void		 *arg);

extern uint64 fann_write_levels(FannWriter *writer, const FannPoints *points,
								FannLevelWriter write_level, const void *arg);
extern uint64 fann_write_hnsw(FannWriter *writer, const FannPoints *points,
							  const FannGraphOptions *options);
extern FannHnsw *fann_open_hnsw(const FannPoints *points, uint64 offset);
extern uint32 fann_hnsw_start(const FannHnsw *hnsw, FannBeam *beam);
extern void fann_verify_hnsw(const FannHnsw *hnsw);

#endif
