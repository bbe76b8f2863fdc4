/*
 * calibrate.c
 *	  Measure a segment's part of table B.
 *
 * For each predicate and band that the sampled filters reach, each engine runs
 * the same trials at rising efforts.  Users may send any kind of trial, so B
 * gets the recall of the worst kind.  A trial that one effort gets wholly right
 * is taken as solved at the greater ones, which would cost most to run.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "router/calibrate.h"
#include "router/median.h"
#include "router/sample.h"
#include "router/trial.h"

#define K		   FANN_CALIBRATED_K
#define MAX_TRIALS (80 * FANN_NTRIAL_KINDS)

/* Every route runs these, and is timed on them. */
#define TIMED_TRIALS (12 * FANN_NTRIAL_KINDS)

/* A route that is unlikely ever to be chosen gets no more than these. */
#define FIRST_TRIALS	(24 * FANN_NTRIAL_KINDS)
#define UNLIKELY_RECALL 0.75

/* For timing prefilter, and where the matches are too few to need more. */
#define FEW_TRIALS	(8 * FANN_NTRIAL_KINDS)
#define FEW_MATCHES (3 * K)

/* With more matches than this, prefilter is timed on one trial of each kind. */
#define MANY_MATCHES 50000

/* One-sided, for 95% confidence. */
#define CONFIDENCE_SIGMAS 1.645

/* Users' queries, and the hard end of a band, may miss this much more. */
#define MISS_ALLOWANCE 0.25

/*
 * A route is outclassed by another engine's that has the recall for this many
 * times less work.  Going by time would make B's recalls vary from run to run.
 */
#define OUTCLASSING_RATIO 2
#define SIGNS_PER_CODE	  16

/* An engine gets no more effort at this recall, if it is to be believed. */
#define AMPLE_RECALL  0.9985
#define AMPLE_CEILING 0.995

/* Nor at this, if it is outclassed. */
#define USEFUL_RECALL 0.975

/* If the next effort has under one in this many of the misses, suspect luck. */
#define MAX_FALL_OF_MISSES 3

/* One trial's time counts for at most this many times the median. */
#define MAX_TIME_PER_MEDIAN 8

typedef struct Route
{
	FannMeasurement row;
	double			work; /* per query, in 8-bit codes */
} Route;

typedef struct Calibrator
{
	FannSegment	  *segment;
	pg_prng_state  random;
	MemoryContext  group_context;
	MemoryContext  trial_context;
	StringInfoData measurements;

	/* The group under way.  Trial i is of kind i % FANN_NTRIAL_KINDS. */
	FannMeasurement key;
	List		   *routes; /* those measured so far */
	uint32			most_matches;
	int				ntrials;
	FannTrial		trials[MAX_TRIALS];
	FannSmallest	truths[MAX_TRIALS];
	bool			solved[MAX_TRIALS]; /* by this engine, at a lesser effort */
} Calibrator;

/* One route's trials so far. */
typedef struct Tally
{
	int	   count;
	double recalls[MAX_TRIALS];

	/* Far queries must be right, but are too rare to choose an engine by. */
	int	   ntimed;
	double seconds[TIMED_TRIALS];
	int64  matches;
	int	   fell_back;
	int64  work;
} Tally;

/* The outcome's scores are valid until the next. */
static FannOutcome
run_trial(Calibrator *calibrator, int number, const FannEngine *engine,
		  int effort)
{
	MemoryContext caller = MemoryContextSwitchTo(calibrator->trial_context);
	FannOutcome	  outcome;

	MemoryContextReset(calibrator->trial_context);
	outcome = fann_run_trial(calibrator->segment, &calibrator->trials[number],
							 engine, effort);
	MemoryContextSwitchTo(caller);
	return outcome;
}

