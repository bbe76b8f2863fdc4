/*
 * rounded.h
 *	  Measure one vector against many codes, in whole numbers.
 *
 * That is about three times as fast as decoding them.  The vector is rounded,
 * far more finely than a code is, and the rest is exact or in double precision.
 */
#ifndef FANN_ROUNDED_H
#define FANN_ROUNDED_H

#include "kernel/code.h"

/* Of a vector whose coordinates are a constant plus step times a level. */
typedef struct FannMoments
{
	double mean;
	double scatter; /* the sum of the squared deviations from it */
	double step;
	double mean_level;
} FannMoments;

typedef struct FannRounded
{
	int			dims;
	FannMoments moments;
	int16		levels[FLEXIBLE_ARRAY_MEMBER];
} FannRounded;

/* The levels are padded for the widest register. */
static inline size_t
fann_rounded_size(int dims)
{
	return offsetof(FannRounded, levels) + TYPEALIGN(32, dims) * sizeof(int16);
}

/* The coordinates must be within FANN_MAX_COORDINATE. */
extern void fann_round(const float *vector, int dims, FannRounded *rounded);
extern FannMoments fann_code_moments(const FannCode *code, int dims);

/*
 * Squared L2 distances or, if by_product, negated inner products.  The numbers
 * are positions among the codes, which lie end to end, and among their moments.
 */
extern void fann_score_rounded(const FannRounded *rounded, bool by_product,
							   const void *codes, const FannMoments *moments,
							   const uint16 *numbers, int count, float *scores);

#endif
