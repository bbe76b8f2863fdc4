/*
 * kmeans.h
 *	  Cut a set of vectors into cells.
 */
#ifndef FANN_KMEANS_H
#define FANN_KMEANS_H

#include "kernel/code.h"

typedef struct FannKmeans FannKmeans;

/* Bytes of workspace for fann_kmeans_train(). */
extern size_t fann_kmeans_size(int dims, int nsamples, int max_cells);

/*
 * Find up to max_cells centroids under L2 for a sample, given as nsamples >= 1
 * codes end to end.  Cells with close numbers tend to lie close together.  The
 * result lives in the MAXALIGNed workspace, does not refer to the sample, and
 * depends only on the arguments and the instruction set.  pause() is called
 * every few milliseconds, and need not return.
 */
extern FannKmeans *fann_kmeans_train(void *workspace, int dims,
									 const void *samples, int nsamples,
									 int max_cells, void (*pause)(void));

/*
 * Likewise for centroids that were found before, given end to end.  The result
 * refers to them.
 */
extern size_t fann_kmeans_adopted_size(int dims, int ncells);
extern FannKmeans *fann_kmeans_adopt(void *workspace, int dims,
									 const float *centroids, int ncells);

extern int fann_kmeans_ncells(const FannKmeans *kmeans);
extern const float *fann_kmeans_centroid(const FannKmeans *kmeans, int cell);

/* The cell for a vector: its nearest centroid's, with rare exceptions. */
extern int fann_kmeans_assign(FannKmeans *kmeans, const float *vector);

#endif
