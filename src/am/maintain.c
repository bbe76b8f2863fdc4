/*
 * maintain.c
 *	  Decide what to merge, and give the result its engines.
 *
 * A minor merge is an inserter's.  It seals the tail, together with other
 * small segments, and does a bounded amount of work: it builds only the quick
 * engines, and does not calibrate.  A major merge is a build's, VACUUM's or
 * compact()'s, and does all of it.
 *
 * Both absorb a segment once the smaller ones add up to some share of it, so
 * the number of segments, and of times that a row is copied, is logarithmic.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "am/capacity.h"
#include "am/maintain.h"
#include "am/options.h"
#include "am/sieve_option.h"
#include "router/calibrate.h"
#include "store/lock.h"
#include "store/store.h"
#include "store/sweep.h"

/* These bound an inserter's work. */
#define MAX_MINOR_TAIL_PAGES 128
#define MAX_MINOR_PAGES		 384

/* A segment is absorbed unless it is this many times the smaller ones. */
#define MINOR_RATIO 2
#define MAJOR_RATIO 5

/* A segment is rewritten once one row in this many is dead. */
#define ROWS_PER_DEAD_ROW 5

/* Slots of the directory that inserters leave for VACUUM. */
#define RESERVED_SEGMENTS 2

/* One call of fann_merge_major(). */
typedef struct MajorMerge
{
	bool		 everything;
	FannWorkload workload;
	uint32		 capacity; /* of a segment */
	uint64		 nrows;	   /* written so far */
	bool		 merged;   /* some segment has been replaced */
} MajorMerge;

