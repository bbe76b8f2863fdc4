/*
 * posting.h
 *	  The rows of each term of a segment.
 */
#ifndef FANN_POSTING_H
#define FANN_POSTING_H

#include "store/rowset.h"
#include "store/segment.h"
#include "store/spool.h"
#include "store/writer.h"

/*
 * A posting is a portable Roaring bitmap, unless it is long.  Then it is plain:
 * a bit per row, and a bit per cell.  That is larger, but a search can test the
 * few rows that it cares about where they lie, without decoding the others.
 */
static inline bool
fann_posting_is_plain(uint32 nrows, uint32 count)
{
	return count > Max(nrows / 256, 4096);
}

extern void fann_spool_postings(FannSpool *pairs, const FannEntry *entry,
								uint32 row);
extern void fann_write_postings(FannWriter *writer, FannSpool *pairs,
								int kilobytes, FannSegmentTrailer *trailer);

extern FannRowSet fann_read_posting(const FannSegment		 *segment,
									const FannDictionaryItem *item);

/* These are cached, until fann_limit_postings(). */
extern FannDictionaryItem fann_look_up_term(FannSegment *segment,
											FannTerm	 term);
extern const uint64 *fann_posting_cells(FannSegment *segment, FannTerm term);
extern FannRowSet fann_posting(FannSegment *segment, FannTerm term);
extern void fann_limit_postings(FannSegment *segment);

#endif
