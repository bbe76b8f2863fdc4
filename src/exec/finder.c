/*
 * finder.c
 *	  Find candidates in an index: route each segment, and search it.
 *
 * Each search starts from the metapage and ends holding nothing, so a scan that
 * is left open stands in the way of no merge, and depends on no page.
 */
#include "postgres.h"

#include "pgstat.h"
#include "portability/instr_time.h"
#include "utils/memutils.h"

#include "am/options.h"
#include "engine/matches.h"
#include "engine/sieve_workload.h"
#include "exec/finder.h"
#include "router/rule.h"
#include "router/settings.h"
#include "store/store.h"

/* The planner's pass rate is a guess, so act on only so much of it. */
#define MAX_FIRST_WIDENING 5

void (*fann_scan_observer)(const FannSource *source);

typedef struct SegmentPlan
{
	FannSearch search;
	FannRoute  route;
} SegmentPlan;

typedef struct SearchPlan
{
	FannSource		 *source;
	FannStore		 *store;
	uint32			  k;
	double			  target;
	const FannEngine *engine; /* if the user or the rule says which */
	SegmentPlan		 *segments;
	int64			  matches;
	double			  seconds;
} SearchPlan;

typedef struct TailSearch
{
	SearchPlan *plan;
	FannFinder *finder;
	FannTopK   *best; /* NULL to only count */
	float		sigmas;
} TailSearch;

static uint32
choose_k(const FannFinder *finder, const FannSource *source, FannAsk ask)
{
	double k = ask.rows;

	if (finder->source == NULL && source->pass_rate < 1)
		k *= Min(1 + FANN_SPARE_MATCHES * (1 / source->pass_rate - 1),
				 MAX_FIRST_WIDENING);
	/* B knows nothing of a smaller k, and the first of ten are found best. */
	if (!ask.exact)
		k = Max(k, FANN_CALIBRATED_K);
	return (uint32) Min(k, fann_topk_max_k());
}

/* With no segment, there is only the tail to scan. */
static void
route_without_segments(FannSource *source)
{
	source->route = (FannRoute) {&fann_prefilter_engine, .recall = 1};
	if (source->candidates)
		*source->candidates = (FannCandidateRoutes) {1, {source->route}};
}

static void
match_timed(FannFinder *finder, FannSearch *search)
{
	instr_time start;
	instr_time end;

	INSTR_TIME_SET_CURRENT(start);
	fann_find_matches(search);
	INSTR_TIME_SET_CURRENT(end);
	INSTR_TIME_SUBTRACT(end, start);
	finder->stats.matching_seconds += INSTR_TIME_GET_DOUBLE(end);
}

static FannRoute
route_timed(FannFinder *finder, FannSegment *segment, FannRequest request)
{
	instr_time survey_time;
	instr_time start;
	instr_time end;
	FannRoute  route;

	INSTR_TIME_SET_ZERO(survey_time);
	request.survey_time = &survey_time;
	INSTR_TIME_SET_CURRENT(start);
	route = fann_route(segment, &request);
	INSTR_TIME_SET_CURRENT(end);
	INSTR_TIME_SUBTRACT(end, start);
	INSTR_TIME_SUBTRACT(end, survey_time);
	finder->stats.routing_seconds += INSTR_TIME_GET_DOUBLE(end);
	return route;
}

static void
plan_segment(FannFinder *finder, SearchPlan *plan, int position)
{
	FannSource	*source = plan->source;
	FannSegment *segment = plan->store->segments[position];
	SegmentPlan *result = &plan->segments[position];
	FannSearch	*search = &result->search;
	bool		 reported = finder->source == NULL && position == 0;
	FannRequest	 request = {.k = plan->k,
							.target = plan->target,
							.engine = plan->engine,
							.effort = fann_forced_effort,
							.lid = plan->store->meta->statistics.lid_mean};

	*search = (FannSearch) {
		.segment = segment,
		.query = finder->query,
		.filter = fann_filter_for_segment(source->filter, segment),
		.effort_is_forced = fann_forced_effort > 0,
		.held_out = FANN_NO_ROW,
		.work = &finder->stats.work};
	if (finder->explains)
		match_timed(finder, search);
	else
		fann_find_matches(search);
	if (segment->trailer.engines[FANN_SIEVE] != 0 && reported &&
		!finder->only_routes && plan->target < 1)
		fann_record_filter(source->index, search->filter,
						   search->matches.count);

	request.predicate = fann_filter_predicate(search->filter);
	request.matches = search->matches.count;
	if (finder->query && fann_router == FANN_ROUTER_LEARNED)
		request.search = search;
	result->route = finder->explains ? route_timed(finder, segment, request) :
									   fann_route(segment, &request);

	if (reported)
		source->route = result->route;
	if (reported && finder->explains)
		fann_list_candidates(segment, &request, &result->route,
							 source->candidates);
	plan->matches +=
		finder->explains ? fann_count_matches(search) : search->matches.count;
	plan->seconds += result->route.seconds;
}

