/*
 * sweep.c
 *	  Find the free pages that the free space map does not know of.
 *
 * Crashes lose the map's changes, and failed merges leave drafts behind.  Only
 * the files' maps and the tail need to be read to find out.
 */
#include "postgres.h"

#include "storage/indexfsm.h"
#include "utils/memutils.h"

#include "store/rowset.h"
#include "store/store.h"
#include "store/sweep.h"

typedef struct Sweep
{
	BlockNumber nblocks;
	uint64	   *used;
} Sweep;

static void
mark_used(BlockNumber block, void *arg)
{
	Sweep *sweep = arg;

	if (block < sweep->nblocks)
		fann_set_bit(sweep->used, block);
}

/* Nobody but the caller can be writing these. */
static void
abandon_drafts(Relation index)
{
	FannMetaUpdate update;
	FannMeta	  *meta = fann_meta_begin_update(index, &update);

	meta->drafts[FANN_DRAFT_MAJOR] = 0;
	meta->drafts[FANN_DRAFT_SIDE] = 0;
	fann_meta_end_update(&update);
}

/*
 * Returns the number of free pages.  The caller must have the maintenance lock.
 * Pages that inserters take meanwhile are wrongly recorded, which is harmless.
 */
BlockNumber
fann_sweep(Relation index)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute sweep", ALLOCSET_DEFAULT_SIZES);
	MemoryContext	caller = MemoryContextSwitchTo(context);
	Sweep			sweep = {RelationGetNumberOfBlocks(index)};
	FannTailVisitor visitor = {.block = mark_used, .arg = &sweep};
	BlockNumber		nfree = 0;
	FannStore	   *store;

	sweep.used = fann_new_bits(sweep.nblocks);
	store = fann_store_hold(index, &visitor);
	if (store->meta->drafts[FANN_DRAFT_MAJOR] ||
		store->meta->drafts[FANN_DRAFT_SIDE])
		abandon_drafts(index);
	for (int i = 0; i < store->nsegments; i++)
		fann_segment_each_block(store->segments[i], mark_used, &sweep);
	fann_store_release(store);

	for (BlockNumber block = FANN_META_BLOCK + 1; block < sweep.nblocks;
		 block++)
	{
		if (!fann_test_bit(sweep.used, block))
		{
			fann_pause();
			RecordFreeIndexPage(index, block);
			nfree++;
		}
	}
	IndexFreeSpaceMapVacuum(index);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return nfree;
}
