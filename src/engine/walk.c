/*
 * walk.c
 *	  What the searches of the graph engines have in common.
 *
 * The effort is a beam's width, in matches, at k = 10.  There is no cap on a
 * walk but one of work: it is given up when a scan of the matches would be
 * done. Nothing is offered until the end, so prefilter can then start afresh.
 */
#include "postgres.h"

#include "common/int.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "engine/walk.h"

/*
 * So short a walk may cost several scans, or few would end in small segments.
 */
#define SHORT_WALK		 5000
#define SHORT_WALK_SCANS 10

/* A node's place in the beam's trail and in both of its heaps. */
#define BYTES_PER_NODE (sizeof(uint32) + 2 * sizeof(FannHit))

#define FAR_WIDENING 16
#define HOME_STARTS	 8

/* How much looser a row's bounds may be than those of the nearest rows. */
#define SLACK_RATIO 3

static uint32
count_ranked_matches(const FannSearch *search)
{
	const FannSegmentTrailer *trailer = &search->segment->trailer;
	uint32					  nmatches = search->matches.count;
	uint32					  from = trailer->nranked;
	uint32					  rows[256];
	uint32					  count;

	while ((count = fann_rowset_read(&search->matches, &from, trailer->nrows,
									 rows, lengthof(rows))) > 0)
		nmatches -= count;
	return nmatches;
}

/* For the same recall, the margin beyond k need grow only as its root. */
static uint32
beam_width(double effort, uint32 k)
{
	double width = k <= FANN_CALIBRATED_K ?
					   effort :
					   k + (effort - FANN_CALIBRATED_K) *
							   sqrt((double) k / FANN_CALIBRATED_K);

	return (uint32) Min(Max(width, k), FANN_MAX_SEGMENT_ROWS);
}

/* The nodes that a walk may score. */
static uint32
walk_budget(uint32 nmatches)
{
	uint32 budget = Max(nmatches, Min(nmatches * SHORT_WALK_SCANS, SHORT_WALK));

	return Min(budget, (size_t) work_mem * 1024 / BYTES_PER_NODE);
}

FannWalk
fann_walk(FannSearch *search)
{
	uint32 nmatches = count_ranked_matches(search);

	return (FannWalk) {
		.search = search,
		.target = fann_query_target(search->segment, search->query),
		.nmatches = nmatches,
		.width = beam_width(search->effort, search->best->uppers.k),
		.budget = walk_budget(nmatches),
		.hits = palloc(0),
		.rows = palloc(0)};
}

/*
 * For a graph of all the rows that ignores the filter's labels.  Matches in the
 * query's own cell become further starts, lest the walk settle in the wrong
 * cluster.  If the matches keep away instead, the nearest are strewn all
 * around, and take a far wider beam than other queries should have to pay for.
 */
void
fann_walk_orient(FannWalk *walk)
{
	const FannSearch *search = walk->search;

	if (search->effort_is_forced)
		return;
	walk->home = fann_find_home(search);
	if (walk->home.shunned)
		walk->width = beam_width((double) search->effort * FAR_WIDENING,
								 search->best->uppers.k);
}

static void
start_at_home(const FannWalk *walk, FannBeam *beam)
{
	uint32 from = walk->home.first;
	uint32 rows[HOME_STARTS];

	fann_beam_start(beam, rows,
					fann_rowset_read(&walk->search->matches, &from,
									 walk->home.end, rows, HOME_STARTS));
}

/* A beam that the matches cannot overflow would visit every node. */
bool
fann_walk_is_hopeless(const FannWalk *walk, const FannGraph *graph)
{
	return walk->width >= walk->nmatches &&
		   graph->points.count > Min(walk->budget, SHORT_WALK);
}

/* A beam that wants the matches, for the caller to start. */
FannBeam
fann_walk_beam(FannWalk *walk, const FannGraph *graph)
{
	FannSearch *search = walk->search;
	FannBeam	beam = fann_beam(graph, &walk->target, walk->width);

	if (search->matches.count < search->matches.universe)
		beam.wanted = fann_rowset_bits(&search->matches);
	beam.absent_row = search->held_out;
	beam.max_ties = Max(search->best->uppers.k, walk->width / 4);
	beam.budget = walk->budget;
	return beam;
}

/* Replace ascending ranks among some bits with those bits' positions. */
static void
select_bits(const uint64 *bits, uint32 *ranks, uint32 count)
{
	uint32 word = 0;
	uint32 before = 0;

	for (uint32 i = 0; i < count; i++)
	{
		uint64 rest;

		for (uint32 ones;
			 before + (ones = pg_popcount64(bits[word])) <= ranks[i]; word++)
			before += ones;
		rest = bits[word];
		for (uint32 rank = before; rank < ranks[i]; rank++)
			rest &= rest - 1;
		ranks[i] = word * 64 + pg_rightmost_one_pos64(rest);
	}
}

