/*
 * ivfpq.h
 *	  The structure of the ivfpq engine.
 */
#ifndef FANN_IVFPQ_H
#define FANN_IVFPQ_H

#include "engine/engine.h"
#include "kernel/pq.h"

#define FANN_IVFPQ_MAX_SLICE_DIMS 32

typedef struct FannIvfpq
{
	FannCodebook book;
	float  variance; /* of a code's product with a unit vector, by chance */
	float *centre;	 /* subtracted before rotating, to keep rounding small */
	uint64 blocks;	 /* offset of the FannSignBlocks of all ranked rows */
} FannIvfpq;

/* ivfpq_build.c */
extern uint64 fann_ivfpq_build(const FannBuild *build);
extern void *fann_ivfpq_open(FannSegment *segment, uint64 offset);
extern void fann_ivfpq_verify(FannSegment *segment, const void *state);

#endif
