/*
 * ranking.c
 *	  Turn an index's candidates into rows, in order and never too few.
 *
 * We fetch candidates in the order of their lower bounds.  A row that passes
 * waits in a heap until no unfetched candidate can be nearer.  When the
 * candidates run out first, we search again for more.
 *
 * An exact search goes on where the last one stopped, so rows can be emitted
 * one by one.  An approximate one starts over, wider, and may turn up a row
 * that is nearer than those found before.  So we only use it under a LIMIT, and
 * emit nothing until we have all of its rows.  A node that reads further, to
 * look for ties, does not get such late rows.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "exec/heap.h"
#include "exec/ranking.h"
#include "router/settings.h"

/* How many rows to start with when there is no telling how many are wanted. */
#define FIRST_UNBOUNDED_ROWS 128

#define MIN_WIDENING 2
#define MAX_WIDENING 16

/* Once a search wants one match in this many, exact search is as quick. */
#define EXACT_SHARE 40

/* A later, exact search with this many candidates has them all fetched, by TID.
 */
#define MIN_BULK_FETCH 2048

#define PREFETCH_BATCH 12

typedef struct SeenTid
{
	uint64 key;
	char   status;
} SeenTid;

#define SH_PREFIX				seen
#define SH_ELEMENT_TYPE			SeenTid
#define SH_KEY_TYPE				uint64
#define SH_KEY					key
#define SH_HASH_KEY(table, key) ((uint32) murmurhash64(key))
#define SH_EQUAL(table, a, b)	((a) == (b))
#define SH_SCOPE				static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct HitArray
{
	FannResult *hits;
	int64		count;
	int64		capacity;
} HitArray;

struct FannRanking
{
	MemoryContext context;
	FannFinder	 *finder;
	Relation	  heap;
	FannFetch	  fetch;
	void		 *fetch_arg;
	int64		  bound;

	/* The last search, and how far we have fetched its candidates. */
	FannAsk	   ask;
	FannTopK   best;
	uint32	   position;
	int		   nsearches;
	seen_hash *seen; /* what earlier, approximate searches had us fetch */

	int64	   nfetched;
	int64	   npassed;
	int64	   nemitted;
	HitArray   waiting; /* a heap, nearest first */
	HitArray   ready;	/* in order, from next_ready on */
	int64	   next_ready;
	FannResult last_emitted;
};

/* The order of ORDER BY.  Older C libraries make float8_lt()'s isnan() a call.
 */
static inline bool
is_nearer(const FannResult *a, const FannResult *b)
{
	if (a->isnull || b->isnull)
		return !a->isnull;
	return !__builtin_isnan(a->distance) && !(a->distance >= b->distance);
}

static void
append_hit(FannRanking *ranking, HitArray *array, FannResult hit)
{
	if (array->count == array->capacity)
	{
		Size size = (array->capacity = Max(array->capacity * 2, 32)) *
					sizeof(FannResult);

		array->hits = array->hits ? repalloc_huge(array->hits, size) :
									MemoryContextAlloc(ranking->context, size);
	}
	array->hits[array->count++] = hit;
}

static void
push_waiting(FannRanking *ranking, FannResult hit)
{
	int64		position = ranking->waiting.count;
	FannResult *hits;

	append_hit(ranking, &ranking->waiting, hit);
	hits = ranking->waiting.hits;
	for (; position > 0 && is_nearer(&hit, &hits[(position - 1) / 2]);
		 position = (position - 1) / 2)
		hits[position] = hits[(position - 1) / 2];
	hits[position] = hit;
}

static FannResult
pop_waiting(FannRanking *ranking)
{
	FannResult *hits = ranking->waiting.hits;
	int64		count = --ranking->waiting.count;
	FannResult	nearest = hits[0];
	int64		position = 0;

	for (int64 child; (child = 2 * position + 1) < count; position = child)
	{
		child += child + 1 < count && is_nearer(&hits[child + 1], &hits[child]);
		if (!is_nearer(&hits[child], &hits[count]))
			break;
		hits[position] = hits[child];
	}
	hits[position] = hits[count];
	return nearest;
}

