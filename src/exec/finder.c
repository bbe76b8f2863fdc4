/*
 * finder.c
 *	  Find candidates in an index: search its tail, and each segment as routed.
 *
 * Each search starts from the metapage and ends holding nothing, so a scan that
 * is left open stands in the way of no merge, and depends on no page.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/memutils.h"

#include "exec/routing.h"

void (*fann_scan_observer)(const FannSource *source);

typedef struct TailSearch
{
	FannSearchPlan *plan;
	FannFinder	   *finder;
	FannTopK	   *best; /* NULL to only count */
	float			sigmas;
} TailSearch;

static bool
visit_tail_entry(const FannEntry *entry, void *arg)
{
	TailSearch	  *tail = arg;
	const FannRow *row = fann_entry_row(entry);

	if (!fann_filter_passes(tail->plan->source->filter, entry))
		return false;
	tail->plan->matches++;
	if (tail->best)
	{
		tail->finder->stats.work.codes++;
		fann_topk_offer(tail->best, row,
						fann_bound_row(tail->finder->query, row, tail->sigmas));
	}
	return false;
}

/* Returns false if it was overtaken. */
static bool
search_tail(FannFinder *finder, FannSearchPlan *plan, FannTopK *best)
{
	TailSearch		tail = {plan, finder, best,
							fann_sigmas(&fann_prefilter_engine, plan->target)};
	FannTailVisitor visitor = {.entry = visit_tail_entry, .arg = &tail};
	FannTailWalk walk = fann_tail_walk(plan->source->index, plan->store->meta,
									   FANN_TAIL_SEARCH, visitor);

	fann_tail_run(&walk);
	return !walk.overtaken;
}

static void
search_segment(FannFinder *finder, const FannSearchPlan *plan, int position,
			   FannTopK *best)
{
	const FannRoute *route = &plan->segments[position].route;
	FannSearch		*search = &plan->segments[position].search;

	search->effort = route->effort;
	search->sigmas = route->sigmas;
	search->best = best;
	if (!fann_search_segment(route->engine, search) ||
		(position == 0 && route->engine == &fann_prefilter_engine &&
		 plan->source->route.engine != route->engine))
		finder->stats.fell_back = true;
}

/*
 * Returns false if a merge overtook us.  The largest segment goes first, since
 * its rows draw the limit in most.  But a segment lasts the longer the larger
 * it is, so to outrun inserters we start with the smallest, and plan as we go.
 */
static bool
carry_out(FannFinder *finder, FannSearchPlan *plan, FannTopK *best, bool racing)
{
	int	 count = plan->store->nsegments;
	bool sound =
		!fann_store_overtaken(plan->store) && search_tail(finder, plan, best);

	for (int step = 0; sound && step < count; step++)
	{
		int position = racing ? count - 1 - step : step;

		if (racing)
			fann_plan_segment(finder, plan, position);
		if (best)
			search_segment(finder, plan, position, best);
		sound = !plan->store->segments[position]->file->overtaken;
	}
	return sound;
}

/* Memory that outlives the query, so as not to ask malloc for it each time. */
static MemoryContext
empty_scratch(void)
{
	static MemoryContext scratch;

	if (scratch == NULL)
		scratch = AllocSetContextCreate(TopMemoryContext, "fannroute search",
										FANN_SEARCH_CONTEXT_SIZES);
	MemoryContextReset(scratch);
	return scratch;
}

/* Starting again is safe, since the snapshot is the same. */
static FannTopK *
run(FannFinder *finder, FannAsk ask)
{
	bool		   searching = !finder->only_routes;
	MemoryContext  caller = MemoryContextSwitchTo(empty_scratch());
	FannSearchPlan plan;
	FannTopK	  *best;

	fann_cache_trim();
	plan = fann_choose_plan(finder, ask);
	for (int restarts = 0;; restarts++)
	{
		best = searching ? fann_topk_begin(plan.k, ask.start) : NULL;
		if (searching)
			fann_topk_confine(best, finder->query->radius);
		if (carry_out(finder, &plan, best, restarts > 0))
			break;
		if (restarts == FANN_MAX_RESTARTS)
			fann_overtaken(plan.source->index);
		empty_scratch();
		plan = fann_begin_plan(finder, plan.source, ask);
	}
	if (finder->source == NULL)
		plan.source->matches = plan.matches;
	finder->source = plan.source;
	MemoryContextSwitchTo(caller);
	return best;
}

/* The candidates come in no order, in the current memory context. */
FannTopK
fann_find(FannFinder *finder, FannAsk ask)
{
	bool	 is_first = finder->source == NULL;
	FannTopK best = *run(finder, ask);
	size_t	 size;

	fann_topk_end(&best);
	size = best.count * sizeof(FannCandidate);
	best.candidates = memcpy(palloc(size), best.candidates, size);
	best.uppers.values = NULL;
	empty_scratch();

	finder->stats.searches++;
	if (is_first)
		pgstat_count_index_scan(finder->source->index);
	if (is_first && fann_scan_observer)
		fann_scan_observer(finder->source);
	return best;
}

/* For EXPLAIN.  If the finder has no query, B alone decides. */
void
fann_route_only(FannFinder *finder, FannAsk ask)
{
	finder->only_routes = true;
	run(finder, ask);
}
