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
 * look for ties, does not get such late rows; a relaxed plan does.
 *
 * When so few rows pass that going on would cost more than reading the table,
 * we read the table.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "exec/heap.h"
#include "exec/ranking.h"
#include "exec/sequential.h"

/* A later, exact search with so many candidates has them fetched by TID. */
#define MIN_BULK_FETCH 2048

/* How many candidates ahead to take each step of prefetching. */
#define ITEMS_AHEAD	 24
#define PAGES_AHEAD	 16
#define TUPLES_AHEAD 4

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
	FannRecheck	 *recheck;
	Relation	  heap;
	FannFlow	  flow;
	int64		  bound;

	/* The last search, and how far we have fetched its candidates. */
	FannAsk	 ask;
	FannTopK best;
	uint32	 position;
	int		 nsearches;

	/* Fetched for earlier, approximate searches; once sequential, emitted. */
	seen_hash *seen;

	int64	 nfetched;
	int64	 npassed;
	int64	 nemitted;
	HitArray waiting; /* a heap, nearest first */

	/* The rows emitted, and from next_ready on, the next ones in order. */
	HitArray   ready;
	int64	   next_ready;
	FannResult last_emitted;
	bool	   last_was_tie;

	FannSequential *sequential; /* if set, the source of all further rows */
};

static inline bool
is_nearer(const FannResult *a, const FannResult *b)
{
	return a->place < b->place;
}

#define HT_PREFIX		nearest
#define HT_ELEMENT_TYPE FannResult
#define HT_BEFORE(a, b) is_nearer(&(a), &(b))
#include "engine/heap_template.h"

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
	append_hit(ranking, &ranking->waiting, hit);
	nearest_sift_up(ranking->waiting.hits, ranking->waiting.count - 1, hit);
}

