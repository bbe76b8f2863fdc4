/*
 * heap.h
 *	  Fetch candidates from the heap.
 */
#ifndef FANN_HEAP_H
#define FANN_HEAP_H

#include "executor/tuptable.h"
#include "storage/buf.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

/* Each step reads what the one before asked for, so leave time between them. */
typedef enum FannPrefetchStep
{
	FANN_PREFETCH_ITEM, /* the buffer's header and the line pointer */
	FANN_PREFETCH_PAGE, /* from disk, if need be */
	FANN_PREFETCH_HEAD, /* the row's first bytes, or else: */
	FANN_PREFETCH_TUPLE,
} FannPrefetchStep;

extern double fann_invisible_share(Relation heap);
extern void fann_prefetch_heap(Relation heap, const ItemPointerData *tid,
							   FannPrefetchStep step);
extern void fann_prefetch_neighbours(TupleTableSlot *slot);
extern Buffer fann_pin_visible(Relation heap, Relation index, ItemPointer tid,
							   Snapshot snapshot, HeapTuple tuple);
extern bool fann_fetch_visible(Relation heap, Relation index, ItemPointer tid,
							   Snapshot snapshot, TupleTableSlot *slot);
extern void fann_fetch_again(Relation heap, ItemPointer tid,
							 TupleTableSlot *slot);

#endif
