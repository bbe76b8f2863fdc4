/*
 * graph_build.c
 *	  Build a proximity graph in memory.
 *
 * Each node in turn searches the graph so far, and is linked both ways with a
 * diverse few of the nodes it finds.  A list may outgrow the degree a little
 * before it is pruned again, which saves most of the pruning.
 *
 * Nodes go in by passes, each halving the stride of the last.  As with a random
 * order, the graph covers the whole space from early on.  But rows are in cell
 * order, so one search leaves in cache most of what the next one needs, and can
 * start from the nodes numbered next to its own.
 *
 * A node at distance zero from one in the graph is its twin.  Twins would crowd
 * each other's lists, so they are left out, and at the end hung from their
 * original in a chain.
 *
 * Beyond the points, this takes 5 * degree + 8 bytes a node, and a few bits.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "engine/beam.h"
#include "engine/graph_build.h"
#include "store/rowset.h"

/* Nodes on either side to start from.  A cell may hold several clusters. */
#define NEARBY_STARTS 16

typedef struct Builder
{
	FannGraphOptions options;
	FannGraph		 graph;
	FannTarget		 target;
	FannBeam		 beam;
	uint64			*linked; /* the nodes in the graph so far; never twins */

	/* Candidates for one node's list. */
	uint32 *nodes;
	float  *distances; /* from that node */
	float  *scores;
} Builder;

static uint32
count_links(const Builder *builder, uint32 node)
{
	const uint32 *list = fann_node_list(&builder->graph, node);
	uint32		  count = 0;

	for (uint32 i = 0; i < builder->graph.slots; i++)
		count += list[i] != FANN_NO_NODE;
	return count;
}

/*
 * Make a node's list from candidates, nearest first.  Each one kept rules out
 * those that are nearer to it than to the node, by a factor of alpha.
 */
static void
choose_links(Builder *builder, uint32 node, const FannHit *hits, uint32 count)
{
	const FannPoints *points = &builder->graph.points;
	uint32			 *list = fann_node_list(&builder->graph, node);
	uint32			 *nodes = builder->nodes;
	float			 *distances = builder->distances;
	uint32			  nlinks = 0;

	for (uint32 i = 0; i < count; i++)
	{
		nodes[i] = fann_hit_node(hits[i]);
		distances[i] = fann_hit_score(hits[i]);
	}
	while (count > 0)
	{
		uint32 left = 0;

		list[nlinks++] = nodes[0];
		if (nlinks == builder->options.degree)
			break;
		fann_aim_at_node(&builder->target, points, nodes[0]);
		fann_score_nodes(&builder->target, points, nodes + 1, count - 1,
						 builder->scores + 1);
		for (uint32 i = 1; i < count; i++)
		{
			bool stays =
				builder->options.alpha * builder->scores[i] >= distances[i];

			nodes[left] = nodes[i];
			distances[left] = distances[i];
			left += stays;
		}
		count = left;
	}
	while (nlinks < builder->graph.slots)
		list[nlinks++] = FANN_NO_NODE;
}

static void
prune_links(Builder *builder, uint32 node)
{
	const FannPoints *points = &builder->graph.points;
	uint32			  links[FANN_MAX_SLOTS];
	FannHit			  hits[FANN_MAX_SLOTS];
	uint32			  count = fann_read_links(&builder->graph, node, links);

	fann_aim_at_node(&builder->target, points, node);
	fann_score_nodes(&builder->target, points, links, count, builder->scores);
	for (uint32 i = 0; i < count; i++)
		hits[i] = fann_hit(builder->scores[i], links[i]);
	fann_sort_hits(hits, count);
	choose_links(builder, node, hits, count);
}

/*
 * Search for a node, starting from node 0 and from the eligible ones among
 * those a multiple of stride away.
 */
static const FannHit *
find_nearest(Builder *builder, uint32 node, uint32 stride,
			 const uint64 *eligible, uint32 *count)
{
	const FannPoints *points = &builder->graph.points;
	uint32			  starts[2 * NEARBY_STARTS + 2] = {0};
	uint32			  nstarts = 1;

	for (int64 step = -NEARBY_STARTS; step <= NEARBY_STARTS; step++)
	{
		int64 other = node + step * stride;

		if (other >= 0 && other < points->count &&
			fann_test_bit(eligible, other))
			starts[nstarts++] = other;
	}
	fann_pause();
	fann_aim_at_node(&builder->target, points, node);
	fann_beam_reset(&builder->beam);
	fann_beam_start(&builder->beam, starts, nstarts);
	fann_beam_run(&builder->beam);
	return fann_beam_finish(&builder->beam, count);
}

