/*
 * acorn_search.c
 *	  Walk among the matches of a filter, in graphs that know nothing of it.
 *
 * As in ACORN (Patel et al., 2024), only matches are scored.  A node's
 * neighbors are the first few matches in its list and then in its links' lists,
 * so the walk sees about what an HNSW of the matches alone would show it.
 *
 * The paper descends greedily from one entry point, and is lost if the matches
 * lie elsewhere or fall into islands.  We depart from it in three ways.
 *
 * - The rows are cut into slices, and each gives a start, on the highest level
 *	 where it has a match.  Rows are in cell order, so a slice is a region.
 * - The descent keeps more nodes as the effort rises, and there are more
 * slices.
 * - Every match also leads to the next in row order.  That joins the islands,
 *	 so a walk never comes up short, and a wide enough one misses nothing.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_lfind.h"

#include "engine/acorn_search.h"
#include "engine/walk.h"

#define MIN_SLICES 8
#define MAX_SLICES (FANN_MAX_SLOTS / 2)

#define MIN_DESCENT_WIDTH 2
#define MAX_DESCENT_WIDTH (FANN_MAX_SLOTS - MAX_SLICES)

/* Lists to ask the CPU for, beyond the one being read. */
#define LISTS_AHEAD 2

typedef struct Acorn
{
	FannAcornHeader header;
	const FannHnsw *hnsw;
} Acorn;

typedef struct Walker
{
	FannWalk	  walk;
	const Acorn	 *acorn;
	const uint64 *matches; /* a bit per row */
	uint32		  stride;  /* rows per node of the level under way */
	uint32		  nslices;
	bool		  started[MAX_SLICES];
} Walker;

void *
fann_acorn_open(FannSegment *segment, uint64 offset)
{
	Acorn	  *acorn = palloc_object(Acorn);
	FannPoints points = fann_ranked_points(segment);

	fann_file_read(segment->file, offset, sizeof(acorn->header),
				   &acorn->header);
	if (acorn->header.degree < FANN_ACORN_MIN_DEGREE ||
		acorn->header.degree > FANN_ACORN_MAX_DEGREE ||
		acorn->header.first_hop > FANN_MAX_SLOTS)
	{
		fann_file_damaged(segment->file, "an invalid ACORN header");
		return NULL;
	}
	acorn->hnsw = fann_open_hnsw(&points, acorn->header.levels);
	return segment->file->overtaken ? NULL : acorn;
}

void
fann_acorn_verify(FannSegment *segment, const void *state)
{
	fann_verify_hnsw(((const Acorn *) state)->hnsw);
}

/* The level's first match from one node up to another, or FANN_NO_NODE. */
static uint32
first_match(const Walker *walker, uint32 from, uint32 end)
{
	uint32 stride = walker->stride;
	uint64 on_level =
		stride < 64 ? PG_UINT64_MAX / ((UINT64CONST(1) << stride) - 1) : 1;

	for (uint32 row = from * stride; row < end * stride;)
	{
		uint64 word = walker->matches[row / 64] >> (row % 64) & on_level;

		if (word == 0)
		{
			row = TYPEALIGN(Max(stride, 64), row + 1);
			continue;
		}
		row += pg_rightmost_one_pos64(word);
		if (row != walker->walk.search->held_out)
			return row < end * stride ? row / stride : FANN_NO_NODE;
		row += stride;
	}
	return FANN_NO_NODE;
}

/* The nodes to go on to from one, which is the first of them. */
typedef struct Neighbors
{
	uint32 *nodes;
	uint32	count;
} Neighbors;

/* Add the matches among some links, until there are so many neighbors. */
static void
take_matches(const Walker *walker, const uint32 *links, uint32 nlinks,
			 uint32 limit, Neighbors *neighbors)
{
	uint32 matches[FANN_MAX_SLOTS];
	uint32 count = 0;

	for (uint32 i = 0; i < nlinks; i++)
	{
		matches[count] = links[i];
		count += fann_test_bit(walker->matches, links[i] * walker->stride);
	}
	for (uint32 i = 0; i < count && neighbors->count <= limit; i++)
	{
		if (!pg_lfind32(matches[i], neighbors->nodes, neighbors->count))
			neighbors->nodes[neighbors->count++] = matches[i];
	}
}

/*
 * Go through the links that were chosen for this, and then through the others.
 * A list costs about as much to read as a code, so each comes out of the
 * budget.
 */
