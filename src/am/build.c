/*
 * build.c
 *	  Build an index from the heap.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/am.h"
#include "am/capacity.h"
#include "am/heap_scan.h"
#include "am/maintain.h"
#include "am/sieve_option.h"
#include "router/statistics.h"
#include "store/budget.h"

typedef struct Build
{
	Relation	 index;
	FannSpace	 space;
	int			 nworkers;
	FannWorkload workload;
	FannProgress progress;
} Build;

static FannMerge *
begin_segment(Build *build)
{
	FannMerge *merge = fann_merge_begin(build->index, build->space);

	merge->builder->nworkers = build->nworkers;
	merge->builder->progress = &build->progress;
	return merge;
}

/* A parallel scan leaves entries in no particular order.  Ends the builder. */
static FannSpool *
sort_by_tid(FannBuilder *builder)
{
	FannSpool *sorted =
		fann_spool_begin(FANN_SPOOL_SORTED, fann_spool_share(1));
	FannRecord record;

	fann_report_phase(builder->progress, FANN_PHASE_SPLIT);
	fann_spool_rewind(builder->entries);
	for (int64 n = 0; fann_spool_get(builder->entries, &record); n++)
	{
		fann_spool_put(sorted, fann_tid_key(&fann_entry_row(record.data)->tid),
					   record.data, record.length);
		fann_report_rows(builder->progress, n);
	}
	fann_builder_discard(builder);
	fann_spool_rewind(sorted);
	return sorted;
}

/* Share out a builder's entries evenly, a stretch of the heap to each. */
static void
build_segments(Build *build, FannBuilder *all, int64 nsegments)
{
	FannProgress *progress = &build->progress;
	FannSpool	 *sorted = sort_by_tid(all);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fannroute segment build",
							  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (int64 i = 1; i <= nsegments; i++)
	{
		FannMerge *merge = begin_segment(build);
		int64	   end = progress->total * i / nsegments;
		FannRecord record;

		while (progress->finished + merge->builder->nrows < end &&
			   fann_spool_get(sorted, &record))
			fann_builder_add(merge->builder, record.data);
		fann_finish_major_merge(merge, &build->workload);
		progress->finished = end;
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	fann_spool_end(sorted);
}

static void
build_from_entries(Build *build, FannMerge *merge)
{
	FannBuilder *builder = merge->builder;
	int64		 nrows = builder->nrows;
	int64		 capacity = fann_segment_capacity(build->index, nrows,
												  (double) builder->nlabels /
													  (double) Max(nrows, 1));
	int64		 nsegments = (nrows + capacity - 1) / capacity;

	build->progress.total = nrows;
	if (nsegments <= 1)
		fann_finish_major_merge(merge, &build->workload);
	else
	{
		if (capacity < FANN_MAX_SEGMENT_ROWS)
			ereport(
				NOTICE,
				errmsg("index \"%s\" is built in %d segments, since its graphs "
					   "do not fit in \"maintenance_work_mem\"",
					   RelationGetRelationName(build->index), (int) nsegments),
				errhint("Searches are faster with fewer segments. Raise "
						"\"maintenance_work_mem\" to get them."));
		build_segments(build, builder, nsegments);
	}

	build->progress.finished = nrows;
	fann_report_phase(&build->progress, FANN_PHASE_STATISTICS);
	if (nrows > 0)
		fann_refresh_statistics(build->index);
}

IndexBuildResult *
fann_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc_object(IndexBuildResult);
	MemoryContext	  context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute build", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FannColumns	 *columns = fann_describe_columns(index);
	Build		  build = {index, columns->space, info->ii_ParallelWorkers};
	FannMerge	 *merge;

	build.workload.supplied = fann_supplied_filters(index, ERROR);
	fann_meta_create(index, MAIN_FORKNUM, build.space);
	merge = begin_segment(&build);

	MemoryContextSwitchTo(caller);
	result->heap_tuples = fann_scan_heap(heap, info, columns, merge->builder);
	result->index_tuples = merge->builder->nrows;

	MemoryContextSwitchTo(context);
	build_from_entries(&build, merge);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return result;
}

void
fann_build_empty(Relation index)
{
	fann_meta_create(index, INIT_FORKNUM, fann_index_space(index));
}

char *
fann_build_phase_name(int64 phase)
{
	static const char *const names[] = {
		[PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE] = "initializing",
		[FANN_PHASE_SCAN] = "scanning table",
		[FANN_PHASE_SPLIT] = "dividing rows among segments",
		[FANN_PHASE_FIND_CELLS] = "finding cells",
		[FANN_PHASE_ASSIGN] = "assigning rows to cells",
		[FANN_PHASE_ROWS] = "writing rows",
		[FANN_PHASE_POSTINGS] = "writing postings",
		[FANN_PHASE_CALIBRATE] = "calibrating",
		[FANN_PHASE_STATISTICS] = "gathering statistics",
	};

	if (phase >= FANN_PHASE_ENGINE && phase < FANN_PHASE_ENGINE + fann_nengines)
		return psprintf("building %s",
						fann_engines[phase - FANN_PHASE_ENGINE]->name);
	if (phase >= PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE &&
		phase < FANN_PHASE_ENGINE)
		return pstrdup(names[phase]);
	return NULL;
}
