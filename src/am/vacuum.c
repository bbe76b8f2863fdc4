/*
 * vacuum.c
 *	  Mark dead rows, and tidy up after VACUUM and ANALYZE.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "am/am.h"
#include "am/maintain.h"
#include "router/statistics.h"
#include "store/rowset.h"
#include "store/store.h"
#include "store/stream.h"
#include "store/sweep.h"

typedef struct Deletion
{
	IndexBulkDeleteCallback callback;
	void				   *callback_state;
	IndexBulkDeleteResult  *stats;
} Deletion;

/* Concurrent builds learn every TID by the callback, so skip no live row. */
static bool
is_dead(Deletion *deletion, const FannRow *row)
{
	ItemPointerData tid = row->tid;
	bool			dead = deletion->callback(&tid, deletion->callback_state);

	deletion->stats->tuples_removed += dead;
	deletion->stats->num_index_tuples += !dead;
	return dead;
}

static bool
is_dead_entry(const FannEntry *entry, void *arg)
{
	return is_dead(arg, fann_entry_row(entry));
}

static void
mark_dead_rows(Deletion *deletion, FannSegment *segment)
{
	FannEntryStream *entries = fann_entries_open(segment);
	FannSegmentRef	 changed = segment->ref;
	uint64			*dead = fann_new_bits(changed.nrows);

	changed.ndead = 0;
	for (uint32 row = 0; row < changed.nrows; row++)
	{
		if ((segment->dead && fann_test_bit(segment->dead, row)) ||
			is_dead(deletion, fann_read_row(entries, row)))
		{
			fann_set_bit(dead, row);
			changed.ndead++;
		}
	}
	if (changed.ndead > segment->ref.ndead)
	{
		FannWriter *writer =
			fann_writer_begin(segment->file->index, FANN_DRAFT_SIDE);

		fann_write(writer, dead,
				   fann_bit_words(changed.nrows) * sizeof(uint64));
		changed.dead = fann_writer_end(writer);
		fann_publish_side_file(segment, &changed);
	}
}

/*
 * Whatever inserters seal while we work comes from the tail that we have been
 * through, or is too new to be dead.
 */
IndexBulkDeleteResult *
fann_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
				 IndexBulkDeleteCallback callback, void *callback_state)
{
	Deletion deletion = {callback, callback_state,
						 stats ? stats : palloc0_object(IndexBulkDeleteResult)};
	FannTailVisitor visitor = {.entry = is_dead_entry, .arg = &deletion};
	MemoryContext	context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute vacuum", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FannStore	 *store;

	/* First find the space that a merge left when it ran out of disk. */
	fann_sweep(info->index);

	deletion.stats->num_index_tuples = 0;
	store = fann_store_hold(info->index, &visitor);
	for (int i = 0; i < store->nsegments; i++)
		mark_dead_rows(&deletion, store->segments[i]);
	fann_store_release(store);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return deletion.stats;
}

IndexBulkDeleteResult *
fann_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	if (info->analyze_only)
	{
		/* Autovacuum analyzes more often than it vacuums, and nobody waits. */
		if (AmAutoVacuumWorkerProcess())
			fann_merge_major(info->index, false);
		fann_refresh_statistics(info->index);
		return stats;
	}

	if (stats == NULL)
		stats = palloc0_object(IndexBulkDeleteResult);
	fann_merge_major(info->index, false);
	stats->num_index_tuples = (double) fann_refresh_statistics(info->index);
	stats->pages_free = stats->pages_deleted = fann_sweep(info->index);
	stats->num_pages = RelationGetNumberOfBlocks(info->index);
	return stats;
}
