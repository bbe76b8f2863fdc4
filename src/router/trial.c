/*
 * trial.c
 *	  Make up a query for calibration or training, and run it.
 *
 * A filter that keeps away from the query is the hardest case for any engine,
 * and sampling the labels seldom comes upon one.  So far trials make their own,
 * by emptying the cells around the query.
 */
#include "postgres.h"

#include <time.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/matches.h"
#include "router/trial.h"
#include "store/posting.h"

/* How far a stray query is moved, as a share of the way to another row. */
#define STRAY_SHARE 0.2

#define OUTSIDER_DRAWS 4

/*
 * Beyond the first number of matches, a thorough engine stands in for exact
 * answers.  Beyond the second, it does so at the effort below its thorough one.
 */
#define MAX_EXACT_MATCHES	 2048
#define MAX_THOROUGH_MATCHES (256 * 1024)

/* The share of the cells that a far trial empties. */
#define MIN_EMPTIED_SHARE 0.02
#define MAX_EMPTIED_SHARE 0.4

static uint32
draw_row(const FannSegment *segment, pg_prng_state *random)
{
	return pg_prng_uint64_range(random, 0, segment->trailer.nranked - 1);
}

/* The filter has a ranked match. */
static uint32
draw_match(FannSegment *segment, const FannFilter *filter,
		   pg_prng_state *random)
{
	FannRowSet set = fann_filter_matches(filter, segment);
	uint64	   skip = pg_prng_uint64_range(random, 0, set.count - 1);
	uint32	   rows[256];
	uint32	   from = 0;
	uint32	   row = 0;
	uint32	   count;

	if (set.count == set.universe)
		return draw_row(segment, random);
	for (; (count = fann_rowset_read(&set, &from, segment->trailer.nranked,
									 rows, lengthof(rows)));
		 skip -= count)
	{
		row = rows[Min(skip, count - 1)];
		if (skip < count)
			break;
	}
	return row;
}

/* A row in a cell with no match, if one turns up: labels can keep away. */
static uint32
draw_outsider(FannSegment *segment, const FannFilter *filter,
			  pg_prng_state *random)
{
	FannRowSet set = fann_filter_matches(filter, segment);
	uint32	   row = 0;

	for (int draws = 0; draws < OUTSIDER_DRAWS; draws++)
	{
		const uint32 *start = segment->cell_starts;
		uint32		  from;
		uint32		  match;

		row = draw_row(segment, random);
		while (start[1] <= row)
			start++;
		from = start[0];
		if (fann_rowset_read(&set, &from, start[1], &match, 1) == 0)
			break;
	}
	return row;
}

/* Add noise that is the same in every direction. */
static void
stray(const FannSegment *segment, float *vector, pg_prng_state *random)
{
	int	   dims = segment->space.dims;
	float *other = palloc_array(float, dims);
	double width;

	fann_decode_row(segment, draw_row(segment, random), other);
	width = STRAY_SHARE * sqrt(12.0 * fann_l2(vector, other, dims) / dims);
	for (int i = 0; i < dims; i++)
		vector[i] += (float) (width * (pg_prng_double(random) - 0.5));
	pfree(other);
}

static bool *
cells_around(const FannSegment *segment, const FannQuery *query,
			 pg_prng_state *random)
{
	uint32 ncells = segment->trailer.ncells;
	double share =
		MIN_EMPTIED_SHARE *
		pow(MAX_EMPTIED_SHARE / MIN_EMPTIED_SHARE, pg_prng_double(random));
	FannSmallest nearest = fann_smallest((uint32) (share * ncells) + 2);
	float		*scores = palloc_array(float, ncells);
	bool		*around = palloc_array(bool, ncells);

	for (uint32 cell = 0; cell < ncells; cell++)
	{
		scores[cell] = fann_code_score(
			query, fann_code_at(segment->centroids, segment->space.dims, cell));
		fann_smallest_add(&nearest, scores[cell]);
	}
	for (uint32 cell = 0; cell < ncells; cell++)
		around[cell] = ncells > 1 && scores[cell] < nearest.limit;
	pfree(scores);
	return around;
}

/* A set of matches may take a bit per row, so keep none. */
static uint32
draw_query_row(FannSegment *segment, const FannFilter *filter,
			   FannTrialKind kind, pg_prng_state *random)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute draw", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	uint32		  row;

	fann_limit_postings(segment);
	if (kind == FANN_TRIAL_NEAR)
		row = draw_match(segment, filter, random);
	else if (kind == FANN_TRIAL_STRAY)
		row = draw_outsider(segment, filter, random);
	else
		row = draw_row(segment, random);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return row;
}

