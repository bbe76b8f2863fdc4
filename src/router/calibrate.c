/*
 * calibrate.c
 *	  Measure a segment's part of table B.
 *
 * A query is a sampled filter and the vector of a row, which is held out.
 * Users may send any of the kinds below, so B gets the recall of the worst.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/memutils.h"

#include "router/calibrate.h"
#include "router/median.h"
#include "router/sample.h"
#include "store/posting.h"

#define K			FANN_CALIBRATED_K
#define MAX_QUERIES (80 * NKINDS)

/* For timing prefilter, and where the matches are too few to need more. */
#define FEW_QUERIES (6 * NKINDS)
#define FEW_MATCHES (3 * K)

/* Beyond this many matches, a thorough engine stands in for exact answers. */
#define MAX_EXACT_MATCHES 8192

/* One-sided, for 95% confidence. */
#define CONFIDENCE_SIGMAS 1.645

/* An engine this many times slower than prefilter gets no more effort. */
#define HOPELESS_SLOWDOWN 2

/* One query's time counts for at most this many times the median. */
#define MAX_TIME_PER_MEDIAN 8

/* Trial i is of kind i % NKINDS. */
enum
{
	NEAR, /* the row is a match */
	FAR,  /* it is any row, so the matches are far if labels follow the geometry
		   */
	STRAY, /* it is then moved, since queries need not resemble the rows */
	NKINDS
};

/* How far a stray query is moved, as a share of the way to another row. */
#define STRAY_SHARE 0.2

typedef struct Trial
{
	const FannFilter *filter;
	uint32			  row;
	FannQuery		  query;
	uint32			  matches;
	uint32			  nearest;	/* how many rows the true answer has */
	float			  farthest; /* and its worst score */
} Trial;

typedef struct Outcome
{
	FannSmallest scores;
	uint32		 matches;
	double		 seconds;
	bool		 fell_back;
} Outcome;

typedef struct Calibrator
{
	FannSegment	  *segment;
	pg_prng_state  random;
	MemoryContext  scratch; /* for one search */
	Trial		   trials[MAX_QUERIES];
	float		  *vectors;
	int			   ntrials;
	StringInfoData measurements;
} Calibrator;

/* The outcome's scores are valid until the next search. */
static Outcome
run_trial(Calibrator *calibrator, const Trial *trial, const FannEngine *engine,
		  int effort)
{
	MemoryContext caller;
	FannWork	  work = {0};
	FannSearch	  search = {.segment = calibrator->segment,
							.query = &trial->query,
							.filter = trial->filter,
							.effort = effort,
							.held_out = trial->row,
							.work = &work};
	Outcome		  outcome;
	instr_time	  start;
	instr_time	  end;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(calibrator->scratch);
	fann_limit_postings(calibrator->segment);
	caller = MemoryContextSwitchTo(calibrator->scratch);
	search.matches = fann_filter_matches(trial->filter, calibrator->segment);
	search.best = fann_topk_begin(K, NULL);

	INSTR_TIME_SET_CURRENT(start);
	outcome.fell_back = !fann_search_segment(engine, &search);
	INSTR_TIME_SET_CURRENT(end);

	INSTR_TIME_SUBTRACT(end, start);
	outcome.seconds = INSTR_TIME_GET_DOUBLE(end);
	outcome.scores = search.best->uppers;
	outcome.matches = search.matches.count;
	MemoryContextSwitchTo(caller);
	return outcome;
}

/* A random ranked row, of the set's if near.  The set has at least one. */
static uint32
draw_row(Calibrator *calibrator, const FannRowSet *set, bool near)
{
	uint32 nranked = calibrator->segment->trailer.nranked;
	uint32 rows[256];
	uint32 from = 0;
	uint32 row = 0;
	uint64 skip;
	uint32 count;

	if (!near || set->count == set->universe)
		return pg_prng_uint64_range(&calibrator->random, 0, nranked - 1);
	skip = pg_prng_uint64_range(&calibrator->random, 0, set->count - 1);
	for (;
		 (count = fann_rowset_read(set, &from, nranked, rows, lengthof(rows)));
		 skip -= count)
	{
		row = rows[Min(skip, count - 1)];
		if (skip < count)
			break;
	}
	return row;
}

static const FannEngine *
truthful_engine(const FannSegment *segment, uint32 matches)
{
	for (int id = 0; matches > MAX_EXACT_MATCHES && id < fann_nengines; id++)
	{
		if (fann_engines[id]->thorough_effort > 0 &&
			segment->trailer.engines[id] != 0)
			return fann_engines[id];
	}
	return &fann_prefilter_engine;
}

/* Add noise that is the same in every direction. */
static void
stray(Calibrator *calibrator, float *vector)
{
	const FannSegment *segment = calibrator->segment;
	int				   dims = segment->space.dims;
	float			  *other = palloc_array(float, dims);
	double			   width;

	fann_decode_row(segment,
					pg_prng_uint64_range(&calibrator->random, 0,
										 segment->trailer.nranked - 1),
					other);
	width = STRAY_SHARE * sqrt(12.0 * fann_l2(vector, other, dims) / dims);
	for (int i = 0; i < dims; i++)
		vector[i] +=
			(float) (width * (pg_prng_double(&calibrator->random) - 0.5));
}

