/*
 * widening.c
 *	  Decide how many rows to search for, and when to give up searching.
 *
 * Each search is at least twice as wide as the one before, so the last one
 * costs as much as all the others.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "exec/widening.h"
#include "router/settings.h"

/* How many rows to start with when there is no telling how many are wanted. */
#define FIRST_UNBOUNDED_ROWS 128

#define MIN_WIDENING   2
#define MAX_WIDENING   16
#define BLIND_WIDENING 4

/* With fewer rows passed than this, little is known of the pass rate. */
#define MIN_EVIDENCE 2

/* Once a search wants one match in this many, exact search is as quick. */
#define EXACT_SHARE 8

/* Rough times in nanoseconds, to weigh a wider search against the table. */
#define CODES_PER_CANDIDATE	  3
#define NS_PER_CANDIDATE	  200
#define NS_PER_FETCH		  250
#define NS_PER_TABLE_PAGE	  500
#define NS_PER_TABLE_ROW	  25
#define NS_PER_CODE(dims)	  (10 + (dims) / 16.0)
#define NS_PER_DISTANCE(dims) (2.0 * (dims))

/*
 * Each row missed before a page shifts it by one, so all the rows up to its end
 * may have only as many misses as the page itself.
 */
FannAsk
fann_first_ask(FannDemand demand)
{
	FannAsk ask = {FIRST_UNBOUNDED_ROWS, true};

	if (demand.bound == FANN_NO_BOUND)
		return ask;
	ask.rows = (double) Max(demand.bound, 1);
	ask.target = fann_recall_target +
				 (1 - fann_recall_target) * (double) demand.offset / ask.rows;
	ask.exact = ask.target >= 1 ||
				demand.bound > fann_topk_max_k() / MIN_WIDENING ||
				fann_forced_engine() == &fann_prefilter_engine;
	return ask;
}

/*
 * Past the bound, we do not see how many rows are kept.  Under a join, trust
 * the planner's estimate within limits.
 */
static double
rows_wanted(const FannProgress *progress)
{
	double emitted = (double) Max(progress->nemitted, 1);
	double expected =
		(double) progress->bound / Max(progress->kept_share, DBL_EPSILON);

	if (progress->nemitted < progress->bound)
		return (double) progress->bound;
	if (progress->bound == FANN_NO_BOUND)
		return 4 * emitted;
	return Min(Max(expected, 2.5 * emitted), 8 * emitted);
}

/* How many matches the pass rate so far says that we must fetch, in all. */
static double
matches_needed(const FannProgress *progress)
{
	return rows_wanted(progress) * (double) progress->nfetched /
		   Max((double) progress->npassed, 0.5);
}

void
fann_widen(FannAsk *ask, const FannProgress *progress)
{
	double k = progress->k;
	double matches = (double) progress->finder->source->matches;
	double needed = matches_needed(progress);

	ask->rows = Min(Max(FANN_SPARE_MATCHES * needed, k * MIN_WIDENING),
					k * MAX_WIDENING);
	if (needed > matches / 2)
		ask->rows = Max(ask->rows, matches);
	else if (progress->npassed < MIN_EVIDENCE)
		ask->rows = Min(ask->rows, k * BLIND_WIDENING);

	/* Only exact search can show that no other row is within the radius. */
	ask->exact |= progress->reached_radius || ask->rows > fann_topk_max_k() ||
				  ask->rows * EXACT_SHARE > matches;
}

static double
time_to_search(const FannAsk *ask, const FannProgress *progress)
{
	int	   dims = progress->finder->query->space.dims;
	double matches = (double) progress->finder->source->matches;
	double rows = Min(ask->rows, matches);
	double codes =
		ask->exact ? matches : Min(CODES_PER_CANDIDATE * rows, matches);
	double time = codes * NS_PER_CODE(dims) + rows * NS_PER_CANDIDATE +
				  Min(matches_needed(progress), matches) * NS_PER_FETCH;

	/* While next to nothing has passed, it may well be in vain. */
	return progress->npassed < MIN_EVIDENCE && rows < matches ? 3 * time : time;
}

static double
time_to_read(Relation heap, const FannProgress *progress)
{
	double matches = (double) progress->finder->source->matches;
	double passing =
		matches * (double) progress->npassed / (double) progress->nfetched;

	return (double) RelationGetNumberOfBlocks(heap) * NS_PER_TABLE_PAGE +
		   Max(heap->rd_rel->reltuples, matches) * NS_PER_TABLE_ROW +
		   passing * NS_PER_DISTANCE(progress->finder->query->space.dims);
}

/* Would a sequential scan beat this search, and the fetches that follow it? */
bool
fann_table_is_quicker(Relation heap, const FannAsk *ask,
					  const FannProgress *progress)
{
	/* Only once it is clear that few rows pass. */
	return !progress->reached_radius &&
		   progress->nfetched >= 8 * (progress->npassed + 3) &&
		   time_to_search(ask, progress) > time_to_read(heap, progress);
}
