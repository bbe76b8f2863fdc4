/*
 * pq.h
 *	  4-bit product quantization.
 *
 * A vector is cut into slices, and each is replaced by the nearest of its
 * sixteen codewords.  fann_score_signs() only adds up a table entry for each
 * four bits of a code, so it scans these codes as well as it does signs.
 */
#ifndef FANN_PQ_H
#define FANN_PQ_H

#include "kernel/signs.h"

#define FANN_CODEWORDS	16
#define FANN_MAX_SLICES (FANN_MAX_SIGN_BITS / 4)

typedef struct FannCodebook
{
	int nslices;
	int slice_dims;
	/* For each coordinate, its value in each codeword of its slice. */
	float (*words)[FANN_CODEWORDS];
} FannCodebook;

/*
 * A codebook without its words, for vectors of some length.  Slices get longer
 * than wanted where there would be too many.
 */
extern FannCodebook fann_pq_shape(int length, int slice_dims);

/* Vectors must be padded with zeroes to this length. */
static inline int
fann_pq_dims(const FannCodebook *book)
{
	return book->nslices * book->slice_dims;
}

static inline int
fann_pq_bits(const FannCodebook *book)
{
	return book->nslices * 4;
}

/*
 * Write a byte per two slices, the first in the low bits, and also the vector
 * that they stand for.
 */
extern void fann_pq_encode(const FannCodebook *book, const float *vector,
						   uint8 *code, float *decoded);

/* Tabulate a vector's inner product with every codeword. */
extern void fann_pq_fill_table(const FannCodebook *book, const float *vector,
							   FannSignTable *table);

#endif
