/*
 * router.c
 *	  Pick the engine and the effort for one search of one segment.
 *
 * This is the paper's Algorithm 2.  An engine's network predicts this query's
 * recall at an effort.  The routes that meet the target compete on the speed in
 * table B.  prefilter always qualifies, so routing cannot fail, whatever B and
 * the networks hold.  We ask a network only about routes that could still win.
 *
 * Without a network, or a query to show it, a route is judged by the lower
 * confidence bound of its recall in B.  So is one whose recall has been edited.
 *
 * Routing happens when the scan starts: a cached plan can be reused with a
 * parameter matching ten rows or ten million.
 */
#include "postgres.h"

#include "engine/cells.h"
#include "router/models.h"
#include "router/router.h"

/*
 * On data unlike its training, a network may expect this many times too few
 * misses.
 */
#define MISS_ALLOWANCE 2.0f

/* Networks cannot tell recalls above this apart, so there B's bound will do. */
#define AMPLE_RECALL 0.998f

/*
 * More effort is often nearly free.  We take it where it would cost less than
 * this share of the time to make up all the misses that the target allows.
 */
#define WORTH_OF_MISSES 0.15

/* About what a query takes besides its search. */
#define SECONDS_AROUND_SEARCH 25e-6

/* More of one engine's rows than this can only be made by edits. */
#define MAX_EFFORTS 32

/* Assumed of an engine at its thorough effort. */
#define THOROUGH_RECALL 0.995f

/* Assumed where B has no figure; only their ratio matters to routing. */
#define SECONDS_PER_CODE  50e-9
#define SECONDS_PER_SIGNS 4e-9
#define SECONDS_TO_START  3e-6

/* At this many, prefilter misses one true neighbour in millions. */
#define PREFILTER_SIGMAS 5

typedef struct Router
{
	FannSegment		  *segment;
	const FannRequest *request;
	FannMeasurements   group;
	FannTraits		   traits; /* its k is 0 until a network needs them */
	float			   inputs[FANN_NINPUTS];
} Router;

/*
 * How far to trust the 8-bit codes.  Calibration cannot see what they lose,
 * so keep that to a small part of what the target allows.
 */
float
fann_sigmas(const FannEngine *engine, double target)
{
	if (target >= 1)
		return FANN_HARD_BOUNDS;
	if (engine == &fann_prefilter_engine)
		return PREFILTER_SIGMAS;
	return 0.9f * sqrtf(-2 * logf((float) (1 - Max(target, 0.5))));
}

static bool
is_usable(const FannMeasurement *row, const FannEngine *engine)
{
	return row->engine == engine->id && row->qps > 0 && row->matches > 0 &&
		   (row->effort > 0 || engine == &fann_prefilter_engine);
}

static FannRoute
route_prefilter(const Router *router)
{
	uint32	  matches = router->request->matches;
	FannRoute route = {&fann_prefilter_engine, .recall = 1,
					   .seconds = matches * SECONDS_PER_CODE,
					   .verdict = FANN_SLOWER};

	for (int i = 0; i < router->group.count; i++)
	{
		const FannMeasurement *row = &router->group.rows[i];

		if (is_usable(row, route.engine))
			route.seconds = (double) matches / row->matches / row->qps;
	}
	return route;
}

/* An engine's time grows about as the root of the matches, and of k. */
static inline double
expected_seconds(const FannRequest *request, const FannMeasurement *row)
{
	return sqrtf((float) request->matches * (float) request->k /
				 FANN_CALIBRATED_K / row->matches) /
		   row->qps;
}

static void
describe_query(Router *router)
{
	const FannRequest *request = router->request;
	instr_time		   start;
	instr_time		   end;

	if (request->survey_time)
	{
		INSTR_TIME_SET_CURRENT(start);
		fann_survey_cells(request->search, request->k);
		INSTR_TIME_SET_CURRENT(end);
		INSTR_TIME_ACCUM_DIFF(*request->survey_time, end, start);
	}
	router->traits =
		fann_query_traits(request->search, request->k, request->lid);
	fann_set_query_inputs(&router->traits, router->inputs);
}

static float
predict(Router *router, const FannNetwork *network, const FannMeasurement *row)
{
	if (router->traits.k == 0)
		describe_query(router);
	fann_set_route_inputs(router->group, row, router->inputs);
	return fann_predict(network, router->inputs);
}

static inline bool
meets_in_table(const Router *router, const FannMeasurement *row)
{
	return row->recall - row->margin >= router->request->target;
}