static void
make_trials(Calibrator *calibrator, List *filters)
{
	MemoryContext caller = MemoryContextSwitchTo(calibrator->group_context);

	MemoryContextReset(calibrator->group_context);
	for (int i = 0; i < calibrator->ntrials; i++)
	{
		calibrator->trials[i] = fann_make_trial(
			calibrator->segment,
			list_nth(filters, i / FANN_NTRIAL_KINDS % list_length(filters)),
			i % FANN_NTRIAL_KINDS, &calibrator->random);
	}
	MemoryContextSwitchTo(calibrator->trial_context);
	for (int i = 0; i < calibrator->ntrials; i++)
	{
		MemoryContextReset(calibrator->trial_context);
		calibrator->truths[i] =
			fann_trial_truth(calibrator->segment, &calibrator->trials[i]);
	}
	MemoryContextSwitchTo(caller);
}

/* The mean, with the times when we had to fill a cache cut short. */
static double
typical_seconds(double *seconds, int count)
{
	double longest = MAX_TIME_PER_MEDIAN * fann_median(seconds, count);
	double total = 0;

	for (int i = 0; i < count; i++)
		total += Min(seconds[i], longest);
	return Max(total / count, 1e-9);
}

static void
summarize_recall(FannMeasurement *row, const double *recalls)
{
	int	   count = row->queries / FANN_NTRIAL_KINDS;
	double bound = 1;

	for (int kind = 0; kind < FANN_NTRIAL_KINDS; kind++)
	{
		double sum = 0;
		double squares = 0;
		double mean;
		double error;

		for (int i = kind; i < row->queries; i += FANN_NTRIAL_KINDS)
			sum += recalls[i];
		mean = sum / count;
		for (int i = kind; i < row->queries; i += FANN_NTRIAL_KINDS)
			squares += (recalls[i] - mean) * (recalls[i] - mean);
		/* Allow for three misses that the trials happened not to show. */
		error = sqrt(squares + 3.0 / (K * K)) / count;
		row->recalls[kind] = (float) mean;
		row->recall = Min(row->recall, (float) mean);
		bound = Min(bound, mean - CONFIDENCE_SIGMAS * error -
							   MISS_ALLOWANCE * (1 - mean));
	}
	row->margin = row->recall - (float) bound;
}

/* One route runs its trials before the next, to find caches as users do. */
static void
run_trials(Calibrator *calibrator, Route *route, Tally *tally, int count)
{
	FannMeasurement *row = &route->row;

	for (; tally->count < count; tally->count++)
	{
		int			number = tally->count;
		FannOutcome outcome;

		tally->recalls[number] = 1;
		if (number >= TIMED_TRIALS && calibrator->solved[number])
			continue;
		outcome = run_trial(calibrator, number, fann_engines[row->engine],
							row->effort);

		tally->recalls[number] =
			fann_trial_recall(&outcome, &calibrator->truths[number]);
		calibrator->solved[number] =
			tally->recalls[number] == 1 && !outcome.fell_back;
		if (number >= TIMED_TRIALS ||
			number % FANN_NTRIAL_KINDS == FANN_TRIAL_FAR)
			continue;
		tally->seconds[tally->ntimed++] = outcome.seconds;
		tally->matches += outcome.matches;
		tally->fell_back += outcome.fell_back;
		tally->work += outcome.work.codes + outcome.work.signs / SIGNS_PER_CODE;
	}
	route->work = (double) tally->work / tally->ntimed;
	row->queries = count;
	row->matches = (float) tally->matches / (float) tally->ntimed;
	row->fell_back = (float) tally->fell_back / (float) tally->ntimed;
	row->qps = (float) (1 / typical_seconds(tally->seconds, tally->ntimed));
	row->recall = 1;
	if (row->engine != FANN_PREFILTER)
		summarize_recall(row, tally->recalls);
	fann_pause();
}

static bool
is_outclassed(const Calibrator *calibrator, const Route *route)
{
	foreach_ptr(Route, rival, calibrator->routes)
	{
		if (rival->row.engine != route->row.engine &&
			rival->work * OUTCLASSING_RATIO < route->work &&
			rival->row.recall >= Min(route->row.recall, USEFUL_RECALL))
			return true;
	}
	return false;
}