FannAsk
fann_first_ask(int64 bound)
{
	if (bound == FANN_NO_BOUND)
		return (FannAsk) {FIRST_UNBOUNDED_ROWS, true};
	return (FannAsk) {(double) Max(bound, 1),
					  fann_recall_target >= 1 ||
						  bound > fann_topk_max_k() / MIN_WIDENING ||
						  fann_forced_engine() == &fann_prefilter_engine,
					  fann_recall_target};
}

/*
 * On a table that is being updated, some candidates will be dead versions.  A
 * few more rows cost much less than a second search.
 */
static double
spare_rows(Relation heap, double rows)
{
	double expected = rows * Min(fann_invisible_share(heap), 0.5);

	return floor(1.3 * expected + 2.3 * sqrt(expected));
}

FannRanking *
fann_ranking_begin(FannFinder *finder, Relation heap, int64 bound,
				   FannFetch fetch, void *arg)
{
	FannRanking *ranking = palloc0_object(FannRanking);

	ranking->context = CurrentMemoryContext;
	ranking->finder = finder;
	ranking->heap = heap;
	ranking->fetch = fetch;
	ranking->fetch_arg = arg;
	ranking->bound = bound;
	ranking->ask = fann_first_ask(bound);
	ranking->ask.rows += spare_rows(heap, ranking->ask.rows);
	return ranking;
}

static void
fetch_next_candidate(FannRanking *ranking)
{
	const FannCandidate *next = &ranking->best.candidates[ranking->position];
	FannResult			 hit = {.tid = next->tid};

	CHECK_FOR_INTERRUPTS();
	if (ranking->position % PREFETCH_BATCH == 0)
		fann_prefetch_heap(
			ranking->heap, next,
			Min(ranking->best.count - ranking->position, PREFETCH_BATCH));
	ranking->position++;
	if (ranking->seen && seen_lookup(ranking->seen, fann_tid_key(&hit.tid)))
		return;
	ranking->nfetched++;
	if (!ranking->fetch(&hit, ranking->fetch_arg))
		return;
	ranking->npassed++;
	if (ranking->nemitted == 0 || !is_nearer(&hit, &ranking->last_emitted))
		push_waiting(ranking, hit);
}

/* Ask for as many matches as the pass rate so far says that we need. */
static void
widen(FannRanking *ranking)
{
	FannAsk *ask = &ranking->ask;
	double	 k = ranking->best.uppers.k;
	double	 wanted = ranking->nemitted < ranking->bound ?
						  (double) ranking->bound :
						  4.0 * (double) ranking->nemitted;
	double	 needed = FANN_SPARE_MATCHES * wanted * (double) ranking->nfetched /
					  ((double) ranking->npassed + 0.1);

	ask->rows = Min(Max(needed, k * MIN_WIDENING), k * MAX_WIDENING);
	if (ranking->npassed == 0)
		ask->rows =
			k * (ranking->nfetched < 64 ? MIN_WIDENING * 2 : MAX_WIDENING);
	if (ask->exact)
	{
		ask->start = &ranking->best.horizon;
		return;
	}

	ask->exact =
		ask->rows > fann_topk_max_k() ||
		ask->rows * EXACT_SHARE > (double) ranking->finder->source->matches;
	if (ranking->seen == NULL)
		ranking->seen =
			seen_create(ranking->context, ranking->best.count, NULL);
	for (uint32 i = 0; i < ranking->position; i++)
	{
		bool found;

		seen_insert(ranking->seen,
					fann_tid_key(&ranking->best.candidates[i].tid), &found);
	}
}

static void
find_candidates(FannRanking *ranking)
{
	MemoryContext caller = MemoryContextSwitchTo(ranking->context);

	if (ranking->best.candidates)
		pfree(ranking->best.candidates);
	ranking->best = fann_find(ranking->finder, ranking->ask);
	MemoryContextSwitchTo(caller);
}