static FannResult
pop_waiting(FannRanking *ranking)
{
	FannResult *hits = ranking->waiting.hits;
	int64		count = --ranking->waiting.count;
	FannResult	nearest = hits[0];

	nearest_sift_down(hits, count, 0, hits[count]);
	return nearest;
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
fann_ranking_begin(FannFinder *finder, FannRecheck *recheck, FannDemand demand)
{
	FannRanking *ranking = palloc0_object(FannRanking);

	ranking->context = CurrentMemoryContext;
	ranking->finder = finder;
	ranking->recheck = recheck;
	ranking->heap = recheck->node->ss_currentRelation;
	ranking->flow = recheck->spec->flow;
	ranking->bound = demand.bound;
	ranking->ask = fann_first_ask(demand);
	ranking->ask.rows += spare_rows(ranking->heap, ranking->ask.rows);
	if (demand.bound == FANN_NO_BOUND && finder->query->radius < INFINITY)
		ranking->ask.rows = fann_topk_max_k();
	return ranking;
}

void
fann_ranking_end(FannRanking *ranking)
{
	if (ranking->sequential)
		fann_sequential_end(ranking->sequential);
}

/* Did the last search find fewer rows within the radius than it asked for? */
static bool
reached_radius(const FannRanking *ranking)
{
	return ranking->best.horizon.lower >= ranking->finder->query->radius;
}

/*
 * Has the last search left no row out?  An engine may skip rows as soon as the
 * limit is finite, as a radius makes it.
 */
static bool
is_complete(const FannRanking *ranking)
{
	return fann_topk_is_complete(&ranking->best) ||
		   (ranking->ask.exact && reached_radius(ranking));
}

static void
mark_seen(FannRanking *ranking, const ItemPointerData *tid)
{
	bool found;

	if (ranking->seen == NULL)
		ranking->seen =
			seen_create(ranking->context, ranking->best.count, NULL);
	seen_insert(ranking->seen, fann_tid_key(tid), &found);
}

static bool
was_seen(const FannRanking *ranking, const ItemPointerData *tid)
{
	return ranking->seen && seen_lookup(ranking->seen, fann_tid_key(tid));
}

static bool
is_too_late(const FannRanking *ranking, const FannResult *hit)
{
	return ranking->nemitted > 0 && ranking->flow != FANN_FLOW_RELAXED &&
		   is_nearer(hit, &ranking->last_emitted);
}

/* Take a step for the candidates that have just come within this distance. */
static inline void
prefetch_ahead(const FannRanking *ranking, uint32 distance,
			   FannPrefetchStep step)
{
	uint32 last = ranking->position + distance;

	for (uint32 i = ranking->position == 0 ? 0 : last;
		 i <= last && i < ranking->best.count; i++)
		fann_prefetch_heap(ranking->heap, &ranking->best.candidates[i].tid,
						   step);
}

static void
fetch_next_candidate(FannRanking *ranking)
{
	const FannCandidate *next = &ranking->best.candidates[ranking->position];
	FannResult			 hit = {.tid = next->tid};

	CHECK_FOR_INTERRUPTS();
	prefetch_ahead(ranking, ITEMS_AHEAD, FANN_PREFETCH_ITEM);
	prefetch_ahead(ranking, PAGES_AHEAD, FANN_PREFETCH_PAGE);
	prefetch_ahead(ranking, TUPLES_AHEAD,
				   ranking->nfetched > 4 * (ranking->npassed + 1) ?
					   FANN_PREFETCH_HEAD :
					   FANN_PREFETCH_TUPLE);
	ranking->position++;
	if (was_seen(ranking, &hit.tid))
		return;
	ranking->nfetched++;
	if (!fann_recheck_candidate(ranking->recheck,
								ranking->finder->source->index, &hit))
		return;
	ranking->npassed++;
	if (!is_too_late(ranking, &hit))
		push_waiting(ranking, hit);
}

static void
read_table(FannRanking *ranking)
{
	MemoryContext caller = MemoryContextSwitchTo(ranking->context);
	bool		  ends_at_bound = ranking->flow != FANN_FLOW_RELAXED &&
								  !ranking->recheck->spec->reads_past_limit;

	ranking->finder->stats.fell_back |=
		ranking->finder->source->route.engine != &fann_prefilter_engine;
	ranking->seen = NULL;
	for (int64 i = 0; i < ranking->next_ready; i++)
		mark_seen(ranking, &ranking->ready.hits[i].tid);
	ranking->sequential = fann_sequential_begin(
		ranking->recheck, ends_at_bound ? ranking->bound : FANN_NO_BOUND);
	MemoryContextSwitchTo(caller);
}

static bool
next_sequential(FannRanking *ranking, FannResult *hit)
{
	while (fann_sequential_next(ranking->sequential, hit))
	{
		if (!is_too_late(ranking, hit) && !was_seen(ranking, &hit->tid))
			return true;
	}
	return false;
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

/* Ask for more.  Returns false if it is better to read the table. */
static bool
widen(FannRanking *ranking)
{
	const FannScanSpec *spec = ranking->recheck->spec;
	FannProgress		progress = {.finder = ranking->finder,
									.bound = ranking->bound,
									.kept_share = (double) spec->kept_share /
												  FANN_PASS_RATE_SCALE,
									.k = ranking->best.uppers.k,
									.reached_radius = reached_radius(ranking),
									.nfetched = ranking->nfetched,
									.npassed = ranking->npassed,
									.nemitted = ranking->nemitted};

	if (ranking->ask.exact)
		ranking->ask.start = &ranking->best.horizon;
	else
	{
		for (uint32 i = 0; i < ranking->position; i++)
			mark_seen(ranking, &ranking->best.candidates[i].tid);
	}
	fann_widen(&ranking->ask, &progress);

	/* To skip the rows emitted, we must still know them all. */
	return !spec->may_read_table || ranking->next_ready < ranking->nemitted ||
		   !fann_table_is_quicker(ranking->heap, &ranking->ask, &progress);
}

static void
search(FannRanking *ranking)
{
	/* The search may find rows that belong before those that seemed ready. */
	while (ranking->ready.count > ranking->next_ready)
		push_waiting(ranking, ranking->ready.hits[--ranking->ready.count]);
	if (ranking->nsearches++ > 0 && !widen(ranking))
	{
		read_table(ranking);
		return;
	}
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
 * in its recall, unless the rows that are kept all come from there.
 */
static bool
is_past_trust(const FannRanking *ranking)
{
	/* A join that asks for more has kept fewer rows than the bound. */
	int64 nkept = ranking->flow == FANN_FLOW_RELAXED ?
					  Min(ranking->npassed, ranking->bound) :
					  ranking->npassed;

	return !ranking->ask.exact && !is_complete(ranking) &&
		   ranking->nfetched > 2 * nkept + FANN_CALIBRATED_K &&
		   ranking->position >= ranking->best.uppers.k / 2;
}

/* Make so many rows ready, or all that are left. */
static void
settle(FannRanking *ranking, int64 count)
{
	const FannQuery *query = ranking->finder->query;

	if (ranking->ready.count > fann_topk_max_k())
		ranking->ready.count = ranking->next_ready = 0;
	if (ranking->nsearches == 0)
		search(ranking);
	while (ranking->ready.count - ranking->next_ready < count &&
		   ranking->sequential == NULL)
	{
		const FannResult *nearest = ranking->waiting.hits;

		if (ranking->waiting.count > 0 &&
			fann_distance_score(query, nearest->distance, nearest->isnull) <=
				frontier(ranking))
			append_hit(ranking, &ranking->ready, pop_waiting(ranking));
		else if (ranking->position < ranking->best.count &&
				 !is_past_trust(ranking))
			fetch_next_candidate(ranking);
		else if (is_complete(ranking))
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
	FannResult *hits = ranking->ready.hits + ranking->next_ready;

	for (int64 i = 1; i < ranking->ready.count - ranking->next_ready; i++)
	{
		FannResult hit = hits[i];
		int64	   position = i;

		for (; position > 0 && is_nearer(&hit, &hits[position - 1]); position--)
			hits[position] = hits[position - 1];
		hits[position] = hit;
	}
}

static bool
next_hit(FannRanking *ranking, FannResult *hit)
{
	if (ranking->next_ready == ranking->ready.count &&
		ranking->sequential == NULL)
	{
		settle(ranking, ranking->ask.exact ?
							1 :
							Max(ranking->bound - ranking->nemitted, 1));
		sort_ready(ranking);
	}
	if (ranking->sequential)
		return next_sequential(ranking, hit);
	if (ranking->next_ready == ranking->ready.count)
		return false;
	*hit = ranking->ready.hits[ranking->next_ready++];
	return true;
}

bool
fann_ranking_next(FannRanking *ranking, FannResult *hit)
{
	if (ranking->flow == FANN_FLOW_TRUNCATED &&
		ranking->bound != FANN_NO_BOUND &&
		ranking->nemitted >= ranking->bound &&
		!(ranking->recheck->spec->reads_past_limit && ranking->last_was_tie))
		return false;
	if (!next_hit(ranking, hit))
		return false;
	ranking->last_was_tie = hit->place == ranking->last_emitted.place;
	ranking->last_emitted = *hit;
	ranking->nemitted++;
	return true;
}

/* Has every match been fetched, or every one within the radius? */
bool
fann_ranking_is_exhausted(const FannRanking *ranking)
{
	return ranking->sequential != NULL ||
		   (ranking->nsearches > 0 &&
			ranking->position == ranking->best.count &&
			(is_complete(ranking) ||
			 ranking->nfetched >= ranking->finder->source->matches));
}
