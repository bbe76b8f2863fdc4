/*
 * nearest.h
 *	  Find the nearest of a fixed set of centroids.  Private to this folder.
 */
#ifndef FANN_NEAREST_H
#define FANN_NEAREST_H

#include "kernel/signs.h"
#include "kernel/workspace.h"

typedef struct FannNearest
{
	int					dims;
	int					count;
	const float *const *centroids;

	float *origin;	/* the mean of all centroids */
	float *centers; /* the mean of each group */
	char  *blocks;	/* the centroids' 1-bit codes */

	/* Scratch space */
	float		   *rotated;
	float		   *rotated_center;
	FannSignTable  *table;
	FannCellTerms  *terms;
	FannSignScores *scores;
} FannNearest;

extern void fann_nearest_reserve(FannNearest *nearest, FannWorkspace *space,
								 int dims, int max_count);

/* Keeps the centroids by reference.  Fastest if neighbors are adjacent. */
extern void fann_nearest_build(FannNearest		  *nearest,
							   const float *const *centroids, int count);

extern int fann_nearest_find(FannNearest *nearest, const float *vector);

#endif
