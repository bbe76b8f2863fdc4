/*
 * vamana.h
 *	  One graph in which each frequent label's rows form a graph by themselves.
 */
#ifndef FANN_VAMANA_H
#define FANN_VAMANA_H

#include "engine/engine.h"
#include "engine/graph_build.h"

/* Stored on disk. */
typedef struct FannVamanaHeader
{
	FannGraphRef graph;
	uint64		 terms;	 /* the labels that have a subgraph, ascending */
	uint64		 bounds; /* where each one's starts begin, and where all end */
	uint64 starts; /* rows, from which a label's rows can all be reached */
	uint32 nterms;
	uint32 min_rows; /* of a label with a subgraph */
} FannVamanaHeader;

StaticAssertDecl(sizeof(FannVamanaHeader) == 48, "FannVamanaHeader changed");

/* The first options of both engines. */
enum
{
	FANN_VAMANA_DEGREE,
	FANN_VAMANA_LABEL_DEGREE,
	FANN_VAMANA_BUILD_WIDTH,
	FANN_VAMANA_MIN_LABEL_ROWS,
	FANN_VAMANA_NOPTIONS
};

#define FANN_VAMANA_NEFFORTS 10

/* vamana_build.c */
typedef void (*FannVamanaLinker)(FannGraphBuilder *builder);

extern const FannOption fann_vamana_options[FANN_VAMANA_NOPTIONS];
extern uint64 fann_write_vamana(const FannBuild *build, FannVamanaLinker link);
extern uint32 fann_nearby_rows(const uint32 *rows, uint32 nrows, uint32 row,
							   const uint64 *eligible, uint32 *nearby);

/* The most that fann_nearby_rows() lists. */
#define FANN_NEARBY_ROWS 16

/* vamana.c */
extern const int fann_vamana_efforts[FANN_VAMANA_NEFFORTS];
extern uint32 fann_expand_within(FannBeam *beam, uint32 node, uint32 *nodes);
extern void *fann_open_vamana(FannSegment *segment, uint64 offset);
extern bool fann_search_vamana(FannSearch *search, const void *state);
extern void fann_verify_vamana(FannSegment *segment, const void *state);

#endif
