/*
 * posting.h
 *	  The rows of each term of a segment.
 */
#ifndef FANN_POSTING_H
#define FANN_POSTING_H

#include "store/inverter.h"
#include "store/rowset.h"
#include "store/segment.h"
#include "store/writer.h"

/*
 * A posting is a portable Roaring bitmap, unless it is long.  Then it is plain:
 * a bit per row, and a bit per cell.  That is larger, but a search can test the
 * few rows that it cares about where they lie, without decoding the others.
 */
static inline uint32
fann_most_roaring_rows(uint32 nrows)
{
	return Max(nrows / 256, 4096);
}

static inline bool
fann_posting_is_plain(uint32 nrows, uint32 count)
{
	return count > fann_most_roaring_rows(nrows);
}

/* Each 65536 rows take at most a bitset and a container's header. */
static inline size_t
fann_max_roaring_size(uint32 nrows)
{
	return ((size_t) nrows / 65536 + 1) * (8192 + 16) + 16;
}

static inline size_t
fann_bits_size(uint32 nbits)
{
	return fann_bit_words(nbits) * sizeof(uint64);
}

/* posting_build.c */
extern void fann_write_postings(FannWriter *writer, FannInverter *inverter,
								FannSegmentTrailer *trailer);

/* posting.c */
extern void fann_out_of_memory(void) __attribute__((noreturn));
extern FannRowSet fann_read_posting(const FannSegment		 *segment,
									const FannDictionaryItem *item);

/* These are cached, until they are forgotten. */
extern FannDictionaryItem fann_look_up_term(FannSegment *segment,
											FannTerm	 term);
extern const uint64 *fann_posting_cells(FannSegment *segment, FannTerm term);
extern FannRowSet fann_posting(FannSegment *segment, FannTerm term);

extern Size fann_cached_posting_bytes(const FannSegment *segment);
extern void fann_forget_postings(FannSegment *segment);
extern void fann_limit_postings(FannSegment *segment);

#endif