/*
 * Nothing shows beforehand that a walk of a graph will lose its way, nor, under
 * inner product, how remote the matches are.  There, as in the paper, B must
 * agree.
 */
static inline bool
is_enough(const Router *router, const FannMeasurement *row, float predicted)
{
	bool expected =
		(1 - predicted) * MISS_ALLOWANCE <= 1 - router->request->target;

	if (meets_in_table(router, row))
		return expected || row->recall >= AMPLE_RECALL;
	return expected && fann_engines[row->engine]->probes_cells &&
		   router->segment->space.metric != FANN_INNER_PRODUCT;
}

/* What a row's time and misses come to; only ratios of this mean anything. */
static inline double
burden(const Router *router, const FannMeasurement *row, float predicted)
{
	return (SECONDS_AROUND_SEARCH + expected_seconds(router->request, row)) *
		   (1 +
			WORTH_OF_MISSES * (1 - predicted) / (1 - router->request->target));
}

/*
 * Take a row in place of the route so far, if it is the faster of two that meet
 * the target, or the better of two that do not.
 */
static void
consider(const Router *router, FannRoute *route, const FannMeasurement *row,
		 float recall, bool meets, bool predicted)
{
	double seconds = expected_seconds(router->request, row);

	if (route->verdict == FANN_SLOWER ? meets && seconds < route->seconds :
										meets || !(recall < route->recall))
	{
		route->recall = recall;
		route->predicted = predicted;
		route->seconds = seconds;
		route->verdict = meets ? FANN_SLOWER : FANN_LOW_RECALL;
		if (meets)
			route->effort = row->effort;
	}
}

/*
 * The rows are by ascending effort, and recall rises with that.  The greatest
 * often passes whatever the network says, so we ask only if it is taken.
 */
static void
consider_predicted(Router *router, FannRoute *route, const FannNetwork *network,
				   const FannMeasurement **rows, int count)
{
	int	  best = count - 1;
	float recall = is_enough(router, rows[best], 0) ?
					   NAN :
					   predict(router, network, rows[best]);
	bool  meets = is_enough(router, rows[best], recall);

	for (int low = 0; meets && low < best;)
	{
		int	  middle = (low + best) / 2;
		float predicted = predict(router, network, rows[middle]);

		if (is_enough(router, rows[middle], predicted))
		{
			best = middle;
			recall = predicted;
		}
		else
			low = middle + 1;
	}

	if (isnan(recall))
		recall = predict(router, network, rows[best]);

	for (int i = best + 1; i < count; i++)
	{
		double least = burden(router, rows[best], recall);
		float  predicted;

		if (burden(router, rows[i], 1) >= least)
			continue;
		predicted = predict(router, network, rows[i]);
		predicted = Max(predicted, recall);
		if (burden(router, rows[i], predicted) < least &&
			is_enough(router, rows[i], predicted))
		{
			best = i;
			recall = predicted;
		}
	}

	/* The paper's fallback: an engine that must run anyway goes by B. */
	if (router->request->engine != NULL)
		meets |= meets_in_table(router, rows[best]);
	consider(router, route, rows[best], recall, meets, true);
}

/* Is there anything that a network could tell us? */
static bool
is_predictable(const FannRequest *request)
{
	return request->search != NULL &&
		   request->search->query->kind == FANN_ROW_RANKED &&
		   request->target < 1 && request->effort == 0 &&
		   !fann_are_few(request->matches, request->k);
}

/*
 * The engine's fastest effort that meets the target.  Failing that, its
 * greatest effort, with the figures of the best that was measured.  Efforts
 * that take longer than to_beat may be left out.
 */
static FannRoute
route_measured(Router *router, const FannEngine *engine, double to_beat)
{
	const FannRequest *request = router->request;
	FannRoute		   route = {engine, engine->efforts[engine->nefforts - 1],
								.recall = NAN, .seconds = INFINITY,
								.verdict = FANN_NOT_MEASURED};
	const FannNetwork *network =
		is_predictable(request) ? fann_model(router->segment, engine) : NULL;
	const FannMeasurement *rows[MAX_EFFORTS];
	int					   count = 0;
	int					   worthwhile = 0;

	for (int i = 0; i < router->group.count; i++)
	{
		const FannMeasurement *row = &router->group.rows[i];

		if (!is_usable(row, engine))
			continue;
		if (network == NULL || row->standing != FANN_MEASURED ||
			count == MAX_EFFORTS)
			consider(router, &route, row, row->recall,
					 meets_in_table(router, row), false);
		else
		{
			rows[count++] = row;
			if (expected_seconds(request, row) <= to_beat)
				worthwhile = count;
		}
	}
	if (worthwhile > 0)
		consider_predicted(router, &route, network, rows, worthwhile);
	return route;
}

