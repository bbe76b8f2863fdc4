/*
 * sieve_fit.c
 *	  Choose the filters that get a graph of their own.
 *
 * Each filter of the workload is both a query to serve and a candidate.  We
 * keep taking the candidate that saves the most work for its size, until the
 * budget is spent.  Frequent labels and label sets take part with a slight
 * weight, so they get whatever the workload leaves.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/memutils.h"

#include "engine/sieve.h"
#include "store/posting.h"
#include "store/stream.h"
#include "store/term.h"

/* See fann_sieve_walk_cost(). */
#define WALK_COST_FACTOR	 1.3
#define WALK_START_WIDTH	 24
#define SELECTIVITY_EXPONENT 0.7

/* About what a recall of 0.95 takes. */
#define TYPICAL_WIDTH 24

/* Of all the frequent labels together, in queries. */
#define LABELS_WEIGHT 0.01

/* A candidate is taken to cover another if it has this many of its rows. */
#define NWITNESSES 64

#define MIN_DEGREE 4

typedef struct Candidate
{
	const FannTallied *query;
	uint32			   nrows;
	uint32			   size;
	uint32			   witnesses[NWITNESSES];
	List			  *covered; /* Candidates, this one included */
	double			   cost;	/* of the query, with the graphs so far */
	double			   gain;	/* can only have fallen since it was computed */
} Candidate;

/*
 * The cost of a walk, in matches that could be scanned instead.  The exponent
 * would be 1 if a walk's work were proportional to the rows that it passes.
 */
double
fann_sieve_walk_cost(uint32 nnodes, uint32 nmatches, uint32 width)
{
	if (nmatches == 0)
		return INFINITY;
	return WALK_COST_FACTOR * log(nnodes + 1) * (WALK_START_WIDTH + width) *
		   pow((double) nnodes / nmatches, SELECTIVITY_EXPONENT);
}

/* A smaller graph needs fewer links for the same recall. */
uint32
fann_sieve_degree(const FannSegment *segment, const int *options, uint32 nrows)
{
	double scale = log(nrows + 1) / log(segment->trailer.nranked + 1);

	return Max((uint32) rint(options[FANN_SIEVE_DEGREE] * scale), MIN_DEGREE);
}

/* List a filter's live, ranked rows, and count them.  Leaks memory. */
uint32
fann_sieve_rows(FannSegment *segment, const FannFlatFilter *flat, uint32 *rows)
{
	uint32	   nranked = segment->trailer.nranked;
	uint32	   from = 0;
	FannRowSet matches;

	fann_pause();
	fann_limit_postings(segment);
	matches = fann_filter_matches(fann_unflatten_filter(flat), segment);
	return fann_rowset_read(&matches, &from, nranked, rows, nranked);
}

static FannTally
frequent_terms(const FannSegment *segment)
{
	FannStream *stream =
		fann_stream_open(segment->file, segment->trailer.dictionary);
	FannTally tally = {0};

	for (uint64 i = 0; i < segment->trailer.nterms; i++)
	{
		FannDictionaryItem item;

		fann_stream_read(stream, &item, sizeof(item));
		if (item.count >= FANN_SIEVE_MIN_ROWS &&
			fann_term_kind(item.term) != FANN_TERM_SIZE)
		{
			FannFlatFilter filter = fann_flat_filter_of_term(item.term);

			fann_tally_add(&tally, &filter, item.count);
		}
	}
	fann_tally_finish(&tally);
	return tally;
}

/* What the user supplies weighs as much as all of the history. */
static FannTally
tally_queries(const FannSegment *segment, const FannWorkload *workload)
{
	double	  nqueries = fann_tally_total(&workload->history);
	FannTally terms = frequent_terms(segment);
	FannTally tally = {0};

	fann_tally_add_all(&tally, &workload->history, nqueries);
	fann_tally_add_all(&tally, &workload->supplied,
					   Max(nqueries, fann_tally_total(&workload->supplied)));
	fann_tally_add_all(&tally, &terms, LABELS_WEIGHT);
	fann_tally_finish(&tally);
	return tally;
}

