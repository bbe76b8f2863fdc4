/*
 * slice.h
 *	  A slice's bytes: its rows, its distinct keys, and a bitmap.
 *
 * ranges.c tells what slices are for.
 */
#ifndef FANN_SLICE_H
#define FANN_SLICE_H

#include "store/format.h"

/* Stored: a distinct key of a slice, and where its rows start there. */
typedef struct FannSliceKey
{
	uint32 high;
	uint32 low;
	uint32 start;
} FannSliceKey;

static inline FannTerm
fann_whole_key(FannSliceKey key)
{
	return (uint64) key.high << 32 | key.low;
}

static inline uint64
fann_slice_keys(const FannSlice *slice)
{
	return slice->offset + (uint64) slice->nrows * sizeof(uint32);
}

static inline uint64
fann_slice_bitmap(const FannSlice *slice)
{
	return TYPEALIGN64(sizeof(uint64),
					   fann_slice_keys(slice) +
						   (uint64) slice->nkeys * sizeof(FannSliceKey));
}

#endif