FannTrial
fann_make_trial(FannSegment *segment, const FannFilter *filter,
				FannTrialKind kind, pg_prng_state *random)
{
	FannTrial trial = {filter, .k = FANN_CALIBRATED_K};
	float	 *vector = palloc_array(float, segment->space.dims);

	trial.row = draw_query_row(segment, filter, kind, random);
	fann_decode_row(segment, trial.row, vector);
	if (kind == FANN_TRIAL_STRAY)
		stray(segment, vector, random);
	trial.query = fann_make_query(segment->space, vector);
	if (kind == FANN_TRIAL_FAR && trial.query.kind == FANN_ROW_RANKED)
		trial.emptied = cells_around(segment, &trial.query, random);
	return trial;
}

/* The segment's dead rows, and those of the emptied cells. */
static uint64 *
absent_rows(const FannSegment *segment, const bool *emptied)
{
	uint64 *bits = fann_new_bits(segment->trailer.nrows);

	if (segment->dead)
		memcpy(bits, segment->dead,
			   fann_bit_words(segment->trailer.nrows) * sizeof(uint64));
	for (uint32 cell = 0; cell < segment->trailer.ncells; cell++)
	{
		uint32 end = segment->cell_starts[cell + 1];

		for (uint32 row = segment->cell_starts[cell];
			 emptied[cell] && row < end; row = (row | 63) + 1)
			bits[row / 64] |= fann_bit_range(row, end);
	}
	return bits;
}

/*
 * The caller must put segment->dead back.  So the segment must be its own, and
 * be thrown away after an error.
 */
static FannSearch
begin_search(FannSegment *segment, const FannTrial *trial)
{
	FannSearch search = {.segment = segment,
						 .query = &trial->query,
						 .filter = trial->filter,
						 .held_out = trial->row,
						 .best = fann_topk_begin(trial->k, NULL),
						 .work = palloc0_object(FannWork)};

	CHECK_FOR_INTERRUPTS();
	fann_limit_postings(segment);
	if (trial->emptied)
		segment->dead = absent_rows(segment, trial->emptied);
	fann_find_matches(&search);
	return search;
}

/* Unlike elapsed time, this does not depend on what else the server does. */
static double
cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double) now.tv_sec + (double) now.tv_nsec * 1e-9;
}

static FannOutcome
run_search(FannSearch *search, const FannEngine *engine, int effort)
{
	double start = cpu_seconds();
	bool   finished;

	search->effort = effort;
	finished = fann_search_segment(engine, search);
	return (FannOutcome) {search->best->uppers, search->matches.count,
						  cpu_seconds() - start, !finished, *search->work};
}

FannOutcome
fann_run_trial(FannSegment *segment, const FannTrial *trial,
			   const FannEngine *engine, int effort)
{
	uint64	   *dead = segment->dead;
	FannSearch	search = begin_search(segment, trial);
	FannOutcome outcome = run_search(&search, engine, effort);

	segment->dead = dead;
	return outcome;
}

FannTraits
fann_trial_traits(FannSegment *segment, const FannTrial *trial, float lid)
{
	uint64	  *dead = segment->dead;
	FannSearch search = begin_search(segment, trial);
	FannTraits traits = fann_query_traits(&search, trial->k, lid);

	segment->dead = dead;
	return traits;
}

static const FannEngine *
truthful_engine(const FannSearch *search)
{
	for (int id = 0;
		 search->matches.count > MAX_EXACT_MATCHES && id < fann_nengines; id++)
	{
		if (fann_engines[id]->thorough_effort > 0 &&
			search->segment->trailer.engines[id] != 0)
			return fann_engines[id];
	}
	return &fann_prefilter_engine;
}

FannSmallest
fann_trial_truth(FannSegment *segment, const FannTrial *trial)
{
	uint64			 *dead = segment->dead;
	FannSearch		  search = begin_search(segment, trial);
	const FannEngine *engine = truthful_engine(&search);
	int				  effort = engine->thorough_effort;
	FannSmallest	  truth;

	if (effort > 0 && search.matches.count > MAX_THOROUGH_MATCHES)
		effort = engine->efforts[engine->nefforts - 2];
	truth = run_search(&search, engine, effort).scores;
	segment->dead = dead;
	truth.values = NULL;
	return truth;
}

/* By score, so that a row that ties with a true neighbour counts as one. */
double
fann_trial_recall(const FannOutcome *outcome, const FannSmallest *truth)
{
	uint32 found = 0;

	for (uint32 i = 0; i < outcome->scores.count; i++)
		found += outcome->scores.values[i] <= truth->limit;
	return truth->count == 0 ? 1 : Min((double) found / truth->count, 1);
}
