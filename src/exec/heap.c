/*
 * heap.c
 *	  Fetch candidates from the heap.
 *
 * This is what an Index Scan does through the table access method, but with
 * buffer hints: a query's few rows are scattered, and their cache misses would
 * otherwise come one after another.
 */
#include "postgres.h"

#include <float.h>

#include "access/heapam.h"

#include "exec/heap.h"
#include "store/hint.h"
#include "store/page.h"

#define TUPLE_HEAD_BYTES 128

/* The share of invisible rows is a moving average over this many fetches. */
#define FETCHES_REMEMBERED 256
#define NMEMOS			   64

/* What this backend has learned of a table. */
typedef struct Memo
{
	RelFileLocator locator;
	BlockNumber	   nblocks;
	float		   invisible_share;
} Memo;

static inline Memo *
memo_for(Relation heap)
{
	static Memo memos[NMEMOS];
	Memo	   *memo = &memos[heap->rd_locator.relNumber % NMEMOS];

	if (!RelFileLocatorEquals(memo->locator, heap->rd_locator))
		*memo = (Memo) {heap->rd_locator};
	return memo;
}

/* Of this backend's recent candidates from the table. */
double
fann_invisible_share(Relation heap)
{
	return memo_for(heap)->invisible_share;
}

/* A TID from a damaged page must not get to extend the heap. */
static inline bool
is_within(Relation heap, const ItemPointerData *tid)
{
	Memo	   *memo = memo_for(heap);
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(tid);

	if (block >= memo->nblocks)
		memo->nblocks = RelationGetNumberOfBlocks(heap);
	return block < memo->nblocks && ItemPointerIsValid(tid);
}

static inline Buffer *
hint_for(Relation heap, BlockNumber block)
{
	return fann_hint(~(uint64) heap->rd_locator.relNumber, block);
}

static inline void
prefetch_item(Buffer hint, OffsetNumber offset)
{
	fann_prefetch_hinted(
		hint, SizeOfPageHeaderData + (offset - 1) * sizeof(ItemIdData),
		sizeof(ItemIdData));
}

static inline void
prefetch_tuple(Buffer hint, OffsetNumber offset, size_t max_bytes)
{
	ItemIdData item;

	if (hint <= InvalidBuffer || offset < FirstOffsetNumber ||
		offset > MaxHeapTuplesPerPage)
		return;
	/* Unpinned, this may be any bytes, which only prefetch in vain. */
	item = *PageGetItemId(BufferGetPage(hint), offset);
	fann_prefetch_hinted(hint, item.lp_off, Min(item.lp_len, max_bytes));
}

void
fann_prefetch_heap(Relation heap, const ItemPointerData *tid,
				   FannPrefetchStep step)
{
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(tid);
	Buffer	   *hint = hint_for(heap, block);

	if (step == FANN_PREFETCH_ITEM)
		prefetch_item(*hint, tid->ip_posid);
	else if (step != FANN_PREFETCH_PAGE)
		prefetch_tuple(*hint, tid->ip_posid,
					   step == FANN_PREFETCH_HEAD ? TUPLE_HEAD_BYTES : BLCKSZ);
	else if (!fann_hint_is_good(heap, block, *hint) &&
			 effective_io_concurrency > 0 && is_within(heap, tid))
	{
		/* If the page is in memory after all, pinning will not look again. */
		*hint = PrefetchBuffer(heap, MAIN_FORKNUM, block).recent_buffer;
		prefetch_item(*hint, tid->ip_posid);
	}
}

/* Ask the CPU for the first bytes of every row on the page of the slot's. */
void
fann_prefetch_neighbours(TupleTableSlot *slot)
{
	Page page = BufferGetPage(((BufferHeapTupleTableSlot *) slot)->buffer);
	OffsetNumber last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
		__builtin_prefetch((char *) page + PageGetItemId(page, offset)->lp_off +
						   SizeofHeapTupleHeader);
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

/*
 * Find the visible version in a HOT chain, and set tid to its own.  Returns its
 * pinned buffer, or InvalidBuffer if there is none.
 */
Buffer
fann_pin_visible(Relation heap, Relation index, ItemPointer tid,
				 Snapshot snapshot, HeapTuple tuple)
{
	Buffer buffer;
	bool   found;

	if (!is_within(heap, tid))
		fann_corrupted(index, "A row points outside the table.");
	buffer = pin_row(heap, tid);
	heap_page_prune_opt(heap, buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	found =
		heap_hot_search_buffer(tid, heap, buffer, snapshot, tuple, NULL, true);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	if (!found)
	{
		ReleaseBuffer(buffer);
		return InvalidBuffer;
	}
	pgstat_count_heap_fetch(index);
	tuple->t_self = *tid;
	return buffer;
}

/* Likewise, into a slot. */
bool
fann_fetch_visible(Relation heap, Relation index, ItemPointer tid,
				   Snapshot snapshot, TupleTableSlot *slot)
{
	float *share = &memo_for(heap)->invisible_share;
	Buffer buffer;

	/* Pruning needs the only pin. */
	ExecClearTuple(slot);
	buffer = fann_pin_visible(heap, index, tid, snapshot, tuple_of(slot));
	pgstat_count_index_tuples(index, 1);

	/* The floor keeps it from decaying into denormals, which are slow. */
	*share = Max(*share + ((float) (buffer == InvalidBuffer) - *share) /
							  FETCHES_REMEMBERED,
				 FLT_EPSILON);
	if (buffer == InvalidBuffer)
		return false;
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