/* Returns NULL if the filter has too few rows to gain from any graph. */
static Candidate *
make_candidate(FannSegment *segment, const int *options,
			   const FannTallied *query, const uint32 *rows, uint32 nrows)
{
	Candidate *candidate;

	if (nrows < FANN_SIEVE_MIN_ROWS)
		return NULL;
	candidate = palloc0_object(Candidate);
	candidate->query = query;
	candidate->nrows = nrows;
	candidate->size = nrows * (fann_sieve_degree(segment, options, nrows) + 1);
	for (uint64 i = 0; i < NWITNESSES; i++)
		candidate->witnesses[i] = rows[i * (nrows - 1) / (NWITNESSES - 1)];
	candidate->cost = Min(nrows, fann_sieve_walk_cost(segment->trailer.nranked,
													  nrows, TYPICAL_WIDTH));
	candidate->gain = INFINITY;
	return candidate;
}

static bool
has_witnesses(const uint64 *bits, const Candidate *candidate)
{
	for (int i = 0; i < NWITNESSES; i++)
	{
		if (!fann_test_bit(bits, candidate->witnesses[i]))
			return false;
	}
	return true;
}

/* Holds one candidate's rows at a time, and so finds each twice. */
static List *
make_candidates(FannSegment *segment, const int *options,
				const FannTally *queries)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute candidate", ALLOCSET_DEFAULT_SIZES);
	uint32 *rows = palloc_array(uint32, segment->trailer.nranked);
	List   *candidates = NIL;

	for (uint32 i = 0; i < queries->count; i++)
	{
		const FannTallied *query = &queries->items[i];
		MemoryContext	   caller = MemoryContextSwitchTo(scratch);
		uint32	   nrows = fann_sieve_rows(segment, &query->filter, rows);
		Candidate *candidate;

		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		if ((candidate = make_candidate(segment, options, query, rows, nrows)))
			candidates = lappend(candidates, candidate);
	}
	foreach_ptr(Candidate, candidate, candidates)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		FannRowSet	  set = {.universe = segment->trailer.nrows, .rows = rows};
		const uint64 *bits;

		set.count = fann_sieve_rows(segment, &candidate->query->filter, rows);
		bits = fann_rowset_bits(&set);
		MemoryContextSwitchTo(caller);
		foreach_ptr(Candidate, other, candidates)
		{
			if (other->nrows <= candidate->nrows && has_witnesses(bits, other))
				candidate->covered = lappend(candidate->covered, other);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	pfree(rows);
	return candidates;
}

static double
saving(const Candidate *graph, const Candidate *query)
{
	double cost =
		fann_sieve_walk_cost(graph->nrows, query->nrows, TYPICAL_WIDTH);

	return Max(query->cost - cost, 0);
}

static double
current_gain(const Candidate *candidate)
{
	double total = 0;

	foreach_ptr(Candidate, other, candidate->covered)
		total += other->query->weight * saving(candidate, other);
	return total / candidate->size;
}

/* NULL if none that fits would save anything. */
static Candidate *
best_candidate(List *candidates, uint64 room)
{
	for (;;)
	{
		Candidate *best = NULL;
		double	   gain;

		foreach_ptr(Candidate, candidate, candidates)
		{
			if (candidate->size <= room &&
				candidate->gain > (best ? best->gain : 0))
				best = candidate;
		}
		if (best == NULL || (gain = current_gain(best)) >= best->gain)
			return best;
		best->gain = gain;
		fann_pause();
	}
}

static int
compare_graphs(const void *a, const void *b)
{
	const FannSieveGraphRef *left = a;
	const FannSieveGraphRef *right = b;

	if (left->nrows != right->nrows)
		return pg_cmp_u32(left->nrows, right->nrows);
	return memcmp(&left->filter, &right->filter, sizeof(FannFlatFilter));
}

/* The graphs to build, in their order on disk, but without their offsets. */
FannSieveGraphRef *
fann_sieve_choose(FannSegment *segment, const int *options,
				  const FannWorkload *workload, uint32 *ngraphs)
{
	FannTally queries = tally_queries(segment, workload);
	List	 *candidates = make_candidates(segment, options, &queries);
	uint64 room = (uint64) segment->trailer.nranked *
				  options[FANN_SIEVE_DEGREE] * options[FANN_SIEVE_BUDGET] / 100;
	FannSieveGraphRef *graphs =
		palloc_array(FannSieveGraphRef, list_length(candidates));
	Candidate *best;

	*ngraphs = 0;
	while ((best = best_candidate(candidates, room)) != NULL)
	{
		graphs[(*ngraphs)++] =
			(FannSieveGraphRef) {best->query->filter, best->nrows};
		room -= best->size;
		best->gain = 0;
		foreach_ptr(Candidate, other, best->covered)
			other->cost -= saving(best, other);
	}
	qsort(graphs, *ngraphs, sizeof(FannSieveGraphRef), compare_graphs);
	return graphs;
}
