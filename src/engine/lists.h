/*
 * lists.h
 *	  Inverted lists: the 1-bit codes of a segment's rows, in cell order.
 *
 * One list has every ranked row.  Frequent terms each have a copy of their own
 * rows' codes, so that scanning them touches no other row's.
 */
#ifndef FANN_LISTS_H
#define FANN_LISTS_H

#include "kernel/signs.h"
#include "store/segment.h"
#include "store/writer.h"

/* Consecutive rows of a list that are in one cell.  Stored on disk. */
typedef struct FannRun
{
	uint16 cell;
	uint16 length;
} FannRun;

/* At offset come the runs, and then the FannSignBlocks.  Stored on disk. */
typedef struct FannList
{
	uint64 offset;
	uint32 nruns;
	uint32 nrows;
} FannList;

typedef struct FannLists
{
	int		  bits;
	float	 *centre; /* subtracted before rotating, to keep rounding small */
	FannList  all;
	uint32	  nterms;
	FannTerm *terms; /* ascending */
	FannList *lists;
} FannLists;

extern uint64 fann_write_lists(FannSegment *segment, FannWriter *writer,
							   int copies);
extern FannLists *fann_load_lists(const FannSegment *segment, uint64 offset);
extern const FannList *fann_term_list(const FannLists *lists, FannTerm term);
extern void fann_verify_lists(FannSegment *segment, const FannLists *lists);

static inline uint64
fann_block_offset(const FannList *list, int bits, uint32 block)
{
	return list->offset + (uint64) list->nruns * sizeof(FannRun) +
		   block * fann_sign_block_size(bits);
}

#endif
