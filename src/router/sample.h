/*
 * sample.h
 *	  Make up filters like those that users will send.
 */
#ifndef FANN_SAMPLE_H
#define FANN_SAMPLE_H

#include "common/pg_prng.h"

#include "router/benchmark.h"

typedef struct FannFilterSample
{
	List *filters[FANN_NPREDICATES][FANN_NBANDS]; /* each has a ranked match */
} FannFilterSample;

extern FannFilterSample *fann_sample_filters(FannSegment   *segment,
											 pg_prng_state *random);

#endif