static void
build_engines(FannBuilder *builder, bool quick_only,
			  const FannWorkload *workload)
{
	FannEngineSet wanted = fann_index_engines(builder->index);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute engine build", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	for (int id = 0; builder->nranked > 0 && id < fann_nengines; id++)
	{
		const FannEngine *engine = fann_engines[id];
		const int		 *options = fann_build_options(builder->index, engine);

		if (engine->build == NULL || !(wanted & fann_engine_bit(engine)) ||
			(quick_only && engine->thorough_effort == 0))
			continue;
		fann_report_phase(builder->progress, FANN_PHASE_ENGINE + id);
		builder->segment->trailer.engines[id] = engine->build(&(FannBuild) {
			builder->segment, builder->writer, options,
			fann_spare_bytes(engine, options, builder->nrows, builder->nlabels),
			workload});
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
finish_merge(FannMerge *merge, FannDraft draft, const FannWorkload *workload)
{
	FannBuilder	  *builder = merge->builder;
	Relation	   index = builder->index;
	FannSpace	   space = builder->space;
	FannSegmentRef result;

	if (builder->nrows == 0)
	{
		fann_builder_discard(builder);
		fann_merge_publish(merge, index, NULL);
		return;
	}

	fann_builder_write(builder, draft);
	build_engines(builder, draft == FANN_DRAFT_MINOR, workload);
	fann_report_phase(builder->progress, FANN_PHASE_CALIBRATE);
	result = fann_builder_end(builder);
	if (draft == FANN_DRAFT_MAJOR)
	{
		FannSegment *segment = fann_segment_open(index, space, &result, false);

		result.calibration = fann_calibrate(segment);
		fann_segment_close(segment);
	}
	fann_merge_publish(merge, index, &result);
}

/* The caller must have the maintenance lock, or be building the index. */
void
fann_finish_major_merge(FannMerge *merge, const FannWorkload *workload)
{
	finish_merge(merge, FANN_DRAFT_MAJOR, workload);
}

/*
 * The small segments to merge with so many pages of the tail.  Rows may take
 * far more room in a segment than in the tail, so one that is too large for the
 * tail alone still counts towards absorbing the next.
 */
static List *
choose_minor_sources(Relation index, FannMeta *meta, uint64 npages)
{
	List *smallest = NIL;
	int	  count = 0;

	for (int i = (int) meta->nsegments - 1; i >= 0; i--)
	{
		FannSegmentRef *ref = &meta->segments[i];

		if (ref->calibration.id != 0 ||
			ref->data.npages + npages > MAX_MINOR_PAGES ||
			fann_segment_is_held(index, ref))
			continue;
		smallest = lappend(smallest, ref);
		if (ref->data.npages <= MINOR_RATIO * npages)
			count = list_length(smallest);
		npages += ref->data.npages;
	}
	return list_truncate(smallest, count);
}

/*
 * Seal the tail if it is long, and nobody else is doing so.  If the directory
 * is full, the tail grows until VACUUM comes.  Leaks memory.
 */
void
fann_merge_minor(Relation index)
{
	FannMeta *meta;
	uint64	  npages;
	List	 *sources;

	if (!fann_try_lock_seal(index))
		return;
	meta = fann_meta_read(index);
	npages = Min(meta->tail_last - meta->tail_first, MAX_MINOR_TAIL_PAGES);
	sources = choose_minor_sources(index, meta, npages);
	if (npages >= FANN_TAIL_PAGES &&
		(sources != NIL ||
		 meta->nsegments < FANN_MAX_SEGMENTS - RESERVED_SEGMENTS))
	{
		FannMerge *merge = fann_merge_begin(index, meta->space);

		foreach_ptr(FannSegmentRef, ref, sources)
			fann_merge_add_segment(
				merge, fann_segment_open(index, meta->space, ref, false));
		fann_merge_add_tail(merge, npages);
		finish_merge(merge, FANN_DRAFT_MINOR, NULL);
	}
	fann_unlock_seal(index);
}

/* Seal the tail's present entries, as far as the directory has room. */
static void
seal_whole_tail(Relation index, uint32 capacity)
{
	FannMeta *meta;
	uint64	  end;

	fann_lock_seal(index);
	fann_tail_cut(index);
	end = fann_meta_read(index)->tail_last;
	while ((meta = fann_meta_read(index))->tail_first < end &&
		   meta->nsegments < FANN_MAX_SEGMENTS)
	{
		FannMerge *merge = fann_merge_begin(index, meta->space);
		uint64	   rows_per_page =
			FANN_PAYLOAD_SIZE / fann_entry_size(meta->space.dims, 0) + 1;

		fann_merge_add_tail(
			merge, Min(end - meta->tail_first, capacity / rows_per_page + 1));
		finish_merge(merge, FANN_DRAFT_MINOR, NULL);
	}
	fann_unlock_seal(index);
}

static bool
needs_rewriting(const FannSegment *segment, FannEngineSet engines,
				bool everything)
{
	const FannSegmentRef *ref = &segment->ref;

	return ref->calibration.id == 0 ||
		   ref->ndead > (everything ? 0 : ref->nrows / ROWS_PER_DEAD_ROW) ||
		   (segment->trailer.nranked > 0 &&
			fann_built_engines(segment) != engines);
}

/* Only compact() rewrites a segment just to give sieve other graphs. */
static bool
needs_refitting(FannSegment *segment, const MajorMerge *major)
{
	return major->everything && segment->trailer.engines[FANN_SIEVE] != 0 &&
		   !fann_sieve_fits(
			   segment,
			   fann_build_options(segment->file->index, &fann_sieve_engine),
			   &major->workload);
}

/*
 * It was built with more memory than we have, or with other engines.  Those of
 * inserters are small, and have to get their engines somehow.
 */
static bool
is_too_large(const FannSegmentRef *ref, const MajorMerge *major)
{
	return ref->calibration.id != 0 && fann_live_rows(ref) > major->capacity;
}

/* The position of the largest segment to merge with the smaller, or -1. */
static int
choose_largest_source(const FannStore *store, const MajorMerge *major)
{
	bool		  everything = major->everything;
	FannEngineSet engines = fann_index_engines(store->index);
	uint64		  smaller = 0;
	int			  largest = -1;

	for (int i = store->nsegments - 1; i >= 0; i--)
	{
		FannSegment *segment = store->segments[i];
		uint32		 live = fann_live_rows(&segment->ref);
		bool		 fits = live + smaller <= major->capacity;
		bool		 outgrown =
			smaller > 0 && (everything || live <= MAJOR_RATIO * smaller);

		if (is_too_large(&segment->ref, major))
			continue;
		if (needs_rewriting(segment, engines, everything) ||
			(outgrown && fits) || needs_refitting(segment, major))
			largest = i;
		smaller = fits ? smaller + live : live;
	}
	return largest;
}

static void
warn_of_large_segments(const FannStore *store, const MajorMerge *major)
{
	FannEngineSet engines = fann_index_engines(store->index);

	for (int i = 0; i < store->nsegments; i++)
	{
		const FannSegment *segment = store->segments[i];

		if (is_too_large(&segment->ref, major) &&
			needs_rewriting(segment, engines, major->everything))
			ereport(
				WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("not enough memory to rewrite a segment of index \"%s\"",
					   RelationGetRelationName(store->index)),
				errdetail(
					"It has %u live rows, but there is memory for the graphs of %u.",
					fann_live_rows(&segment->ref), major->capacity),
				errhint(
					"Raise \"maintenance_work_mem\" and run fannroute.compact(), or use REINDEX."));
	}
}

/* Returns true if it had to leave out a segment, for want of room. */
static bool
merge_segments(Relation index, MajorMerge *major)
{
	FannStore *store = fann_store_hold(index, NULL);
	int		   largest = choose_largest_source(store, major);
	bool	   left_out = false;

	if (largest >= 0)
	{
		FannMerge *merge = fann_merge_begin(index, store->meta->space);

		fann_merge_add_segment(merge, store->segments[largest]);
		for (int i = largest + 1; i < store->nsegments; i++)
		{
			const FannSegment *segment = store->segments[i];

			if (merge->builder->nrows + fann_live_rows(&segment->ref) <=
				major->capacity)
				fann_merge_add_segment(merge, segment);
			else
				left_out = true;
		}
		major->nrows += merge->builder->nrows;
		fann_finish_major_merge(merge, &major->workload);
		major->merged = true;
	}
	if (!left_out)
		warn_of_large_segments(store, major);
	fann_store_release(store);
	return left_out;
}

static uint64
count_rows(const FannMeta *meta)
{
	uint64 nrows = 0;

	for (uint32 i = 0; i < meta->nsegments; i++)
		nrows += fann_live_rows(&meta->segments[i]);
	return nrows;
}

static uint32
present_capacity(Relation index)
{
	const FannMeta *meta = fann_meta_read(index);
	float			labels = meta->statistics.labels_per_row;

	return fann_segment_capacity(index, count_rows(meta),
								 labels > 0 ? labels : 0);
}

/* Each segment that gets sieve passes the history on to the next. */
static FannTally
latest_history(Relation index)
{
	FannStore	*store = fann_store_hold(index, NULL);
	FannSegment *latest = NULL;
	FannTally	 history = {0};

	for (int i = 0; i < store->nsegments; i++)
	{
		FannSegment *segment = store->segments[i];

		if (segment->trailer.engines[FANN_SIEVE] != 0 &&
			(latest == NULL || segment->ref.data.id > latest->ref.data.id))
			latest = segment;
	}
	if (latest != NULL)
		history = fann_sieve_history(latest);
	fann_store_release(store);
	return history;
}

/*
 * Merge what is worth merging, or else everything, and then also fit sieve to
 * the filters recorded since the last time.  The caller must have the
 * maintenance lock.
 */
void
fann_merge_major(Relation index, bool everything)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute merges", ALLOCSET_DEFAULT_SIZES);
	MemoryContext merge_context = AllocSetContextCreate(
		context, "fannroute merge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	MajorMerge	  major = {.everything = everything};
	FannTally	  recorded = {0};
	uint64		  nrows;

	if (fann_index_engines(index) & fann_engine_bit(&fann_sieve_engine))
	{
		FannTally history;

		/* ALTER INDEX can let a mistake through, which must not stop VACUUM. */
		major.workload.supplied =
			fann_supplied_filters(index, everything ? ERROR : WARNING);
		history = latest_history(index);
		if (everything)
			recorded = fann_recorded_filters(index);
		major.workload.history = fann_extend_history(&history, &recorded);
	}

	MemoryContextSwitchTo(merge_context);
	fann_sweep(index);
	seal_whole_tail(index, present_capacity(index));
	major.capacity = present_capacity(index);
	nrows = count_rows(fann_meta_read(index));

	/* VACUUM has to end, even if rows come faster than graphs are built. */
	while (merge_segments(index, &major) && (everything || major.nrows < nrows))
		MemoryContextReset(merge_context);
	if (major.merged)
		fann_forget_filters(index, &recorded);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