static void
insert_node(Builder *builder, uint32 node, uint32 stride)
{
	FannGraph	  *graph = &builder->graph;
	uint32		  *list = fann_node_list(graph, node);
	uint32		   count;
	const FannHit *hits =
		find_nearest(builder, node, stride, builder->linked, &count);

	if (fann_hit_score(hits[0]) == 0)
	{
		list[0] = fann_hit_node(hits[0]);
		return;
	}
	fann_set_bit(builder->linked, node);
	choose_links(builder, node, hits, count);
	for (uint32 i = 0; list[i] != FANN_NO_NODE; i++)
	{
		uint32 nlinks = count_links(builder, list[i]);

		fann_node_list(graph, list[i])[nlinks++] = node;
		if (nlinks == graph->slots)
			prune_links(builder, list[i]);
	}
}

/*
 * Link to a node that nothing reachable links to.  If that displaces a link,
 * the node takes it over, so whatever could be reached still can.
 */
static void
attach_node(Builder *builder, uint32 node, uint32 parent)
{
	uint32	last = builder->options.degree - 1;
	uint32 *slot = fann_node_list(&builder->graph, parent) +
				   Min(count_links(builder, parent), last);
	uint32	displaced = *slot;
	uint32 *list = fann_node_list(&builder->graph, node);
	uint32	i = 0;

	*slot = node;
	if (displaced == FANN_NO_NODE)
		return;
	while (i < last && list[i] != FANN_NO_NODE && list[i] != displaced)
		i++;
	list[i] = displaced;
}

/* Pruning can take a node's last way in.  Give it one from a node nearby. */
static void
attach_unreached(Builder *builder)
{
	FannGraph *graph = &builder->graph;
	uint64	  *reached = fann_new_bits(graph->points.count);
	uint32	  *stack = palloc_array(uint32, graph->points.count);

	fann_mark_reachable(graph, 0, reached, stack);
	for (uint32 node = 0; node < graph->points.count; node++)
	{
		const FannHit *hits;
		uint32		   count;
		uint32		   i = 0;

		if (fann_test_bit(reached, node) ||
			!fann_test_bit(builder->linked, node))
			continue;
		hits = find_nearest(builder, node, 1, reached, &count);
		while (i < count && count_links(builder, fann_hit_node(hits[i])) ==
								builder->options.degree)
			i++;
		attach_node(builder, node, fann_hit_node(hits[i < count ? i : 0]));
		fann_mark_reachable(graph, node, reached, stack);
	}
	pfree(stack);
	pfree(reached);
}

/* A twin's first link is to its original. */
static void
attach_twins(Builder *builder)
{
	uint32	nnodes = builder->graph.points.count;
	uint32 *chain_ends = palloc_array(uint32, nnodes);

	for (uint32 node = 0; node < nnodes; node++)
		chain_ends[node] = node;
	for (uint32 node = 0; node < nnodes; node++)
	{
		uint32 original;

		if (fann_test_bit(builder->linked, node))
			continue;
		original = fann_node_list(&builder->graph, node)[0];
		attach_node(builder, node, chain_ends[original]);
		chain_ends[original] = node;
		fann_pause();
	}
	pfree(chain_ends);
}

/* There must be at least one point.  The lists have more slots than links. */
FannGraph
fann_build_graph(const FannPoints *points, const FannGraphOptions *options)
{
	uint32	slots = options->degree + options->degree / 4 + 1;
	size_t	size = (size_t) points->count * slots * sizeof(uint32);
	uint32	max_candidates = Max(options->width, slots);
	Builder builder = {
		.options = *options,
		.graph = {*points, slots, palloc_extended(size, MCXT_ALLOC_HUGE)},
		.target = fann_node_target(points->segment),
		.linked = fann_new_bits(points->count),
		.nodes = palloc_array(uint32, max_candidates),
		.distances = palloc_array(float, max_candidates),
		.scores = palloc_array(float, max_candidates),
	};

	Assert(options->degree >= 3 && slots <= FANN_MAX_SLOTS);
	memset(builder.graph.lists, 0xFF, size); /* FANN_NO_NODE */
	builder.beam = fann_beam(&builder.graph, &builder.target, options->width);

	fann_set_bit(builder.linked, 0);
	for (uint32 stride = pg_prevpower2_32(points->count); stride > 0;
		 stride /= 2)
	{
		for (uint32 node = stride; node < points->count; node += 2 * stride)
			insert_node(&builder, node, stride);
	}
	for (uint32 node = 0; node < points->count; node++)
	{
		if (count_links(&builder, node) > options->degree)
			prune_links(&builder, node);
		fann_pause();
	}
	attach_unreached(&builder);
	attach_twins(&builder);
	return builder.graph;
}
