/*
 * postfilter.c
 *	  Walk one HNSW of all the rows, and keep those that match.
 *
 * The graph knows nothing of labels, so it costs the same however many there
 * are.  It suits broad filters on large segments.  The work grows as the share
 * of matches falls, and with their distance from the query.
 *
 * The paper's Post-filter fetches some neighbors, filters them, and starts
 * again with more if too few are left.  Here the beam's width is counted in
 * matches, so it widens a row at a time, by just as much as the filter demands,
 * and nothing is scored twice.  The effort is that width at k = 10.  There is
 * no cap but one of work: we give up when a scan of the matches would be done.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/engine.h"
#include "engine/hnsw.h"

/* So short a walk may cost several scans, or few would end in small segments.
 */
#define SHORT_WALK		 5000
#define SHORT_WALK_SCANS 10

/* A node's place in the beam's trail and in both of its heaps. */
#define BYTES_PER_NODE (sizeof(uint32) + 2 * sizeof(FannHit))

static const FannGraphOptions graph_options = {
	.degree = 32,
	.width = 96,
	.alpha = 1.05f,
};

static uint64
postfilter_build(FannSegment *segment, FannWriter *writer)
{
	FannPoints points = fann_cached_points(segment);

	return fann_write_hnsw(writer, &points, &graph_options);
}

/* Returns NULL if the file is overtaken. */
static const FannHnsw *
open_hnsw(FannSegment *segment)
{
	if (segment->engine_states[FANN_POSTFILTER] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(segment->context);
		FannPoints	  points = fann_ranked_points(segment);

		segment->engine_states[FANN_POSTFILTER] =
			fann_open_hnsw(&points, segment->trailer.engines[FANN_POSTFILTER]);
		MemoryContextSwitchTo(caller);
	}
	return segment->engine_states[FANN_POSTFILTER];
}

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
beam_width(int effort, uint32 k)
{
	double width = k <= 10 ? effort : k + (effort - 10) * sqrt(k / 10.0);

	return (uint32) Min(Max(width, k), FANN_MAX_SEGMENT_ROWS);
}

/* The nodes that a walk may score. */
static uint32
walk_budget(uint32 nmatches)
{
	uint32 budget = Max(nmatches, Min(nmatches * SHORT_WALK_SCANS, SHORT_WALK));

	return Min(budget, (size_t) work_mem * 1024 / BYTES_PER_NODE);
}

static void
offer_hits(FannSearch *search, const FannHit *hits, uint32 count)
{
	uint32 *rows = palloc_array(uint32, count);

	for (uint32 i = 0; i < count; i++)
		rows[i] = fann_hit_node(hits[i]);
	fann_offer_rows(search, rows, count);
}

static bool
postfilter_search(FannSearch *search)
{
	FannSegment	   *segment = search->segment;
	uint32			k = search->best->uppers.k;
	uint32			nmatches = count_ranked_matches(search);
	uint32			width = beam_width(search->effort, k);
	uint32			budget = walk_budget(nmatches);
	FannTarget		target = fann_query_target(segment, search->query);
	const FannHnsw *hnsw;
	const FannHit  *hits;
	FannBeam		beam;
	uint32			count;
	bool			finished;

	if (nmatches == 0)
		return true;

	/* We cannot tell how many rows a resumed search would pass over. */
	if (search->best->start.lower > -INFINITY)
		return false;

	/* A beam that the matches cannot overflow would visit every row. */
	if (width >= nmatches && segment->trailer.nranked > Min(budget, SHORT_WALK))
		return false;
	if ((hnsw = open_hnsw(segment)) == NULL)
		return false;

	beam = fann_beam(&hnsw->levels[0], &target, width);
	if (search->matches.count < search->matches.universe)
		beam.wanted = fann_rowset_bits(&search->matches);
	beam.absent_row = search->held_out;
	beam.max_ties = Max(k, width / 4);
	beam.budget = budget;
	search->work->codes += fann_hnsw_start(hnsw, &beam);
	finished = fann_beam_run(&beam);
	search->work->codes += beam.nscored;
	if (!finished)
		return false;

	hits = fann_beam_finish(&beam, &count);
	if (count < Min(k, nmatches))
		return false;
	offer_hits(search, hits, count);
	return true;
}

static void
postfilter_verify(FannSegment *segment)
{
	fann_verify_hnsw(open_hnsw(segment));
}

static const int postfilter_efforts[] = {10, 16,  24,  36,	54,
										 80, 120, 200, 400, 800};

const FannEngine fann_postfilter_engine = {
	.id = FANN_POSTFILTER,
	.name = "postfilter",
	.efforts = postfilter_efforts,
	.nefforts = lengthof(postfilter_efforts),
	.build = postfilter_build,
	.search = postfilter_search,
	.verify = postfilter_verify,
};
