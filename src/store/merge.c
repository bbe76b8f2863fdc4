/*
 * merge.c
 *	  Gather the rows for a new segment, and change the directory.
 *
 * A build is a merge with rows from the heap, and sealing one with rows from
 * the tail.  Which sources to take, and which engines to build, is up to the
 * access method.
 */
#include "postgres.h"

#include "storage/indexfsm.h"

#include "store/lock.h"
#include "store/merge.h"
#include "store/rowset.h"
#include "store/stream.h"

FannMerge *
fann_merge_begin(Relation index, FannSpace space)
{
	FannMerge *merge = palloc0_object(FannMerge);

	merge->builder = fann_builder_begin(index, space);
	return merge;
}

static void
retire_block(BlockNumber block, void *arg)
{
	FannMerge *merge = arg;

	merge->blocks = lappend_oid(merge->blocks, block);
}

/* Nobody else may mark or merge the segment until the merge is published. */
void
fann_merge_add_segment(FannMerge *merge, const FannSegment *segment)
{
	FannEntryStream *entries = fann_entries_open(segment);

	for (uint32 row = 0; row < segment->trailer.nrows; row++)
	{
		if (segment->dead == NULL || !fann_test_bit(segment->dead, row))
			fann_builder_add(merge->builder, fann_read_entry(entries, row));
	}
	merge->sources =
		lappend(merge->sources, unconstify(FannSegment *, segment));
	fann_segment_each_block(segment, retire_block, merge);
}

static bool
add_tail_entry(const FannEntry *entry, void *arg)
{
	fann_builder_add(((FannMerge *) arg)->builder, entry);
	return false;
}

/*
 * Take pages from the front of the tail, but never its last.  The caller must
 * keep the seal lock until the merge is published.
 */
void
fann_merge_add_tail(FannMerge *merge, uint64 max_pages)
{
	Relation		index = merge->builder->index;
	FannTailVisitor visitor = {add_tail_entry, retire_block, merge};
	FannTailWalk	walk;

	/* Under this lock no long entry is half written, to be taken for lost. */
	fann_lock_append(index);
	walk = fann_tail_walk(index, fann_meta_read(index), FANN_TAIL_MAINTAIN,
						  visitor);
	fann_unlock_append(index);

	walk.end = Min(walk.number + max_pages, walk.last);
	fann_tail_run(&walk);
	merge->tail_first = walk.number;
	merge->tail_first_block = walk.block;
}

static void
remove_segment(FannMeta *meta, uint64 id)
{
	int position = fann_meta_find_segment(meta, id);

	meta->nsegments--;
	memmove(&meta->segments[position], &meta->segments[position + 1],
			(meta->nsegments - position) * sizeof(FannSegmentRef));
}

static void
insert_segment(Relation index, FannMeta *meta, const FannSegmentRef *ref)
{
	uint32 position = meta->nsegments;

	if (meta->nsegments == FANN_MAX_SEGMENTS)
		fann_too_many_rows(index);
	for (; position > 0 && meta->segments[position - 1].nrows < ref->nrows;
		 position--)
		meta->segments[position] = meta->segments[position - 1];
	meta->segments[position] = *ref;
	meta->nsegments++;
}

/* The directory now protects the segment's files, and can let them go. */
static void
end_drafts(FannMeta *meta, const FannSegmentRef *ref)
{
	for (int i = 0; i < FANN_NDRAFTS; i++)
	{
		if (meta->drafts[i] == ref->data.id ||
			meta->drafts[i] == ref->dead.id ||
			meta->drafts[i] == ref->calibration.id)
			meta->drafts[i] = 0;
	}
}

/* Swap the sources for the result, which is NULL if no row was live. */
void
fann_merge_publish(FannMerge *merge, Relation index,
				   const FannSegmentRef *result)
{
	FannMetaUpdate update;
	FannMeta	  *meta = fann_meta_begin_update(index, &update);

	foreach_ptr(FannSegment, source, merge->sources)
		remove_segment(meta, source->ref.data.id);
	if (result)
	{
		insert_segment(index, meta, result);
		end_drafts(meta, result);
	}
	if (merge->tail_first != 0)
	{
		meta->tail_first = merge->tail_first;
		meta->tail_first_block = merge->tail_first_block;
	}
	fann_meta_end_update(&update);

	foreach_oid(block, merge->blocks)
		RecordFreeIndexPage(index, block);
	if (merge->blocks != NIL)
		IndexFreeSpaceMapVacuum(index);
}

/*
 * Give a held segment new dead marks or a new calibration.  The next sweep
 * finds the pages of the old.
 */
void
fann_publish_side_file(FannSegment *segment, const FannSegmentRef *changed)
{
	FannMetaUpdate update;
	FannMeta	  *meta = fann_meta_begin_update(segment->file->index, &update);

	meta->segments[fann_meta_find_segment(meta, changed->data.id)] = *changed;
	end_drafts(meta, changed);
	fann_meta_end_update(&update);
	fann_segment_update(segment, changed);
}