/* The engine competes as it would have, but then runs at the user's effort. */
static void
force_effort(FannRoute *route, int effort, FannMeasurements group)
{
	route->effort = effort;
	route->recall = NAN;
	for (int i = 0; i < group.count; i++)
	{
		if (is_usable(&group.rows[i], route->engine) &&
			group.rows[i].effort == effort)
			route->recall = group.rows[i].recall;
	}
}

/* For the small segments that inserters make. */
static FannRoute
route_uncalibrated(const FannEngine *engine, const FannRequest *request)
{
	return (FannRoute) {
		engine, engine->thorough_effort, .recall = THOROUGH_RECALL,
		.seconds = SECONDS_TO_START + request->matches * SECONDS_PER_SIGNS,
		.verdict =
			request->target <= THOROUGH_RECALL ? FANN_SLOWER : FANN_LOW_RECALL};
}

/* A route that qualifies has the verdict FANN_SLOWER, until it is chosen. */
static FannRoute
route_engine(Router *router, const FannEngine *engine, double to_beat)
{
	const FannRequest *request = router->request;
	FannRoute		   route;

	if (router->segment->ref.calibration.id == 0 && engine->thorough_effort > 0)
		route = route_uncalibrated(engine, request);
	else
		route = route_measured(router, engine, to_beat);
	if (request->effort > 0)
		force_effort(&route, request->effort, router->group);

	if (request->target >= 1)
		route.verdict = FANN_NOT_EXACT;
	else if (request->engine != NULL)
		route.verdict =
			request->engine == engine ? FANN_CHOSEN : FANN_NOT_FORCED;
	else if (fann_are_few(request->matches, request->k))
		route.verdict = FANN_FEW_MATCHES;
	return route;
}

static void
begin_routing(Router *router, FannSegment *segment, const FannRequest *request)
{
	router->segment = segment;
	router->request = request;
	router->group = fann_look_up(segment, request->predicate,
								 fann_band(segment, request->matches));
	router->traits.k = 0;
}

FannRoute
fann_route(FannSegment *segment, const FannRequest *request)
{
	Router	  router;
	FannRoute best;

	begin_routing(&router, segment, request);
	best = route_prefilter(&router);
	for (int id = FANN_PREFILTER + 1; id < fann_nengines; id++)
	{
		const FannEngine *engine = fann_engines[id];
		FannRoute		  route;

		if (segment->trailer.engines[id] == 0 ||
			(request->engine && request->engine != engine))
			continue;
		route = route_engine(&router, engine,
							 request->engine ? INFINITY : best.seconds);
		if (route.verdict == FANN_CHOSEN ||
			(route.verdict == FANN_SLOWER && route.seconds < best.seconds))
			best = route;
	}
	best.verdict = FANN_CHOSEN;
	best.sigmas = fann_sigmas(best.engine, request->target);
	return best;
}

/* For EXPLAIN: judge the engines that lost as fully as the one that won. */
void
fann_list_candidates(FannSegment *segment, const FannRequest *request,
					 const FannRoute *chosen, FannCandidateRoutes *candidates)
{
	FannEngineSet built = fann_built_engines(segment);
	Router		  router;

	begin_routing(&router, segment, request);
	candidates->count = 0;
	for (int id = 0; id < fann_nengines; id++)
	{
		const FannEngine *engine = fann_engines[id];
		FannRoute		  route;

		if (!(built & fann_engine_bit(engine)))
			continue;
		route = id == FANN_PREFILTER ? route_prefilter(&router) :
									   route_engine(&router, engine, INFINITY);
		if (id == FANN_PREFILTER && request->engine)
			route.verdict = FANN_NOT_FORCED;
		/* Routing went no further when a greater effort fell short. */
		if (route.verdict == FANN_SLOWER && route.seconds < chosen->seconds)
			route.verdict = FANN_LOW_RECALL;
		candidates->routes[candidates->count++] =
			engine == chosen->engine ? *chosen : route;
	}
	candidates->traits =
		router.traits.k > 0 ?
			router.traits :
			fann_plain_traits(segment, request->predicate, request->matches,
							  request->k, request->lid);
}
