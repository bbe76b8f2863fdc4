/*
 * inputs.h
 *	  What the networks are told of a query and of a route.
 */
#ifndef FANN_INPUTS_H
#define FANN_INPUTS_H

#include "kernel/network.h"
#include "router/benchmark.h"

/*
 * Raise this when an input, or the meaning of an engine's effort, changes.  The
 * shipped weights must then be made again, and trained ones are ignored.
 */
#define FANN_INPUTS_VERSION 1

#define FANN_NRINGS		 6
#define FANN_MIDDLE_RING 3

/* The part that is the same for every route. */
typedef struct FannTraits
{
	FannPredicate predicate;
	uint32		  matches;
	uint32		  k;
	float		  selectivity;
	float		  lid; /* the index's mean; NaN if unknown */

	/* Of the cells that have matches. */
	uint32 ncells;
	float  remoteness; /* distance to the nearest, in its radii; 1 if unknown */
	float  last_remoteness; /* to the one that completes k matches */
	float  affinity; /* share of matches in the nearest, over the selectivity */
	bool   hollow;
	uint32 crowd[FANN_NRINGS]; /* how many lie within each of some reaches */
} FannTraits;

extern FannTraits fann_plain_traits(const FannSegment *segment,
									FannPredicate predicate, uint32 matches,
									uint32 k, float lid);
extern FannTraits fann_query_traits(FannSearch *search, uint32 k, float lid);

/* In this order, these set all FANN_NINPUTS. */
extern void fann_set_query_inputs(const FannTraits *traits, float *inputs);
extern void fann_set_route_inputs(FannMeasurements		 group,
								  const FannMeasurement *row, float *inputs);

#endif
