/*
 * residuals.h
 *	  A segment's rows as seen from their cells' centroids.
 */
#ifndef FANN_RESIDUALS_H
#define FANN_RESIDUALS_H

#include "store/stream.h"

typedef struct FannResiduals
{
	FannEntryStream *entries;
	uint32			 cell; /* of the row last read */
	float			*centroid;
} FannResiduals;

extern FannResiduals fann_residuals_open(const FannSegment *segment);
extern float fann_read_residual(FannResiduals *residuals, uint32 row,
								float *residual);

extern float *fann_segment_centre(const FannSegment *segment);
extern void fann_rotate_about(FannSpace space, const float *centre,
							  const float *vector, float *rotated);

#endif
