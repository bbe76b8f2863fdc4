/*
 * median.h
 *	  The median of some numbers.
 */
#ifndef FANN_MEDIAN_H
#define FANN_MEDIAN_H

#include "utils/float.h"

static inline int
fann_compare_doubles(const void *a, const void *b)
{
	return float8_cmp_internal(*(const double *) a, *(const double *) b);
}

/* Sorts the values, of which there must be some. */
static inline double
fann_median(double *values, int count)
{
	qsort(values, count, sizeof(double), fann_compare_doubles);
	return values[count / 2];
}

#endif
