/*
 * build.c
 *	  Build an index from the heap.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "utils/memutils.h"

#include "am/am.h"
#include "am/columns.h"
#include "am/maintain.h"
#include "am/sieve_option.h"
#include "router/statistics.h"

typedef struct BuildState
{
	FannColumns	 *columns;
	FannWorkload  workload;
	FannMerge	 *merge;
	MemoryContext row_context;
	double		  nrows;
} BuildState;

static void
add_row(Relation index, ItemPointer tid, Datum *values, bool *isnull,
		bool is_alive, void *arg)
{
	BuildState		*state = arg;
	MemoryContext	 caller;
	const FannEntry *entry;

	if (state->merge->builder->nrows == FANN_MAX_SEGMENT_ROWS)
	{
		fann_finish_major_merge(state->merge, &state->workload);
		state->merge = fann_merge_begin(index, state->columns->space);
	}

	caller = MemoryContextSwitchTo(state->row_context);
	entry = fann_form_entry(state->columns, tid, values, isnull);
	MemoryContextSwitchTo(caller);
	fann_builder_add(state->merge->builder, entry);
	MemoryContextReset(state->row_context);
	state->nrows++;
}

IndexBuildResult *
fann_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc_object(IndexBuildResult);
	MemoryContext	  context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute build", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	BuildState	  state = {fann_describe_columns(index)};

	state.workload.supplied = fann_supplied_filters(index, ERROR);
	fann_meta_create(index, MAIN_FORKNUM, state.columns->space);
	state.merge = fann_merge_begin(index, state.columns->space);
	state.row_context = AllocSetContextCreate(context, "fannroute build row",
											  ALLOCSET_DEFAULT_SIZES);

	/* The scan may leave pointers to what it allocates in info. */
	MemoryContextSwitchTo(caller);
	result->heap_tuples = table_index_build_scan(heap, index, info, false, true,
												 add_row, &state, NULL);
	result->index_tuples = state.nrows;

	MemoryContextSwitchTo(context);
	fann_finish_major_merge(state.merge, &state.workload);
	if (state.nrows > 0)
		fann_refresh_statistics(index);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return result;
}

void
fann_build_empty(Relation index)
{
	fann_meta_create(index, INIT_FORKNUM, fann_index_space(index));
}
