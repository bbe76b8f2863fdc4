/*
 * fences.c
 *	  Find a term in a sorted table in a file.
 *
 * Such tables grow with the rows, so loading one whole would slow down each
 * connection's first query.
 */
#include "postgres.h"

#include "store/fences.h"
#include "store/term.h"

/* If there is no such item, its memory is left holding another. */
bool
fann_find_item(FannFile *file, FannTermTable table, FannTerm term, void *item)
{
	uint64 high =
		(uint64) FANN_ITEMS_PER_FENCE *
		fann_find_term(table.fences, fann_count_fences(table.count), term + 1);
	uint64	   low = high - Min(high, FANN_ITEMS_PER_FENCE);
	FannReader reader = fann_reader(file);
	bool	   found = false;

	high = Min(high, table.count);
	while (low < high && !found)
	{
		uint64 middle = (low + high) / 2;

		fann_reader_copy(&reader, table.offset + middle * table.item_size,
						 table.item_size, item, true);
		found = *(FannTerm *) item == term;
		if (*(FannTerm *) item < term)
			low = middle + 1;
		else
			high = middle;
	}
	fann_reader_release(&reader);
	return found;
}