static bool
has_built(const FannStore *store, const FannEngine *engine)
{
	return store->nsegments > 0 &&
		   store->segments[0]->trailer.engines[engine->id] != 0;
}

/* A rule that names an engine which the index lacks leaves the choice to B. */
static void
apply_rule(SearchPlan *plan)
{
	const FannStore		 *store = plan->store;
	const FannStatistics *statistics = &store->meta->statistics;
	const FannFilter	 *filter = plan->source->filter;
	const FannEngine	 *rule = fann_rule_engine(
		fann_filter_predicate(filter->plain ? filter->plain : filter),
		statistics->lid_mean, statistics->label_cardinality);

	plan->source->rule = rule;
	plan->source->has_rule_engine = has_built(store, rule);
	if (plan->source->has_rule_engine)
		plan->engine = rule;
}

/* Open the index, but plan none of its segments yet. */
static SearchPlan
begin_plan(FannFinder *finder, FannSource *source, FannAsk ask)
{
	SearchPlan plan = {.source = source,
					   .store = fann_store_open(source->index),
					   .k = choose_k(finder, source, ask),
					   .target = ask.exact ? 1 : ask.target,
					   .engine = fann_forced_engine()};

	if (plan.engine == NULL && fann_router == FANN_ROUTER_RULE)
		apply_rule(&plan);
	plan.segments = palloc_array(SegmentPlan, plan.store->nsegments);
	if (finder->source == NULL && plan.store->nsegments == 0)
		route_without_segments(source);
	return plan;
}

static SearchPlan
plan_search(FannFinder *finder, FannSource *source, FannAsk ask)
{
	SearchPlan plan = begin_plan(finder, source, ask);

	for (int i = 0; i < plan.store->nsegments; i++)
		plan_segment(finder, &plan, i);
	return plan;
}

/* Segments that are too small go without the engines that the index has. */
static bool
has_forced_engine(const SearchPlan *plan)
{
	const FannEngine *forced = fann_forced_engine();

	return forced == NULL || has_built(plan->store, forced) ||
		   (fann_index_engines(plan->source->index) & fann_engine_bit(forced));
}

/* An index that sees fewer of the conditions leaves more rows to the heap. */
static bool
is_better(const SearchPlan *plan, const SearchPlan *other)
{
	if (has_forced_engine(plan) != has_forced_engine(other))
		return has_forced_engine(plan);
	if (plan->source->pass_rate != other->source->pass_rate)
		return plan->source->pass_rate > other->source->pass_rate;
	if ((plan->engine == NULL) != (other->engine == NULL))
		return plan->engine != NULL;
	return plan->seconds < other->seconds;
}

/* The first search of a scan chooses the index, and the others keep to it. */
static SearchPlan
choose_plan(FannFinder *finder, FannAsk ask)
{
	SearchPlan best;

	if (finder->source)
		return plan_search(finder, finder->source, ask);

	best = plan_search(finder, &finder->sources[0], ask);
	for (int i = 1; i < finder->nsources; i++)
	{
		SearchPlan plan = plan_search(finder, &finder->sources[i], ask);

		if (is_better(&plan, &best))
			best = plan;
	}
	if (!has_forced_engine(&best))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("no index for this query has engine \"%s\"",
				   fann_forced_engine()->name),
			errhint(
				"Create an index with that engine, or reset \"fannroute.engine\"."));
	return best;
}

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
search_tail(FannFinder *finder, SearchPlan *plan, FannTopK *best)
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
search_segment(FannFinder *finder, const SearchPlan *plan, int position,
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
carry_out(FannFinder *finder, SearchPlan *plan, FannTopK *best, bool racing)
{
	int	 count = plan->store->nsegments;
	bool sound =
		!fann_store_overtaken(plan->store) && search_tail(finder, plan, best);

	for (int step = 0; sound && step < count; step++)
	{
		int position = racing ? count - 1 - step : step;

		if (racing)
			plan_segment(finder, plan, position);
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
	bool		  searching = !finder->only_routes;
	MemoryContext caller = MemoryContextSwitchTo(empty_scratch());
	SearchPlan	  plan;
	FannTopK	 *best;

	fann_cache_trim();
	plan = choose_plan(finder, ask);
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
		plan = begin_plan(finder, plan.source, ask);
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
