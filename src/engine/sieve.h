/*
 * sieve.h
 *	  What the files of the sieve engine share.
 */
#ifndef FANN_SIEVE_H
#define FANN_SIEVE_H

#include "engine/engine.h"
#include "engine/sieve_workload.h"

typedef enum FannSieveOption
{
	FANN_SIEVE_DEGREE,
	FANN_SIEVE_BUILD_WIDTH,
	FANN_SIEVE_BUDGET,
} FannSieveOption;

/* The graph of a filter's ranked rows.  Stored on disk. */
typedef struct FannSieveGraphRef
{
	FannFlatFilter filter;
	uint32		   nrows;
	uint32		   unused;
	uint64		   rows; /* their numbers, ascending */
	uint64		   hnsw;
} FannSieveGraphRef;

/* Stored on disk. */
typedef struct FannSieveHeader
{
	uint64 root;	/* the HNSW of all the ranked rows */
	uint64 graphs;	/* FannSieveGraphRefs, fewest rows first */
	uint64 history; /* FannTallieds */
	uint32 ngraphs;
	uint32 nhistory;
} FannSieveHeader;

StaticAssertDecl(sizeof(FannSieveGraphRef) == 272, "FannSieveGraphRef changed");
StaticAssertDecl(sizeof(FannSieveHeader) == 32, "FannSieveHeader changed");

/* sieve_build.c */
extern uint64 fann_sieve_build(const FannBuild *build);
extern FannSieveGraphRef *fann_sieve_read_graphs(FannSegment	 *segment,
												 uint64			  offset,
												 FannSieveHeader *header);

/* sieve_fit.c */
extern double fann_sieve_walk_cost(uint32 nnodes, uint32 nmatches,
								   uint32 width);
extern uint32 fann_sieve_degree(const FannSegment *segment, const int *options,
								uint32 nrows);
extern uint32 fann_sieve_rows(FannSegment *segment, const FannFlatFilter *flat,
							  uint32 *rows);
extern FannSieveGraphRef *fann_sieve_choose(FannSegment		   *segment,
											const int		   *options,
											const FannWorkload *workload,
											uint32			   *ngraphs);

#endif
