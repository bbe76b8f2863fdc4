/*
 * router.c
 *	  Pick the engine and the effort for one search of one segment.
 *
 * We choose the fastest whose recall in table B meets the target, judged by its
 * lower confidence bound.  prefilter always qualifies, so routing cannot fail,
 * whatever B holds.
 *
 * Routing happens when the scan starts: a cached plan can be reused with a
 * parameter matching ten rows or ten million.
 */
#include "postgres.h"

#include "router/router.h"

/* With no more matches than this per row wanted, there is little to skip. */
#define MIN_MATCHES_PER_ROW 4

/* Assumed of an engine at its thorough effort. */
#define THOROUGH_RECALL 0.995f

/* Assumed where B has no figure; only their ratio matters to routing. */
#define SECONDS_PER_CODE  50e-9
#define SECONDS_PER_SIGNS 4e-9
#define SECONDS_TO_START  3e-6

/* At this many, prefilter misses one true neighbour in millions. */
#define PREFILTER_SIGMAS 5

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
route_prefilter(const FannRequest *request, FannMeasurements group)
{
	FannRoute route = {&fann_prefilter_engine, .recall = 1,
					   .verdict = FANN_SLOWER};

	route.seconds = request->matches * SECONDS_PER_CODE;
	for (int i = 0; i < group.count; i++)
	{
		const FannMeasurement *row = &group.rows[i];

		if (is_usable(row, route.engine))
			route.seconds = (double) request->matches / row->matches / row->qps;
	}
	return route;
}

/*
 * The engine's fastest effort that meets the target.  Failing that, its
 * greatest effort, with the figures of the best that was measured.
 */
static FannRoute
route_measured(const FannEngine *engine, const FannRequest *request,
			   FannMeasurements group)
{
	FannRoute route = {engine, engine->efforts[engine->nefforts - 1],
					   .recall = NAN, .seconds = INFINITY,
					   .verdict = FANN_NOT_MEASURED};
	/* An engine's time grows about as the root of the matches, and of k. */
	float	  scale = sqrtf((float) request->matches * (float) request->k /
							FANN_CALIBRATED_K);

	for (int i = 0; i < group.count; i++)
	{
		const FannMeasurement *row = &group.rows[i];
		bool   meets = row->recall - row->margin >= request->target;
		double seconds;

		if (!is_usable(row, engine))
			continue;
		seconds = scale / sqrtf(row->matches) / row->qps;
		if (route.verdict == FANN_SLOWER ?
				meets && seconds < route.seconds :
				meets || !(row->recall < route.recall))
		{
			route.recall = row->recall;
			route.seconds = seconds;
			route.verdict = meets ? FANN_SLOWER : FANN_LOW_RECALL;
			if (meets)
				route.effort = row->effort;
		}
	}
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
route_engine(const FannEngine *engine, const FannSegment *segment,
			 const FannRequest *request, FannMeasurements group)
{
	FannRoute route;

	if (engine == &fann_prefilter_engine)
		return route_prefilter(request, group);

	if (segment->ref.calibration.id == 0 && engine->thorough_effort > 0)
		route = route_uncalibrated(engine, request);
	else
		route = route_measured(engine, request, group);
	if (request->effort > 0)
		force_effort(&route, request->effort, group);

	if (request->target >= 1)
		route.verdict = FANN_NOT_EXACT;
	else if (request->engine != NULL)
		route.verdict =
			request->engine == engine ? FANN_CHOSEN : FANN_NOT_FORCED;
	else if (request->matches <= (uint64) request->k * MIN_MATCHES_PER_ROW)
		route.verdict = FANN_FEW_MATCHES;
	return route;
}

/* Fills candidates too, with each one's verdict. */
FannRoute
fann_route(FannSegment *segment, const FannRequest *request,
		   FannCandidateRoutes *candidates)
{
	FannMeasurements group = fann_look_up(segment, request->predicate,
										  fann_band(segment, request->matches));
	FannEngineSet	 built = fann_built_engines(segment);
	FannRoute		*best = &candidates->routes[0];

	candidates->count = 0;
	for (int id = 0; id < fann_nengines; id++)
	{
		FannRoute *route = &candidates->routes[candidates->count];

		if (!(built & fann_engine_bit(fann_engines[id])))
			continue;
		*route = route_engine(fann_engines[id], segment, request, group);
		candidates->count++;
		if (route->verdict == FANN_CHOSEN)
		{
			best->verdict = FANN_NOT_FORCED;
			best = route;
		}
		else if (route->verdict == FANN_SLOWER &&
				 route->seconds < best->seconds)
			best = route;
	}
	best->verdict = FANN_CHOSEN;
	best->sigmas = fann_sigmas(best->engine, request->target);
	return *best;
}
