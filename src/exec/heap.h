/*
 * heap.h
 *	  Fetch candidates from the heap.
 */
#ifndef FANN_HEAP_H
#define FANN_HEAP_H

#include "executor/tuptable.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "engine/topk.h"

extern double fann_invisible_share(Relation heap);
extern void fann_prefetch_heap(Relation heap, const FannCandidate *candidates,
							   uint32 count);
extern bool fann_fetch_visible(Relation heap, Relation index, ItemPointer tid,
							   Snapshot snapshot, TupleTableSlot *slot);
extern void fann_fetch_again(Relation heap, ItemPointer tid,
							 TupleTableSlot *slot);

#endif
