/*
 * acorn_search.c
 *	  Walk among the matches of a filter, in graphs that know nothing of it.
 *
 * As in ACORN (Patel et al., 2024), only matches are scored.  A node's
 * neighbors are the first few matches in its list and then in its links' lists,
 * so the walk sees about what an HNSW of the matches alone would show it.
 *
 * The paper descends greedily from one entry point, and is lost if the matches
 * lie elsewhere or fall into islands.  So we cut the rows into slices, and take
 * a start from each, on the highest level where it has a match.  Rows are in
 * cell order, so a slice is a region.  With more effort there are more slices,
 * and the descent keeps more nodes.  Every match also leads to the next in row
 * order, which joins the islands.
 *
 * In the paper, ACORN-gamma hops through the compressed part of a list only.
 * We go through all of it in order, until we have enough matches.  The first
 * links point every way, and the rest serve filters narrower than 1 / gamma.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_lfind.h"

#include "engine/acorn_search.h"
#include "engine/walk.h"

/* Each of these two is a share of the width of the last beam, within limits. */
#define WIDTH_PER_SLICE 2
#define MIN_SLICES		8
#define MAX_SLICES		(FANN_MAX_SLOTS / 2)

#define DESCENT_NARROWING 8
#define MIN_DESCENT_WIDTH 2
#define MAX_DESCENT_WIDTH (FANN_MAX_SLOTS - MAX_SLICES)

/* Lists to ask the CPU for, beyond the one being read. */
#define LISTS_AHEAD 2

/* Stored on disk. */
typedef struct AcornHeader
{
	uint64 levels; /* from fann_write_levels() */
	uint32 degree; /* matches to go on to from a node */
	uint32 unused;
} AcornHeader;

StaticAssertDecl(sizeof(AcornHeader) == 16, "AcornHeader changed");

typedef struct Acorn
{
	uint32			degree;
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

/* Each list should have its most useful links first. */
uint64
fann_acorn_write(const FannBuild *build, uint32 degree,
				 FannLevelWriter write_level)
{
	FannPoints	points = fann_cached_points(build->segment, build->spare_bytes);
	AcornHeader header = {.levels =
							  fann_write_levels(build->writer, &points,
												write_level, build->options),
						  .degree = degree};

	return fann_write_section(build->writer, &header, sizeof(header));
}

void *
fann_acorn_open(FannSegment *segment, uint64 offset)
{
	Acorn	   *acorn = palloc_object(Acorn);
	FannPoints	points = fann_ranked_points(segment);
	AcornHeader header;

	fann_file_read(segment->file, offset, sizeof(header), &header);
	if (header.degree < FANN_ACORN_MIN_DEGREE ||
		header.degree > FANN_ACORN_MAX_DEGREE)
	{
		fann_file_damaged(segment->file, "an invalid ACORN header");
		return NULL;
	}
	acorn->degree = header.degree;
	acorn->hnsw = fann_open_hnsw(&points, header.levels);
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

/* List the links that lead to matches, perhaps in place, and count them. */
static uint32
select_matches(const Walker *walker, const uint32 *links, uint32 nlinks,
			   uint32 *matches)
{
	uint32 count = 0;

	for (uint32 i = 0; i < nlinks; i++)
	{
		matches[count] = links[i];
		count += fann_test_bit(walker->matches, links[i] * walker->stride);
	}
	return count;
}

/*
 * Add the matches that lie two links from a node to its neighbors, until there
 * are enough.  Returns the new count.
 */
static uint32
take_second_hops(FannBeam *beam, uint32 node, const uint32 *links,
				 uint32 nlinks, uint32 *neighbors, uint32 count)
{
	const Walker *walker = beam->arg;
	/* These lie farther off than links do, so fewer are worth scoring. */
	uint32		  enough = walker->acorn->degree * 3 / 4;
	uint32		  prefetched = 0;

	for (uint32 i = 0; i < nlinks && count < enough; i++)
	{
		uint32 onward[FANN_MAX_SLOTS];
		uint32 nonward;

		while (prefetched < Min(nlinks, i + LISTS_AHEAD + 1))
			fann_prefetch_links(beam->graph, links[prefetched++]);
		if (links[i] * walker->stride == beam->absent_row)
			continue;
		nonward = fann_read_links(beam->graph, links[i], onward);
		nonward = select_matches(walker, onward, nonward, onward);
		for (uint32 j = 0; j < nonward && count < enough; j++)
		{
			if (onward[j] != node && !pg_lfind32(onward[j], neighbors, count))
				neighbors[count++] = onward[j];
		}

		/* A list costs about as much to read as a code. */
		beam->budget -= beam->budget > 0;
	}
	return count;
}

static uint32
expand_to_matches(FannBeam *beam, uint32 node, uint32 *neighbors)
{
	const Walker *walker = beam->arg;
	uint32		  links[FANN_MAX_SLOTS];
	uint32		  nlinks = fann_read_links(beam->graph, node, links);
	uint32		  count = select_matches(walker, links, nlinks, neighbors);
	uint32 next = first_match(walker, node + 1, beam->graph->points.count);

	count = take_second_hops(beam, node, links, nlinks, neighbors,
							 Min(count, walker->acorn->degree));
	if (next == FANN_NO_NODE)
		next = first_match(walker, 0, node);
	if (next != FANN_NO_NODE)
		neighbors[count++] = next;
	return count;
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
		beam.width = Min(Max(beam.width / DESCENT_NARROWING, MIN_DESCENT_WIDTH),
						 MAX_DESCENT_WIDTH);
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

	fann_walk_orient(&walker.walk);

	/* It would score every match, and more slowly than a scan. */
	if (walker.walk.width >= walker.walk.nmatches)
		return false;

	walker.matches = fann_rowset_bits(&search->matches);
	walker.nslices =
		Min(Max(walker.walk.width / WIDTH_PER_SLICE, MIN_SLICES), MAX_SLICES);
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
