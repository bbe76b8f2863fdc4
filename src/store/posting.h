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

extern void fann_spool_postings(FannSpool *pairs, const FannEntry *entry,
								uint32 row);
extern void fann_write_postings(FannWriter *writer, FannSpool *pairs,
								int kilobytes, FannSegmentTrailer *trailer);

extern FannRowSet fann_read_posting(const FannSegment		 *segment,
									const FannDictionaryItem *item);
extern FannRowSet fann_posting(FannSegment *segment, FannTerm term);
extern void fann_limit_postings(FannSegment *segment);

#endif
