/*
 * insert.c
 *	  Add a row to the index.
 */
#include "postgres.h"

#include "storage/predicate.h"
#include "utils/memutils.h"

#include "am/am.h"
#include "am/columns.h"
#include "am/maintain.h"

bool
fann_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid,
			Relation heap, IndexUniqueCheck check_unique, bool index_unchanged,
			IndexInfo *info)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute insert", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(info->ii_Context);
	FannColumns	 *columns;
	uint64		  npages;

	if (info->ii_AmCache == NULL)
		info->ii_AmCache = fann_describe_columns(index);
	columns = info->ii_AmCache;

	MemoryContextSwitchTo(context);
	npages =
		fann_tail_append(index, fann_form_entry(columns, tid, values, isnull));

	/* The caller's check came too early for a search that just missed us. */
	CheckForSerializableConflictIn(index, NULL, InvalidBlockNumber);

	if (npages > FANN_TAIL_PAGES)
		fann_merge_minor(index);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return false;
}