static void
add_trial(Calibrator *calibrator, const FannFilter *filter)
{
	FannSegment *segment = calibrator->segment;
	int			 number = calibrator->ntrials++;
	Trial		*trial = &calibrator->trials[number];
	float *vector = calibrator->vectors + (size_t) number * segment->space.dims;
	MemoryContext	  caller = MemoryContextSwitchTo(calibrator->scratch);
	FannRowSet		  matches = fann_filter_matches(filter, segment);
	const FannEngine *engine = truthful_engine(segment, matches.count);
	FannSmallest	  truth;

	trial->filter = filter;
	trial->matches = matches.count;
	trial->row = draw_row(calibrator, &matches, number % NKINDS == NEAR);
	fann_decode_row(segment, trial->row, vector);
	if (number % NKINDS == STRAY)
		stray(calibrator, vector);
	trial->query = fann_make_query(segment->space, vector);
	MemoryContextSwitchTo(caller);

	truth =
		run_trial(calibrator, trial, engine, engine->thorough_effort).scores;
	trial->nearest = truth.count;
	trial->farthest = truth.limit;
}

/* By score, so that a row that ties with a true neighbour counts as one. */
static double
recall_of(const Trial *trial, const FannSmallest *scores)
{
	uint32 found = 0;

	for (uint32 i = 0; i < scores->count; i++)
		found += scores->values[i] <= trial->farthest;
	return trial->nearest == 0 ? 1 : Min((double) found / trial->nearest, 1);
}

/* The mean, with the times when we lost the CPU or read the disk cut short. */
static double
typical_seconds(double *seconds, int count)
{
	double longest = MAX_TIME_PER_MEDIAN * fann_median(seconds, count);
	double total = 0;

	for (int i = 0; i < count; i++)
		total += Min(seconds[i], longest);
	return Max(total / count, 1e-9);
}

/* Set recall and its margin from the worst kind of trial. */
static void
summarize_recall(FannMeasurement *row, const double *recalls)
{
	int	   count = row->queries / NKINDS;
	double bound = 1;

	row->recall = 1;
	for (int kind = 0; kind < NKINDS; kind++)
	{
		double mean = 0;
		double squares = 0;
		double error;

		for (int i = kind; i < row->queries; i += NKINDS)
			mean += recalls[i] / count;
		for (int i = kind; i < row->queries; i += NKINDS)
			squares += (recalls[i] - mean) * (recalls[i] - mean);
		/* Allow for a few misses that the trials happened not to show. */
		error = sqrt(squares + 3.0 / (K * K)) / count;
		row->recall = Min(row->recall, (float) mean);
		bound = Min(bound, mean - CONFIDENCE_SIGMAS * error);
	}
	row->margin = row->recall - (float) bound;
}

/* One effort runs all the trials before the next, to find caches as users do.
 */
static FannMeasurement
measure(Calibrator *calibrator, FannMeasurement row, const FannEngine *engine,
		int effort)
{
	double recalls[MAX_QUERIES];
	double seconds[MAX_QUERIES];
	bool   exact = engine == &fann_prefilter_engine;

	row.engine = engine->id;
	row.effort = effort;
	row.queries = calibrator->ntrials;
	if (exact && calibrator->trials[0].matches > MAX_EXACT_MATCHES)
		row.queries = FEW_QUERIES;
	for (int i = 0; i < row.queries; i++)
	{
		const Trial *trial = &calibrator->trials[i];
		Outcome		 outcome = run_trial(calibrator, trial, engine, effort);

		recalls[i] = recall_of(trial, &outcome.scores);
		seconds[i] = outcome.seconds;
		row.matches += (float) outcome.matches / (float) row.queries;
		row.fell_back += (float) outcome.fell_back;
	}
	row.fell_back /= (float) row.queries;
	row.qps = (float) (1 / typical_seconds(seconds, row.queries));
	row.recall = 1;
	if (!exact)
		summarize_recall(&row, recalls);
	appendBinaryStringInfoNT(&calibrator->measurements, &row, sizeof(row));
	fann_pause();
	return row;
}

static void
calibrate_group(Calibrator *calibrator, FannMeasurement key, List *filters)
{
	FannSegment *segment = calibrator->segment;
	bool		 few = (segment->trailer.nrows >> 2 * key.band) <= FEW_MATCHES;
	FannMeasurement exact;

	calibrator->ntrials = 0;
	for (int i = 0; i < (few ? FEW_QUERIES : MAX_QUERIES); i++)
		add_trial(calibrator,
				  list_nth(filters, i / NKINDS % list_length(filters)));

	exact = measure(calibrator, key, &fann_prefilter_engine, 0);
	for (int id = 0; !few && id < fann_nengines; id++)
	{
		const FannEngine *engine = fann_engines[id];

		for (int i = 0;
			 segment->trailer.engines[id] != 0 && i < engine->nefforts; i++)
		{
			FannMeasurement row =
				measure(calibrator, key, engine, engine->efforts[i]);

			if (row.recall >= 0.9985 ||
				(row.recall - row.margin >= 0.95 &&
				 row.qps * HOPELESS_SLOWDOWN < exact.qps))
				break;
		}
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
	calibrator->vectors =
		palloc_array(float, (size_t) MAX_QUERIES * segment->space.dims);
	calibrator->scratch = AllocSetContextCreate(context, "fannroute trial",
												FANN_SEARCH_CONTEXT_SIZES);
	pg_prng_seed(&calibrator->random, segment->trailer.nrows);
	initStringInfo(rows);

	sample = fann_sample_filters(segment, &calibrator->random);
	for (int predicate = 0; predicate < FANN_NPREDICATES; predicate++)
	{
		for (int band = 0; band < FANN_NBANDS; band++)
		{
			if (sample->filters[predicate][band] != NIL)
				calibrate_group(calibrator, (FannMeasurement) {predicate, band},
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
