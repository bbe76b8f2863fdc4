/*
 * topk.c
 *	  Collect the rows that may be among the k nearest.
 *
 * Codes only bound a row's score, so we keep every row whose lower bound is
 * within the k-th smallest upper bound.  If those outgrow work_mem, the horizon
 * draws in, and the caller comes back for the rest.
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/topk.h"

static inline int
compare_tids(const FannCandidate *a, const FannCandidate *b)
{
	return pg_cmp_u64(fann_tid_key(&a->tid), fann_tid_key(&b->tid));
}

static inline int
compare_candidates(const FannCandidate *a, const FannCandidate *b)
{
	if (a->lower != b->lower)
		return a->lower < b->lower ? -1 : 1;
	return compare_tids(a, b);
}

/* These can run with a page locked, which holds interrupts off. */
#define ST_SORT			 sort_candidates
#define ST_ELEMENT_TYPE	 FannCandidate
#define ST_COMPARE(a, b) compare_candidates(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

#define ST_SORT			 sort_by_tid
#define ST_ELEMENT_TYPE	 FannCandidate
#define ST_COMPARE(a, b) compare_tids(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

#define HT_PREFIX		largest
#define HT_ELEMENT_TYPE float
#define HT_BEFORE(a, b) ((a) > (b))
#include "engine/heap_template.h"

#define INITIAL_CAPACITY 64

FannSmallest
fann_smallest(uint32 k)
{
	Assert(k > 0);
	return (FannSmallest) {k, 0, INFINITY, palloc_array(float, k)};
}

/* The value must be below the limit. */
void
fann_smallest_insert(FannSmallest *smallest, float value)
{
	if (smallest->count == smallest->k)
		largest_sift_down(smallest->values, smallest->k, 0, value);
	else
	{
		smallest->values[smallest->count++] = value;
		if (smallest->count < smallest->k)
			return;
		for (uint32 position = smallest->k / 2; position-- > 0;)
			largest_sift_down(smallest->values, smallest->k, position,
							  smallest->values[position]);
	}
	smallest->limit = smallest->values[0];
}

/* The largest k that work_mem allows, with as much room again for near ties. */
uint32
fann_topk_max_k(void)
{
	return Min((size_t) work_mem * 1024, MaxAllocSize) /
		   (2 * sizeof(FannCandidate) + sizeof(float));
}

static FannCandidate
last_candidate_at(float lower)
{
	return (FannCandidate) {lower,
							{{PG_UINT16_MAX, PG_UINT16_MAX}, PG_UINT16_MAX}};
}

/* start, if given, is the horizon of an earlier search. */
FannTopK *
fann_topk_begin(uint32 k, const FannCandidate *start)
{
	FannTopK *best = palloc_object(FannTopK);

	best->uppers = fann_smallest(k);
	best->start = start ? *start : (FannCandidate) {-INFINITY};
	best->horizon = last_candidate_at(INFINITY);
	best->count = 0;
	best->capacity = INITIAL_CAPACITY;
	best->candidates = palloc_array(FannCandidate, best->capacity);
	return best;
}

/* Keep no row whose score is greater. */
void
fann_topk_confine(FannTopK *best, float score)
{
	if (score < best->horizon.lower)
		best->horizon = last_candidate_at(score);
}

/* After the last offer, drop the candidates that the horizon has passed. */
void
fann_topk_end(FannTopK *best)
{
	uint32 kept = 0;

	for (uint32 i = 0; i < best->count; i++)
	{
		best->candidates[kept] = best->candidates[i];
		kept += compare_candidates(&best->candidates[i], &best->horizon) <= 0;
	}
	best->count = kept;
}

static void
make_room(FannTopK *best)
{
	uint32 max_capacity = 2 * fann_topk_max_k();

	fann_topk_end(best);
	if (best->count <= best->capacity / 4 * 3)
		return;
	if (best->capacity < max_capacity)
	{
		best->capacity = Min(best->capacity * 2, max_capacity);
		best->candidates =
			repalloc_array(best->candidates, FannCandidate, best->capacity);
	}
	else
	{
		fann_topk_sort(best);
		best->count = best->capacity / 2;
		best->horizon = best->candidates[best->count - 1];
	}
}

void
fann_topk_insert(FannTopK *best, ItemPointerData tid, FannBounds bounds)
{
	FannCandidate candidate = {bounds.lower, tid};

	if (compare_candidates(&candidate, &best->start) <= 0)
		return;
	if (best->count == best->capacity)
		make_room(best);
	best->candidates[best->count++] = candidate;

	fann_smallest_add(&best->uppers, Max(bounds.upper, bounds.lower));
	fann_topk_confine(best, best->uppers.limit);
}

void
fann_topk_sort(FannTopK *best)
{
	sort_candidates(best->candidates, best->count);
}

void
fann_topk_sort_by_tid(FannTopK *best)
{
	sort_by_tid(best->candidates, best->count);
}
