/*
 * hnsw.h
 *	  A graph under ever sparser ones, which lead a walk to where it starts.
 */
#ifndef FANN_HNSW_H
#define FANN_HNSW_H

#include "engine/beam.h"
#include "engine/graph_build.h"

#define FANN_MAX_LEVELS 5

typedef struct FannHnsw
{
	int		  nlevels;
	FannGraph levels[FANN_MAX_LEVELS]; /* the first has every point */
} FannHnsw;

extern uint64 fann_write_hnsw(FannWriter *writer, const FannPoints *points,
							  const FannGraphOptions *options);
extern FannHnsw *fann_open_hnsw(const FannPoints *points, uint64 offset);
extern uint32 fann_hnsw_start(const FannHnsw *hnsw, FannBeam *beam);
extern void fann_verify_hnsw(const FannHnsw *hnsw);

#endif
