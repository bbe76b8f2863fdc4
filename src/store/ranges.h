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

/* The rows of a range, dead ones included, which are read only as needed. */
typedef struct FannSpan FannSpan;

/*
 * Add distinct pairs in ascending order, and write nothing else meanwhile.  The
 * end returns the section's offset.
 */
extern FannRangeWriter *fann_ranges_begin(FannWriter *writer, uint32 nrows);
extern void fann_ranges_add(FannRangeWriter *state, FannTerm key, uint32 row);
extern uint64 fann_ranges_end(FannRangeWriter *state);

extern void fann_load_ranges(FannSegment *segment);

extern FannSpan *fann_find_span(const FannSegment *segment, FannRange range);
extern uint32 fann_span_count(const FannSpan *span);
extern bool fann_span_is_short(const FannSpan *span);
extern void fann_span_restrict(FannSpan *span, size_t word, size_t end,
							   uint64 *restrict bits);
extern FannRowSet fann_span_intersect(FannSpan *span, FannRowSet set);

/* For verification: sums a function over the pairs of key and row. */
extern uint64 fann_verify_ranges(const FannSegment *segment,
								 uint64 (*hash)(FannTerm key, uint32 row));

#endif
