/*
 * acorn.c
 *	  Walk among the matches in an HNSW dense enough to survive a filter.
 *
 * This is ACORN-gamma (Patel et al., 2024).  A row has gamma times as many
 * neighbors as a walk needs, so a filter that passes one row in gamma leaves
 * enough.  Labels play no part in the build, so it suits filters that nobody
 * foresaw, of middling selectivity.
 *
 * Lists are compressed.  The nearest beta neighbors are all kept.  A farther
 * one is left out if one kept before it links to it, since the search takes a
 * second hop through those.
 *
 * The paper links each row to its nearest and to no others, which leaves
 * clusters apart and outliers with no way in.  So we first build an ordinary
 * pruned graph, whose links head each list, and find the neighbors in that.
 * This is also much quicker than searching the dense one.  Every level is
 * compressed, not only the first.  See acorn_search.c for the changes to the
 * search.
 *
 * Beyond the points, a build takes 4 * beta + 9 * degree + 8 bytes a row at
 * most.
 */
#include "postgres.h"

#include "engine/acorn_search.h"
#include "store/rowset.h"

/* A beam scores at least about this many nodes for each that it keeps. */
#define SCORED_PER_WIDTH 8

/* More would crowd all else out of a list. */
#define MAX_TWINS 4

enum
{
	OPTION_DEGREE,
	OPTION_GAMMA,
	OPTION_BETA,
};

static const FannOption acorn_options[] = {
	[OPTION_DEGREE] = {"degree", "Matches to go on to from a row (M)", 48,
					   FANN_ACORN_MIN_DEGREE, FANN_ACORN_MAX_DEGREE},
	[OPTION_GAMMA] = {"gamma", "Neighbors per row, as a multiple of the degree",
					  8, 1, 64},
	[OPTION_BETA] = {"beta",
					 "Links per row that are exempt from compression (M beta)",
					 64, 4, FANN_MAX_SLOTS - FANN_ACORN_MAX_DEGREE},
};

typedef struct Builder
{
	uint32	   beta;
	uint32	   nneighbors; /* degree times gamma */
	FannGraph  pruned;
	FannGraph  dense;
	FannTarget target;
	FannBeam   beam; /* in the pruned graph */
	uint64 *covered; /* nodes in the list under way, or a second hop from it */

	/* Every node that the beam has scored. */
	FannHit *hits;
	uint32	 nhits;
	uint32	 max_hits;
} Builder;

static void
note_scores(FannBeam *beam, const uint32 *nodes, uint32 count, float *scores)
{
	Builder *builder = beam->arg;

	if (builder->nhits + count > builder->max_hits)
	{
		builder->max_hits *= 2;
		builder->hits =
			repalloc_array(builder->hits, FannHit, builder->max_hits);
	}
	for (uint32 i = 0; i < count; i++)
		builder->hits[builder->nhits++] = fann_hit(scores[i], nodes[i]);
}

/* Leave a node's neighbors in hits, nearest first. */
static void
find_neighbors(Builder *builder, uint32 node)
{
	builder->nhits = 0;
	fann_aim_at_node(&builder->target, &builder->pruned.points, node);
	fann_beam_reset(&builder->beam);
	fann_beam_start(&builder->beam, &node, 1);
	fann_beam_run(&builder->beam);
	fann_sort_hits(builder->hits, builder->nhits);
	builder->nhits = Min(builder->nhits, builder->nneighbors + 1);
}

static void
cover_links(Builder *builder, uint32 node)
{
	const uint32 *list = fann_node_list(&builder->dense, node);

	for (uint32 i = 0; i < builder->dense.slots && list[i] != FANN_NO_NODE; i++)
		fann_set_bit(builder->covered, list[i]);
}