/* We believe in no more recall than the ceiling. */
static const Route *
measure(Calibrator *calibrator, const FannEngine *engine, int effort,
		float ceiling)
{
	Route			*route = palloc_object(Route);
	FannMeasurement *row = &route->row;
	Tally			 tally = {0};

	*row = calibrator->key;
	row->engine = engine->id;
	row->effort = effort;
	if (engine == &fann_prefilter_engine)
		run_trials(calibrator, route, &tally,
				   calibrator->most_matches > MANY_MATCHES ? FANN_NTRIAL_KINDS :
															 FEW_TRIALS);
	else
	{
		run_trials(calibrator, route, &tally,
				   Min(FIRST_TRIALS, calibrator->ntrials));
		if (row->recall >= UNLIKELY_RECALL && !is_outclassed(calibrator, route))
			run_trials(calibrator, route, &tally, calibrator->ntrials);
	}
	row->margin = Max(row->margin, row->recall - ceiling);
	appendBinaryStringInfoNT(&calibrator->measurements, row, sizeof(*row));
	calibrator->routes = lappend(calibrator->routes, route);
	return route;
}

static void
measure_efforts(Calibrator *calibrator, const FannEngine *engine)
{
	float ceiling = 1;

	memset(calibrator->solved, 0, sizeof(calibrator->solved));
	for (int i = 0; i < engine->nefforts; i++)
	{
		const Route *route =
			measure(calibrator, engine, engine->efforts[i], ceiling);
		float recall = route->row.recall;

		if ((recall >= AMPLE_RECALL && ceiling >= AMPLE_CEILING) ||
			(recall - route->row.margin >= USEFUL_RECALL &&
			 is_outclassed(calibrator, route)))
			break;
		ceiling = 1 - (1 - recall) / MAX_FALL_OF_MISSES;
	}
}

static void
calibrate_group(Calibrator *calibrator, int predicate, int band, List *filters)
{
	const FannSegmentTrailer *trailer = &calibrator->segment->trailer;

	calibrator->key = (FannMeasurement) {predicate, band};
	calibrator->routes = NIL;
	calibrator->most_matches = trailer->nrows >> 2 * band;
	calibrator->ntrials =
		calibrator->most_matches > FEW_MATCHES ? MAX_TRIALS : FEW_TRIALS;
	make_trials(calibrator, filters);

	measure(calibrator, &fann_prefilter_engine, 0, 1);
	for (int id = 0;
		 calibrator->most_matches > FEW_MATCHES && id < fann_nengines; id++)
	{
		if (trailer->engines[id] != 0)
			measure_efforts(calibrator, fann_engines[id]);
	}
}

/* Returns a draft.  The caller must have the maintenance lock. */
FannFileRef
fann_calibrate(FannSegment *segment)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute calibration", ALLOCSET_DEFAULT_SIZES);
	MemoryContext	  caller = MemoryContextSwitchTo(context);
	Calibrator		 *calibrator = palloc0_object(Calibrator);
	StringInfo		  rows = &calibrator->measurements;
	FannFilterSample *sample;
	FannFileRef		  result;

	calibrator->segment = segment;
	calibrator->group_context = AllocSetContextCreate(
		context, "fannroute trials", ALLOCSET_DEFAULT_SIZES);
	calibrator->trial_context = AllocSetContextCreate(
		context, "fannroute trial", FANN_SEARCH_CONTEXT_SIZES);
	pg_prng_seed(&calibrator->random, segment->trailer.nrows);
	initStringInfo(rows);

	sample = fann_sample_filters(segment, &calibrator->random);
	for (int predicate = 0; predicate < FANN_NPREDICATES; predicate++)
	{
		for (int band = 0; band < FANN_NBANDS; band++)
		{
			if (sample->filters[predicate][band] != NIL)
				calibrate_group(calibrator, predicate, band,
								sample->filters[predicate][band]);
		}
	}

	result = fann_write_measurements(
		segment->file->index,
		(FannMeasurements) {(FannMeasurement *) rows->data,
							(int) (rows->len / sizeof(FannMeasurement))});
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return result;
}
