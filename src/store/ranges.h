/*
 * ranges.h
 *	  A segment's rows in the order of their keys.
 */
#ifndef FANN_RANGES_H
#define FANN_RANGES_H

#include "store/key.h"
#include "store/rowset.h"
#include "store/segment.h"
#include "store/writer.h"

typedef struct FannRangeWriter FannRangeWriter;

/*
 * Add distinct pairs in ascending order, and write nothing else meanwhile.  The
 * end returns the section's offset.
 */
extern FannRangeWriter *fann_ranges_begin(FannWriter *writer, uint32 nrows);
extern void fann_ranges_add(FannRangeWriter *state, FannTerm key, uint32 row);
extern uint64 fann_ranges_end(FannRangeWriter *state);

extern void fann_load_ranges(FannSegment *segment);
extern FannRowSet fann_range_rows(const FannSegment *segment, FannRange range);

/* For verification: sums a function over the pairs of key and row. */
extern uint64 fann_verify_ranges(const FannSegment *segment,
								 uint64 (*hash)(FannTerm key, uint32 row));

#endif
