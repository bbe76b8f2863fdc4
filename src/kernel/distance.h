/*
 * distance.h
 *	  Squared L2 distances and inner products, of vectors and of 8-bit codes.
 *
 * Cosine distance is half the squared L2 distance of normalized vectors.
 * Arguments need no more alignment than a float's.  A result depends only on
 * the values and on the instruction set in use.
 */
#ifndef FANN_DISTANCE_H
#define FANN_DISTANCE_H

#include "kernel/code.h"

extern float fann_l2(const float *a, const float *b, int dims);
extern float fann_dot(const float *a, const float *b, int dims);

/* The same, to a decoded code.  L2 sums differences, so nothing cancels. */
extern float fann_code_l2(const float *vector, const FannCode *code, int dims);
extern float fann_code_dot(const float *vector, const FannCode *code, int dims);

/* L2 to many codes, which is faster than one by one. */
extern void fann_codes_l2(const float *vector, const FannCode *const *codes,
						  int count, int dims, float *results);

#endif