/* Lists only grow, so what a second hop reaches now, it always will. */
static void
extend_list(Builder *builder, uint32 node)
{
	uint32 *list = fann_node_list(&builder->dense, node);
	uint32	count = 0;

	/* Bits left by earlier lists matter only where we look. */
	for (uint32 i = 0; i < builder->nhits; i++)
		builder->covered[fann_hit_node(builder->hits[i]) / 64] = 0;
	fann_set_bit(builder->covered, node);
	cover_links(builder, node);

	while (list[count] != FANN_NO_NODE)
		count++;
	for (uint32 i = 0; i < builder->nhits && count < builder->dense.slots; i++)
	{
		uint32 neighbor = fann_hit_node(builder->hits[i]);

		if (fann_test_bit(builder->covered, neighbor))
			continue;
		if (count >= builder->beta)
			cover_links(builder, neighbor);
		list[count++] = neighbor;
	}
}

/* A copy of a graph, with longer lists. */
static FannGraph
widen_graph(const FannGraph *graph, uint32 slots)
{
	size_t	  size = (size_t) graph->points.count * slots * sizeof(uint32);
	FannGraph wide = {graph->points, slots,
					  palloc_extended(size, MCXT_ALLOC_HUGE)};

	memset(wide.lists, 0xFF, size); /* FANN_NO_NODE */
	for (uint32 node = 0; node < graph->points.count; node++)
	{
		uint32 links[FANN_MAX_SLOTS];
		uint32 count = fann_read_links(graph, node, links);

		memcpy(fann_node_list(&wide, node), links, count * sizeof(uint32));
	}
	return wide;
}

static FannGraphRef
write_level(FannWriter *writer, const FannPoints *points, const void *arg)
{
	const int		*options = arg;
	uint32			 degree = options[OPTION_DEGREE];
	uint32			 beta = options[OPTION_BETA];
	/* A greater alpha spends the links between clusters within them. */
	FannGraphOptions pruning = {
		.degree = Min(degree, beta), .width = 2 * degree, .alpha = 1.02f};
	Builder builder = {
		.beta = beta,
		.nneighbors = degree * options[OPTION_GAMMA],
		.pruned = fann_build_graph(points, &pruning),
		.target = fann_node_target(points->segment),
		.covered = fann_new_bits(points->count),
		.hits = palloc_array(FannHit, FANN_MAX_SLOTS),
		.max_hits = FANN_MAX_SLOTS,
	};
	FannGraphRef ref;

	builder.dense = widen_graph(&builder.pruned, beta + degree);
	builder.beam = fann_beam(&builder.pruned, &builder.target,
							 Max(builder.nneighbors / SCORED_PER_WIDTH, beta));
	builder.beam.max_ties = MAX_TWINS;
	builder.beam.adjust = note_scores;
	builder.beam.arg = &builder;
	for (uint32 node = 0; node < points->count; node++)
	{
		find_neighbors(&builder, node);
		extend_list(&builder, node);
		fann_pause();
	}

	ref = fann_write_ordered_graph(writer, &builder.dense, builder.dense.slots);
	pfree(builder.dense.lists);
	pfree(builder.pruned.lists);
	return ref;
}

static uint64
acorn_build(const FannBuild *build)
{
	return fann_acorn_write(build, build->options[OPTION_DEGREE], write_level);
}

static const int acorn_efforts[] = {10, 16, 24, 36, 54, 80, 120, 200, 400, 800};

/* The pruned graph, and its widened copy. */
static size_t
acorn_build_bytes(const int *options)
{
	return fann_node_build_bytes(
			   Min(options[OPTION_DEGREE], options[OPTION_BETA])) +
		   (options[OPTION_DEGREE] + options[OPTION_BETA]) * sizeof(uint32);
}

const FannEngine fann_acorn_engine = {
	.id = FANN_ACORN,
	.name = "acorn",
	.efforts = acorn_efforts,
	.nefforts = lengthof(acorn_efforts),
	.options = acorn_options,
	.noptions = lengthof(acorn_options),
	.build = acorn_build,
	.build_bytes = acorn_build_bytes,
	.open = fann_acorn_open,
	.search = fann_acorn_search,
	.verify = fann_acorn_verify,
};
