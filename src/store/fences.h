/*
 * fences.h
 *	  Find a term in a sorted table in a file, by reading one page or two.
 */
#ifndef FANN_FENCES_H
#define FANN_FENCES_H

#include "store/file.h"

/* Each item starts with its term, and some terms are in memory, as fences. */
typedef struct FannTermTable
{
	uint64			offset;
	uint64			count;
	size_t			item_size;
	const FannTerm *fences;
} FannTermTable;

static inline uint64
fann_count_fences(uint64 nitems)
{
	return (nitems + FANN_ITEMS_PER_FENCE - 1) / FANN_ITEMS_PER_FENCE;
}

extern bool fann_find_item(FannFile *file, FannTermTable table, FannTerm term,
						   void *item);

#endif