static void
take_second_hops(const Walker *walker, FannBeam *beam, const uint32 *links,
				 uint32 nlinks, Neighbors *neighbors)
{
	uint32 limit = walker->acorn->header.degree;
	uint32 first = Min(walker->acorn->header.first_hop, nlinks);
	uint32 prefetched = 0;

	for (uint32 i = 0; i < nlinks && neighbors->count <= limit; i++)
	{
		uint32 link = links[(first + i) % nlinks];
		uint32 onward[FANN_MAX_SLOTS];
		uint32 count;

		while (prefetched < Min(nlinks, i + LISTS_AHEAD + 1))
			fann_prefetch_links(beam->graph,
								links[(first + prefetched++) % nlinks]);
		if (link * walker->stride == beam->absent_row)
			continue;
		count = fann_read_links(beam->graph, link, onward);
		take_matches(walker, onward, count, limit, neighbors);
		beam->budget -= beam->budget > 0;
	}
}

static uint32
expand_to_matches(FannBeam *beam, uint32 node, uint32 *nodes)
{
	const Walker *walker = beam->arg;
	uint32		  links[FANN_MAX_SLOTS];
	uint32		  nlinks = fann_read_links(beam->graph, node, links);
	Neighbors	  neighbors = {nodes, 1};
	uint32 next = first_match(walker, node + 1, beam->graph->points.count);

	nodes[0] = node;
	take_matches(walker, links, nlinks, walker->acorn->header.degree,
				 &neighbors);
	take_second_hops(walker, beam, links, nlinks, &neighbors);

	if (next == FANN_NO_NODE)
		next = first_match(walker, 0, node);
	if (next != FANN_NO_NODE)
		nodes[0] = next;
	return neighbors.count;
}

/* Add a start for each slice that has had none, and return the new count. */
static uint32
add_starts(Walker *walker, const FannGraph *graph, uint32 *starts, uint32 count)
{
	uint64 nnodes = graph->points.count;

	for (uint32 slice = 0; slice < walker->nslices; slice++)
	{
		if (walker->started[slice])
			continue;
		starts[count] = first_match(walker, nnodes * slice / walker->nslices,
									nnodes * (slice + 1) / walker->nslices);
		walker->started[slice] = starts[count] != FANN_NO_NODE;
		count += walker->started[slice];
	}
	return count;
}

/* Start a beam on a level, from the nodes found on the one above. */
static FannBeam
enter_level(Walker *walker, int level, const FannHit *hits, uint32 count)
{
	const FannGraph *graph = &walker->acorn->hnsw->levels[level];
	FannBeam		 beam = fann_walk_beam(&walker->walk, graph);
	uint32			 starts[FANN_MAX_SLOTS];

	walker->stride = 1;
	for (int i = 0; i < level; i++)
		walker->stride *= FANN_LEVEL_STRIDE;
	beam.wanted = NULL; /* it meets nothing else */
	beam.expand = expand_to_matches;
	beam.arg = walker;
	if (level > 0)
	{
		beam.width =
			Min(Max(beam.width / 8, MIN_DESCENT_WIDTH), MAX_DESCENT_WIDTH);
		beam.max_ties = 0;
	}

	for (uint32 i = 0; i < count; i++)
		starts[i] = fann_hit_node(hits[i]) * FANN_LEVEL_STRIDE;
	fann_beam_start(&beam, starts, add_starts(walker, graph, starts, count));
	return beam;
}

bool
fann_acorn_search(FannSearch *search, const void *state)
{
	Walker		   walker = {.walk = fann_walk(search), .acorn = state};
	const FannHit *hits = NULL;
	uint32		   count = 0;
	FannBeam	   beam;

	/* It would score every match, and more slowly than a scan. */
	if (walker.walk.width >= walker.walk.nmatches)
		return false;

	walker.matches = fann_rowset_bits(&search->matches);
	walker.nslices = Min(Max(walker.walk.width, MIN_SLICES), MAX_SLICES);
	for (int level = walker.acorn->hnsw->nlevels - 1; level > 0; level--)
	{
		beam = enter_level(&walker, level, hits, count);
		fann_beam_run(&beam);
		hits = fann_beam_finish(&beam, &count);
		search->work->codes += beam.nscored;
	}
	beam = enter_level(&walker, 0, hits, count);
	return fann_walk_run(&walker.walk, &beam) && fann_walk_offer(&walker.walk);
}
