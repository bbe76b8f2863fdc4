/*
 * lists.h
 *	  Inverted lists: the 1-bit codes of a segment's rows, in cell order.
 *
 * One list has every ranked row.  Frequent terms each have a copy of their own
 * rows' codes, so that scanning them touches no other row's.
 */
#ifndef FANN_LISTS_H
#define FANN_LISTS_H

#include "lib/stringinfo.h"

#include "kernel/signs.h"
#include "store/fences.h"
#include "store/rowset.h"
#include "store/segment.h"
#include "store/writer.h"

/*
 * At offset come a bit per cell, set if the list has rows there; the position
 * of the first in each such cell, and nrows; and then the FannSignBlocks.
 * Stored on disk.
 */
typedef struct FannList
{
	FannTerm term;
	uint64	 offset;
	uint32	 ncells; /* that it has rows in */
	uint32	 nrows;
} FannList;

/* Stored on disk. */
typedef struct FannListsHeader
{
	uint64	 centre;
	uint64	 lists; /* by ascending term */
	uint64	 fences;
	uint64	 nlists;
	FannList all;
} FannListsHeader;

typedef struct FannLists
{
	int		 bits;
	float	*centre; /* subtracted before rotating, to keep rounding small */
	FannList all;
	FannTermTable directory;
	FannList	 *recent; /* looked up in it, by hash */
} FannLists;

/* Positions in a list. */
typedef struct FannSpan
{
	uint32 first;
	uint32 end;
} FannSpan;

/* lists_build.c */
extern FannList fann_index_list(const FannSegment *segment,
								const FannRowSet *set, StringInfo index);
extern uint64 fann_write_lists(FannSegment *segment, FannWriter *writer,
							   int copies, size_t bytes);

/* lists.c */
extern FannLists *fann_load_lists(const FannSegment *segment, uint64 offset);
extern FannList fann_term_list(const FannSegment *segment,
							   const FannLists *lists, FannTerm term);
extern uint32 fann_list_spans(const FannSegment *segment, const FannList *list,
							  const uint64 *cells, FannSpan *spans);
extern void fann_verify_lists(FannSegment *segment, const FannLists *lists);

static inline uint64
fann_list_starts(const FannSegment *segment, const FannList *list)
{
	return list->offset +
		   fann_bit_words(segment->trailer.ncells) * sizeof(uint64);
}

static inline uint64
fann_list_blocks(const FannSegment *segment, const FannList *list)
{
	return fann_list_starts(segment, list) +
		   ((uint64) list->ncells + 1) * sizeof(uint32);
}

#endif