/*
 * Start a beam on a graph of all the ranked rows from up to count matches. They
 * are evenly spaced, and so spread over the cells.
 */
void
fann_walk_start_at_matches(FannWalk *walk, FannBeam *beam, uint32 count)
{
	const FannRowSet *matches = &walk->search->matches;
	uint32			  starts[FANN_MAX_SLOTS];

	Assert(count <= FANN_MAX_SLOTS);
	count = Min(count, walk->nmatches);
	for (uint32 i = 0; i < count; i++)
	{
		uint32 rank = (uint64) walk->nmatches * (2 * i + 1) / 2 / count;

		starts[i] = matches->rows ? matches->rows[rank] : rank;
	}
	if (matches->rows == NULL && matches->count < matches->universe)
		select_bits(matches->bits, starts, count);
	fann_beam_start(beam, starts, count);
}

/* Run a beam, and keep what it finds.  Returns false if the budget ran out. */
bool
fann_walk_run(FannWalk *walk, FannBeam *beam)
{
	bool		   finished;
	const FannHit *hits;
	uint32		   count;

	start_at_home(walk, beam);
	finished = fann_beam_run(beam);
	walk->search->work->codes += beam->nscored;
	walk->budget -= Min(walk->budget, beam->nscored);
	if (!finished)
		return false;

	hits = fann_beam_finish(beam, &count);
	walk->hits = repalloc_array(walk->hits, FannHit, walk->nhits + count);
	walk->rows = repalloc_array(walk->rows, uint32, walk->nrows + count);
	for (uint32 i = 0; i < count; i++)
	{
		uint32 row =
			fann_node_row(&beam->graph->points, fann_hit_node(hits[i]));

		if (beam->adjust)
			walk->rows[walk->nrows++] = row;
		else
			walk->hits[walk->nhits++] = fann_hit(fann_hit_score(hits[i]), row);
	}
	return true;
}

/* Keep all the ranked matches in a set, for which the engine has no graph. */
void
fann_walk_add_rows(FannWalk *walk, const FannRowSet *set)
{
	FannRowSet matches = fann_rowset_intersect(*set, walk->search->matches);
	uint32	   from = 0;

	if (matches.count == 0)
		return;
	walk->rows =
		repalloc_array(walk->rows, uint32, walk->nrows + matches.count);
	walk->nrows += fann_rowset_read(&matches, &from,
									walk->search->segment->trailer.nranked,
									walk->rows + walk->nrows, matches.count);
}

static int
compare_hits(const void *a, const void *b)
{
	return pg_cmp_u64(*(const FannHit *) a, *(const FannHit *) b);
}

/* The rows must be sorted. */
static bool
is_among_rows(const FannWalk *walk, FannHit hit)
{
	uint32 row = fann_hit_node(hit);

	return fann_has_row(walk->rows, walk->nrows, row);
}

/*
 * Offer the sorted hits at the scores they have, but for those among the rows.
 * Each takes a page, so stop at the first that lies well past the limit.
 */
static void
offer_hits(FannWalk *walk)
{
	FannSearch *search = walk->search;
	FannReader	reader = fann_reader(search->segment->file);

	for (uint32 i = 0; i < walk->nhits; i++)
	{
		float		   score = fann_hit_score(walk->hits[i]);
		const FannRow *row;
		FannBounds	   bounds;

		if (is_among_rows(walk, walk->hits[i]))
			continue;
		row = fann_peek_row(search->segment, &reader,
							fann_hit_node(walk->hits[i]));
		bounds = fann_bound_code(search->query, fann_row_code(row), score,
								 search->sigmas);
		fann_topk_offer(search->best, row, bounds);
		if (score - SLACK_RATIO * (score - bounds.lower) >
			fann_topk_limit(search->best))
			break;
	}
	fann_reader_release(&reader);
}

/* Offer what was found, unless too little.  Returns the search's result. */
bool
fann_walk_offer(FannWalk *walk)
{
	uint32 enough = Min(walk->search->best->uppers.k, walk->nmatches);
	uint32 found;

	fann_sort_hits(walk->hits, walk->nhits);
	walk->nhits =
		qunique(walk->hits, walk->nhits, sizeof(FannHit), compare_hits);
	found = walk->nrows = fann_sort_rows(walk->rows, walk->nrows);
	for (uint32 i = 0; i < walk->nhits && found < enough; i++)
		found += !is_among_rows(walk, walk->hits[i]);
	if (found < enough)
		return false;

	fann_offer_rows(walk->search, walk->rows, walk->nrows);
	offer_hits(walk);
	return true;
}
