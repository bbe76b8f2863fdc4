/*
 * cluster.h
 *	  Find a new segment's cells, and put its entries in their order.
 */
#ifndef FANN_CLUSTER_H
#define FANN_CLUSTER_H

#include "store/builder.h"

/* Entries sort by cell or, past all cells, by kind; and then by TID. */
#define FANN_TID_KEY_BITS 48

typedef struct FannCentroids
{
	int32 count;
	int32 dims;
	float coordinates[FLEXIBLE_ARRAY_MEMBER];
} FannCentroids;

static inline const float *
fann_centroid(const FannCentroids *centroids, uint32 cell)
{
	return centroids->coordinates + (size_t) cell * centroids->dims;
}

extern FannCentroids *fann_find_cells(const FannBuilder *builder);
extern FannSpool *fann_sort_by_cell(const FannBuilder	*builder,
									const FannCentroids *centroids);

#endif
