/*
 * routing.c
 *	  Choose the index for a search, and a route for each of its segments.
 */
#include "postgres.h"

#include "portability/instr_time.h"

#include "am/options.h"
#include "engine/matches.h"
#include "engine/sieve_workload.h"
#include "exec/routing.h"
#include "router/rule.h"
#include "router/settings.h"

/* The planner's pass rate is a guess, so act on only so much of it. */
#define MAX_FIRST_WIDENING 5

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

void
fann_plan_segment(FannFinder *finder, FannSearchPlan *plan, int position)
{
	FannSource		*source = plan->source;
	FannSegment		*segment = plan->store->segments[position];
	FannSegmentPlan *result = &plan->segments[position];
	FannSearch		*search = &result->search;
	bool			 reported = finder->source == NULL && position == 0;
	FannRequest		 request = {.k = plan->k,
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
apply_rule(FannSearchPlan *plan)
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
FannSearchPlan
fann_begin_plan(FannFinder *finder, FannSource *source, FannAsk ask)
{
	FannSearchPlan plan = {.source = source,
						   .store = fann_store_open(source->index),
						   .k = choose_k(finder, source, ask),
						   .target = ask.exact ? 1 : ask.target,
						   .engine = fann_forced_engine()};

	if (plan.engine == NULL && fann_router == FANN_ROUTER_RULE)
		apply_rule(&plan);
	plan.segments = palloc_array(FannSegmentPlan, plan.store->nsegments);
	if (finder->source == NULL && plan.store->nsegments == 0)
		route_without_segments(source);
	return plan;
}

static FannSearchPlan
plan_search(FannFinder *finder, FannSource *source, FannAsk ask)
{
	FannSearchPlan plan = fann_begin_plan(finder, source, ask);

	for (int i = 0; i < plan.store->nsegments; i++)
		fann_plan_segment(finder, &plan, i);
	return plan;
}

/* Segments that are too small go without the engines that the index has. */
static bool
has_forced_engine(const FannSearchPlan *plan)
{
	const FannEngine *forced = fann_forced_engine();

	return forced == NULL || has_built(plan->store, forced) ||
		   (fann_index_engines(plan->source->index) & fann_engine_bit(forced));
}

/* An index that sees fewer of the conditions leaves more rows to the heap. */
static bool
is_better(const FannSearchPlan *plan, const FannSearchPlan *other)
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
FannSearchPlan
fann_choose_plan(FannFinder *finder, FannAsk ask)
{
	FannSearchPlan best;

	if (finder->source)
		return plan_search(finder, finder->source, ask);

	best = plan_search(finder, &finder->sources[0], ask);
	for (int i = 1; i < finder->nsources; i++)
	{
		FannSearchPlan plan = plan_search(finder, &finder->sources[i], ask);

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
