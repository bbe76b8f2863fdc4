/*
 * heap.c
 *	  Fetch candidates from the heap.
 *
 * This is what an Index Scan does through the table access method, but with
 * buffer hints: a query's few rows are scattered, and their cache misses would
 * otherwise come one after another.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "common/hashfn.h"

#include "exec/heap.h"
#include "store/hint.h"
#include "store/page.h"

#define NHINTS (1 << 18)

/* The head of a row is enough to set the CPU's own prefetcher going. */
#define MAX_PREFETCH_BYTES 512

/* The share of invisible rows is a moving average over this many fetches. */
#define FETCHES_REMEMBERED 256
#define NSHARES			   64

/* Tables that collide here merely get each other's guess. */
static float *
invisible_share(Relation heap)
{
	static float shares[NSHARES];

	return &shares[murmurhash32(RelationGetRelid(heap)) % NSHARES];
}

/* Of this backend's recent candidates from the table. */
double
fann_invisible_share(Relation heap)
{
	return *invisible_share(heap);
}

static Buffer *
hint_for(Relation heap, BlockNumber block)
{
	static Buffer hints[NHINTS];

	return &hints[(murmurhash32(heap->rd_locator.relNumber) + block) % NHINTS];
}

static inline Buffer
candidate_hint(Relation heap, const FannCandidate *candidate)
{
	return *hint_for(heap, ItemPointerGetBlockNumberNoCheck(&candidate->tid));
}

/* Ask the CPU for the candidates' line pointers, and then for their rows. */
void
fann_prefetch_heap(Relation heap, const FannCandidate *candidates, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
		fann_prefetch_hinted(candidate_hint(heap, &candidates[i]),
							 SizeOfPageHeaderData +
								 (candidates[i].tid.ip_posid - 1) *
									 sizeof(ItemIdData),
							 sizeof(ItemIdData));
	for (uint32 i = 0; i < count; i++)
	{
		Buffer		 hint = candidate_hint(heap, &candidates[i]);
		OffsetNumber offset = candidates[i].tid.ip_posid;
		ItemIdData	 item;

		if (hint == InvalidBuffer || offset < FirstOffsetNumber ||
			offset > MaxHeapTuplesPerPage)
			continue;
		/* Unpinned, this may be any bytes, which only prefetch in vain. */
		item = *PageGetItemId(BufferGetPage(hint), offset);
		fann_prefetch_hinted(hint, item.lp_off,
							 Min(item.lp_len, MAX_PREFETCH_BYTES));
	}
}

/*
 * A TID from a damaged page must not get to extend the heap.  The heap's size
 * is remembered, to save a system call.
 */
static void
check_tid(Relation heap, Relation index, const ItemPointerData *tid)
{
	static RelFileLocator measured;
	static BlockNumber	  nblocks;
	BlockNumber			  block = ItemPointerGetBlockNumberNoCheck(tid);

	if (block >= nblocks || !RelFileLocatorEquals(measured, heap->rd_locator))
	{
		nblocks = RelationGetNumberOfBlocks(heap);
		measured = heap->rd_locator;
	}
	if (block >= nblocks || !ItemPointerIsValid(tid))
		fann_corrupted(index, "A row points outside the table.");
}

static Buffer
pin_row(Relation heap, const ItemPointerData *tid)
{
	BlockNumber block = ItemPointerGetBlockNumber(tid);

	return fann_pin_hinted(heap, block, hint_for(heap, block));
}

static HeapTuple
tuple_of(TupleTableSlot *slot)
{
	Assert(TTS_IS_BUFFERTUPLE(slot));
	return &((BufferHeapTupleTableSlot *) slot)->base.tupdata;
}

/* Find the visible version in a HOT chain, and set tid to its own. */
bool
fann_fetch_visible(Relation heap, Relation index, ItemPointer tid,
				   Snapshot snapshot, TupleTableSlot *slot)
{
	Buffer buffer;
	bool   found;
	float *share = invisible_share(heap);

	/* Pruning needs the only pin. */
	ExecClearTuple(slot);
	check_tid(heap, index, tid);
	buffer = pin_row(heap, tid);
	heap_page_prune_opt(heap, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	found = heap_hot_search_buffer(tid, heap, buffer, snapshot, tuple_of(slot),
								   NULL, true);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	/* The floor keeps it from decaying into denormals, which are slow. */
	*share = Max(*share + ((float) !found - *share) / FETCHES_REMEMBERED,
				 FLT_EPSILON);
	pgstat_count_index_tuples(index, 1);
	if (!found)
	{
		ReleaseBuffer(buffer);
		return false;
	}
	pgstat_count_heap_fetch(index);
	tuple_of(slot)->t_self = *tid;
	ExecStorePinnedBufferHeapTuple(tuple_of(slot), slot, buffer);
	return true;
}

/* Our snapshot sees the version, so it is still there. */
void
fann_fetch_again(Relation heap, ItemPointer tid, TupleTableSlot *slot)
{
	Buffer buffer = pin_row(heap, tid);
	Page   page = BufferGetPage(buffer);
	ItemId item = PageGetItemId(page, ItemPointerGetOffsetNumber(tid));

	ExecClearTuple(slot);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	if (ItemPointerGetOffsetNumber(tid) > PageGetMaxOffsetNumber(page) ||
		!ItemIdIsNormal(item))
		elog(ERROR, "failed to fetch a visible row again");
	*tuple_of(slot) =
		(HeapTupleData) {ItemIdGetLength(item), *tid, RelationGetRelid(heap),
						 (HeapTupleHeader) PageGetItem(page, item)};
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	ExecStorePinnedBufferHeapTuple(tuple_of(slot), slot, buffer);
}
