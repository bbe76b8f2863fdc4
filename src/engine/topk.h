/*
 * topk.h
 *	  Collect the rows that may be among the k nearest.
 */
#ifndef FANN_TOPK_H
#define FANN_TOPK_H

#include "engine/query.h"

/* The k smallest of some numbers. */
typedef struct FannSmallest
{
	uint32 k;
	uint32 count;
	float  limit;  /* the k-th smallest; infinity until there are k */
	float *values; /* a heap, largest first, once there are k */
} FannSmallest;

extern FannSmallest fann_smallest(uint32 k);
extern void fann_smallest_insert(FannSmallest *smallest, float value);

static inline void
fann_smallest_add(FannSmallest *smallest, float value)
{
	if (value < smallest->limit)
		fann_smallest_insert(smallest, value);
}

/*
 * Candidates are ordered by lower bound, then TID.  No merge changes either,
 * so a search can resume after a candidate whatever has become of the index.
 */
typedef struct FannCandidate
{
	float			lower;
	ItemPointerData tid;
} FannCandidate;

typedef struct FannTopK
{
	FannSmallest   uppers;
	/* Of the rows offered, all after start and up to horizon are kept. */
	FannCandidate  start;
	FannCandidate  horizon;
	FannCandidate *candidates;
	uint32		   count;
	uint32		   capacity;
} FannTopK;

extern uint32 fann_topk_max_k(void);
extern FannTopK *fann_topk_begin(uint32 k, const FannCandidate *start);
extern void fann_topk_insert(FannTopK *best, ItemPointerData tid,
							 FannBounds bounds);
extern void fann_topk_confine(FannTopK *best, float score);
extern void fann_topk_end(FannTopK *best);
extern void fann_topk_sort(FannTopK *best);
extern void fann_topk_sort_by_tid(FannTopK *best);

/* No row with a greater score is of use. */
static inline float
fann_topk_limit(const FannTopK *best)
{
	return best->horizon.lower;
}

/* Was every row that was offered kept? */
static inline bool
fann_topk_is_complete(const FannTopK *best)
{
	return best->horizon.lower == INFINITY;
}

static inline void
fann_topk_offer(FannTopK *best, const FannRow *row, FannBounds bounds)
{
	if (bounds.lower <= fann_topk_limit(best))
		fann_topk_insert(best, row->tid, bounds);
}

#endif