static void
search(FannRanking *ranking)
{
	/* The search may find rows that belong before those that seemed ready. */
	while (ranking->ready.count > 0)
		push_waiting(ranking, ranking->ready.hits[--ranking->ready.count]);
	if (ranking->nsearches++ > 0)
		widen(ranking);
	find_candidates(ranking);
	ranking->position = 0;

	if (ranking->ask.exact && ranking->nsearches > 1 &&
		ranking->best.count >= MIN_BULK_FETCH)
	{
		fann_topk_sort_by_tid(&ranking->best);
		while (ranking->position < ranking->best.count)
			fetch_next_candidate(ranking);
	}
	else
		fann_topk_sort(&ranking->best);
}

/* No unfetched row, so far as the searches saw, has a lower score than this. */
static double
frontier(const FannRanking *ranking)
{
	if (ranking->position < ranking->best.count)
		return ranking->best.candidates[ranking->position].lower;

	/*
	 * The first search was for enough rows, and all have passed.  If one lies
	 * past the horizon, it only broke a bound that was never meant to be sure.
	 */
	if (!ranking->ask.exact && ranking->nsearches == 1 &&
		ranking->nemitted == 0 && ranking->npassed == ranking->nfetched)
		return INFINITY;
	return ranking->best.horizon.lower;
}

/*
 * An approximate search misses most towards the end of its candidates.  That is
 * in its recall, unless the rows that we keep all come from there.
 */
static bool
is_past_trust(const FannRanking *ranking)
{
	return !ranking->ask.exact && !fann_topk_is_complete(&ranking->best) &&
		   ranking->nfetched > 2 * ranking->npassed + FANN_CALIBRATED_K &&
		   ranking->position >= ranking->best.uppers.k / 2;
}

/* Make so many rows ready, or all that are left. */
static void
settle(FannRanking *ranking, int64 count)
{
	const FannQuery *query = ranking->finder->query;

	ranking->ready.count = ranking->next_ready = 0;
	if (ranking->nsearches == 0)
		search(ranking);
	while (ranking->ready.count < count)
	{
		const FannResult *nearest = ranking->waiting.hits;

		if (ranking->waiting.count > 0 &&
			fann_distance_score(query, nearest->distance, nearest->isnull) <=
				frontier(ranking))
			append_hit(ranking, &ranking->ready, pop_waiting(ranking));
		else if (ranking->position < ranking->best.count &&
				 !is_past_trust(ranking))
			fetch_next_candidate(ranking);
		else if (fann_topk_is_complete(&ranking->best))
			break;
		else
			search(ranking);
	}
}

/*
 * Bounds that are not sure can let a row out ahead of a nearer one, so put the
 * ready rows in order.  They nearly are.
 */
static void
sort_ready(FannRanking *ranking)
{
	FannResult *hits = ranking->ready.hits;

	for (int64 i = 1; i < ranking->ready.count; i++)
	{
		FannResult hit = hits[i];
		int64	   position = i;

		for (; position > 0 && is_nearer(&hit, &hits[position - 1]); position--)
			hits[position] = hits[position - 1];
		hits[position] = hit;
	}
}

bool
fann_ranking_next(FannRanking *ranking, FannResult *hit)
{
	if (ranking->next_ready == ranking->ready.count)
	{
		settle(ranking, ranking->ask.exact ?
							1 :
							Max(ranking->bound - ranking->nemitted, 1));
		sort_ready(ranking);
		if (ranking->ready.count == 0)
			return false;
	}
	*hit = ranking->last_emitted = ranking->ready.hits[ranking->next_ready++];
	ranking->nemitted++;
	return true;
}

/* Has every match been fetched? */
bool
fann_ranking_is_exhausted(const FannRanking *ranking)
{
	return ranking->nsearches > 0 && ranking->position == ranking->best.count &&
		   (fann_topk_is_complete(&ranking->best) ||
			ranking->nfetched >= ranking->finder->source->matches);
}
