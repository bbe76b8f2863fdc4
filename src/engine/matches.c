/*
 * matches.c
 *	  Find a search's matches, or as few of them as it needs.
 *
 * In a large segment, a bit for every row costs more than the search, which
 * looks at one cell in a hundred.  So a broad join is deferred: its count is an
 * estimate, and its bits are undefined until their range is prepared.
 */
#include "postgres.h"

#include "engine/matches.h"

#define MIN_DEFERRED_MATCHES 2048

/* An AND is deferred only where its sample is a small part of the rows. */
#define MIN_SAMPLED_ROWS (1 << 18)

/* In steps of setting one bit: combining whole words, and finding a range. */
#define BITS_PER_STEP	128
#define STEPS_PER_RANGE 80

/* Preparing a cell takes a step for each term. */
#define MAX_DEFERRED_TERMS 32

/* Labels go together, so the size of an AND is estimated from a sample. */
#define SAMPLE_WINDOWS	 16
#define WINDOW_ROWS		 4096
#define MIN_SAMPLED_HITS 12

static bool
may_defer(const FannJoin *join)
{
	uint64 total = 0;

	if (join->nitems > MAX_DEFERRED_TERMS)
		return false;
	if (!join->any)
		return join->segment->trailer.nrows >= MIN_SAMPLED_ROWS &&
			   fann_join_is_dense(join);
	for (int i = 0; i < join->nitems; i++)
		total += join->items[i].count;
	return total >= MIN_DEFERRED_MATCHES &&
		   (join->nitems > 1 || join->nplain > 0);
}

/* The share of the rows that match, or 0 if the sample has too few to tell. */
static double
estimate_share(const FannJoin *join, uint64 *bits)
{
	uint32 nrows = join->segment->trailer.nrows;
	double missed = 1;
	uint32 most = join->nitems > 0 ? join->items[0].count : nrows;
	uint64 hits = 0;

	if (join->any)
	{
		for (int i = 0; i < join->nitems; i++)
			missed *= 1 - (double) join->items[i].count / nrows;
		return 1 - missed;
	}
	foreach_ptr(FannSpan, span, join->spans)
		most = Min(most, fann_span_count(span));
	if (join->nitems + list_length(join->spans) == 1)
		return (double) most / nrows;
	for (uint32 i = 0; i < SAMPLE_WINDOWS; i++)
	{
		uint32 from = TYPEALIGN_DOWN(64, nrows / SAMPLE_WINDOWS * i);

		fann_join_fill(join, from, from + WINDOW_ROWS, bits);
		hits += pg_popcount((const char *) (bits + from / 64), WINDOW_ROWS / 8);
	}
	if (hits < MIN_SAMPLED_HITS)
		return 0;
	return Min((double) hits / (SAMPLE_WINDOWS * WINDOW_ROWS),
			   (double) most / nrows);
}

static bool
defer(FannSearch *search)
{
	const FannSegment *segment = search->segment;
	uint32			   nrows = segment->trailer.nrows;
	uint64			  *bits = palloc_array(uint64, fann_bit_words(nrows));
	double			   count = rint(estimate_share(search->join, bits) *
									fann_live_rows(&segment->ref));

	if (count == 0)
	{
		pfree(bits);
		return false;
	}
	/* A set with all its universe would be taken at its word. */
	search->matches =
		(FannRowSet) {nrows, (uint32) Min(count, nrows - 1), .bits = bits};
	search->deferred = bits;
	return true;
}

static void
build(FannSearch *search)
{
	FannJoin *join = search->join;

	search->deferred = NULL;
	search->matches = fann_join_rows(join);
	/* Labels often imply one another, as in a path of categories. */
	if (!join->any && join->nitems > 0 &&
		search->matches.count == join->items[0].count)
		search->join =
			fann_join(search->segment, true, &join->items[0].term, 1);
	if (search->segment->dead)
		search->matches =
			fann_rowset_subtract(search->matches, search->segment->dead);
}

/* Set the matches, from the search's segment and filter. */
void
fann_find_matches(FannSearch *search)
{
	search->join = fann_filter_join(search->filter, search->segment);
	if (search->join == NULL)
		search->matches = fann_filter_matches(search->filter, search->segment);
	else if (!may_defer(search->join) || !defer(search))
		build(search);
}

/* Call before reading the matches in a range.  Hold no buffer. */
void
fann_prepare_matches(const FannSearch *search, uint32 from, uint32 end)
{
	const uint64 *dead = search->segment->dead;

	if (search->deferred == NULL || from >= end)
		return;
	fann_join_fill(search->join, from, end, search->deferred);
	for (size_t i = from / 64; dead && i < fann_bit_words(end); i++)
		search->deferred[i] &= ~dead[i];
}

/* Make them an ordinary set, with an exact count. */
void
fann_complete_matches(FannSearch *search)
{
	if (search->deferred == NULL)
		return;
	pfree(search->deferred);
	build(search);
}

/* Complete the matches, if that costs less than preparing so many cells. */
void
fann_expect_cells(FannSearch *search, uint32 ncells)
{
	const FannJoin *join = search->join;
	uint32			per_pass = search->matches.universe / BITS_PER_STEP;
	int				nspans;
	uint64			steps;

	if (search->deferred == NULL)
		return;
	/* A span reads a bitmap for each of its ends. */
	nspans = list_length(join->spans);
	steps = (uint64) per_pass * (1 + 2 * nspans);
	for (int i = 0; i < join->nitems; i++)
		steps += Min(join->items[i].count, per_pass);
	if (steps < (uint64) ncells * (join->nitems + 2 * nspans) * STEPS_PER_RANGE)
		fann_complete_matches(search);
}

/* Exactly, which for deferred matches is too slow for any but EXPLAIN. */
uint32
fann_count_matches(const FannSearch *search)
{
	uint32 nrows = search->matches.universe;

	if (search->deferred == NULL)
		return search->matches.count;
	fann_prepare_matches(search, 0, nrows);
	return fann_rowset_from_bits(nrows, search->deferred).count;
}

/* A bit per cell.  If the matches are deferred, some cells may have none. */
const uint64 *
fann_cells_with_matches(const FannSearch *search)
{
	const FannSegment *segment = search->segment;

	if (search->deferred ||
		(search->join && search->join->any && segment->dead == NULL))
		return fann_join_cells(search->join);
	return fann_rowset_cells(&search->matches, segment->cell_starts,
							 segment->trailer.ncells);
}
