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
 * With labels, pruning is FilteredVamana's, a label at a time: a link rules out
 * a candidate only for the labels that both share with the node, and the
 * candidate goes when it has none left.  Each label has a share of the list
 * reserved, or the common ones would take it all.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "engine/graph_build.h"
#include "store/rowset.h"

/* Nodes on either side to start from.  A cell may hold several clusters. */
#define NEARBY_STARTS 16

/* In a mask of a node's labels, the lowest bit stands for having no filter. */
#define UNFILTERED UINT64CONST(1)

typedef struct FannCandidateLabels
{
	uint64 shared; /* with the node */
	uint64 needed; /* those of them for which nothing has ruled it out */
	bool   spare;  /* only alpha keeps it in */
} FannCandidateLabels;

/* How a node's list is shared out among its labels. */
typedef struct Quotas
{
	uint32 reserve; /* links that each label is owed */
	uint64 owed;	/* the labels that have fewer, and candidates left */
	uint64 open;	/* the labels that could use more */
	uint32 nlinks[1 + FANN_MAX_NODE_LABELS];
} Quotas;

/* The graph must be in memory. */
uint32
fann_count_links(const FannGraph *graph, uint32 node)
{
	const uint32 *list = fann_node_list(graph, node);
	uint32		  count = 0;

	for (uint32 i = 0; i < graph->slots; i++)
		count += list[i] != FANN_NO_NODE;
	return count;
}

static void
aim_at(FannGraphBuilder *builder, uint32 node)
{
	builder->aim = node;
	fann_aim_at_node(&builder->target, &builder->graph.points, node);
}

static void
fuse_scores(FannBeam *beam, const uint32 *nodes, uint32 count, float *scores)
{
	const FannGraphBuilder *builder = beam->arg;

	builder->options.fuse(builder->options.fuse_arg, builder->aim, nodes, count,
						  scores);
}

/* Put the distances from a node to some others in scores. */
static void
score_from(FannGraphBuilder *builder, uint32 node, const uint32 *others,
		   uint32 count, float *scores)
{
	aim_at(builder, node);
	fann_score_nodes(&builder->target, &builder->graph.points, others, count,
					 scores);
	if (builder->options.fuse)
		fuse_scores(&builder->beam, others, count, scores);
}

/* Take on candidates for a node's list, and return the labels of them all. */
static uint64
load_candidates(FannGraphBuilder *builder, uint32 node, const FannHit *hits,
				uint32 count)
{
	const FannLabelSets *sets = builder->options.labels;
	uint64				 all = 0;

	for (uint32 i = 0; i < count; i++)
	{
		uint32 other = fann_hit_node(hits[i]);
		uint64 shared = UNFILTERED;

		if (sets)
			shared |= fann_common_labels(fann_row_labels(sets, node),
										 fann_row_labels(sets, other))
					  << 1;
		builder->nodes[i] = other;
		builder->distances[i] = fann_hit_score(hits[i]);
		builder->labels[i] = (FannCandidateLabels) {shared, shared};
		all |= shared;
	}
	return all;
}

/* Count a new link towards its labels' quotas. */
static void
charge_link(const FannGraphOptions *options, Quotas *quotas, uint64 labels)
{
	for (; labels != 0; labels &= labels - 1)
	{
		int	   bit = pg_rightmost_one_pos64(labels);
		uint32 nlinks = ++quotas->nlinks[bit];

		if (nlinks == quotas->reserve)
			quotas->owed &= ~(UINT64CONST(1) << bit);
		if (nlinks == options->label_degree)
			quotas->open &= ~(UINT64CONST(1) << bit);
	}
}

/*
 * The labels that may have one of the slots left, given what others are owed.
 */
static uint64
labels_with_room(const Quotas *quotas, uint32 free_slots)
{
	uint32 debt = 0;

	for (uint64 owed = quotas->owed; owed != 0; owed &= owed - 1)
		debt += quotas->reserve - quotas->nlinks[pg_rightmost_one_pos64(owed)];
	return quotas->open & (free_slots > debt ? PG_UINT64_MAX : quotas->owed);
}

/* Bring to the front the nearest candidate that is no spare, if any. */
static void
skip_spares(FannGraphBuilder *builder, uint32 count)
{
	uint32 first = 0;

	while (first < count && builder->labels[first].spare)
		first++;
	if (first > 0 && first < count)
	{
		uint32				node = builder->nodes[first];
		float				distance = builder->distances[first];
		FannCandidateLabels labels = builder->labels[first];

		memmove(builder->nodes + 1, builder->nodes, first * sizeof(node));
		memmove(builder->distances + 1, builder->distances,
				first * sizeof(distance));
		memmove(builder->labels + 1, builder->labels, first * sizeof(labels));
		builder->nodes[0] = node;
		builder->distances[0] = distance;
		builder->labels[0] = labels;
	}
}

/*
 * Make a node's list from candidates, nearest first.  Each one kept rules out
 * its twins, and the farther ones that are nearer to it than to the node, by a
 * factor of alpha.  Those that need the factor only fill spare slots, unless
 * the labels' quotas decide that.
 */
static void
choose_links(FannGraphBuilder *builder, uint32 node, const FannHit *hits,
			 uint32 count)
{
	const FannGraphOptions *options = &builder->options;
	uint32				   *list = fann_node_list(&builder->graph, node);
	uint32				   *nodes = builder->nodes;
	float				   *distances = builder->distances;
	float				   *scores = builder->scores;
	FannCandidateLabels	   *labels = builder->labels;
	uint64					all = load_candidates(builder, node, hits, count);
	Quotas					quotas = {.owed = all, .open = all};
	uint32					nlinks = 0;

	quotas.reserve = Max(options->degree / pg_popcount64(all | UNFILTERED), 1);
	if (options->labels)
		quotas.reserve = Min(quotas.reserve, options->label_degree);
	while (count > 0)
	{
		FannCandidateLabels kept;
		float				reach;
		uint32				left = 0;
		uint64				room;

		if (options->labels == NULL)
			skip_spares(builder, count);
		kept = labels[0];
		reach = distances[0];
		list[nlinks++] = nodes[0];
		if (nlinks == options->degree)
			break;
		charge_link(options, &quotas, kept.needed);
		room = labels_with_room(&quotas, options->degree - nlinks);
		score_from(builder, nodes[0], nodes + 1, count - 1, scores + 1);
		all = 0;
		for (uint32 i = 1; i < count; i++)
		{
			float  gap = distances[i] < reach ? 0 : distances[i];
			bool   near = (options->alpha * scores[i] < gap) | (scores[i] == 0);
			uint64 needed = labels[i].needed & room & ~(near ? kept.shared : 0);

			nodes[left] = nodes[i];
			distances[left] = distances[i];
			labels[left] = (FannCandidateLabels) {
				labels[i].shared, needed, labels[i].spare | (scores[i] < gap)};
			left += needed != 0;
			all |= needed;
		}
		quotas.owed &= all;
		count = left;
	}
	while (nlinks < builder->graph.slots)
		list[nlinks++] = FANN_NO_NODE;
}

static void
prune_links(FannGraphBuilder *builder, uint32 node)
{
	uint32	links[FANN_MAX_SLOTS];
	FannHit hits[FANN_MAX_SLOTS];
	uint32	count = fann_read_links(&builder->graph, node, links);

	score_from(builder, node, links, count, builder->scores);
	for (uint32 i = 0; i < count; i++)
		hits[i] = fann_hit(builder->scores[i], links[i]);
	fann_sort_hits(hits, count);
	choose_links(builder, node, hits, count);
}

/* Add a link that is not there yet, and prune if that fills the list. */
void
fann_graph_link(FannGraphBuilder *builder, uint32 from, uint32 to)
{
	uint32 nlinks = fann_count_links(&builder->graph, from);

	fann_node_list(&builder->graph, from)[nlinks++] = to;
	if (nlinks == builder->graph.slots)
		prune_links(builder, from);
}

/* Link a new node both ways with some of the distinct hits, nearest first. */
void
fann_graph_insert(FannGraphBuilder *builder, uint32 node, const FannHit *hits,
				  uint32 count)
{
	const uint32 *list = fann_node_list(&builder->graph, node);

	fann_set_bit(builder->linked, node);
	choose_links(builder, node, hits, count);
	for (uint32 i = 0; list[i] != FANN_NO_NODE; i++)
		fann_graph_link(builder, list[i], node);
}

/* The nodes nearest to one, as the builder's beam finds them. */
const FannHit *
fann_graph_search(FannGraphBuilder *builder, uint32 node, const uint32 *starts,
				  uint32 nstarts, uint32 *count)
{
	fann_pause();
	aim_at(builder, node);
	fann_beam_reset(&builder->beam);
	fann_beam_start(&builder->beam, starts, nstarts);
	fann_beam_run(&builder->beam);
	return fann_beam_finish(&builder->beam, count);
}

/*
 * Search for a node, starting from node 0 and from the eligible ones among
 * those a multiple of stride away.
 */
static const FannHit *
find_nearest(FannGraphBuilder *builder, uint32 node, uint32 stride,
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
	return fann_graph_search(builder, node, starts, nstarts, count);
}

static void
insert_node(FannGraphBuilder *builder, uint32 node, uint32 stride)
{
	uint32		   count;
	const FannHit *hits =
		find_nearest(builder, node, stride, builder->linked, &count);

	if (fann_hit_score(hits[0]) == 0)
		fann_node_list(&builder->graph, node)[0] = fann_hit_node(hits[0]);
	else
		fann_graph_insert(builder, node, hits, count);
}

/*
 * Link to a node that nothing reachable links to.  If that displaces a link,
 * the node takes it over, so whatever could be reached still can.
 */
static void
attach_node(FannGraphBuilder *builder, uint32 node, uint32 parent)
{
	uint32	last = builder->options.degree - 1;
	uint32 *slot = fann_node_list(&builder->graph, parent) +
				   Min(fann_count_links(&builder->graph, parent), last);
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
attach_unreached(FannGraphBuilder *builder)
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
		while (i < count &&
			   fann_count_links(&builder->graph, fann_hit_node(hits[i])) ==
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
attach_twins(FannGraphBuilder *builder)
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

/* There must be at least one point.  Node 0 is in the graph from the start. */
FannGraphBuilder *
fann_graph_begin(const FannPoints *points, const FannGraphOptions *options)
{
	FannGraphBuilder *builder = palloc_object(FannGraphBuilder);
	uint32			  slots = fann_build_slots(options->degree);
	size_t			  size = (size_t) points->count * slots * sizeof(uint32);
	uint32			  max_candidates = fann_max_candidates(options);

	Assert(options->degree >= 3 && slots <= FANN_MAX_SLOTS);
	*builder = (FannGraphBuilder) {
		.options = *options,
		.graph = {*points, slots, palloc_extended(size, MCXT_ALLOC_HUGE)},
		.target = fann_node_target(points->segment),
		.linked = fann_new_bits(points->count),
		.nodes = palloc_array(uint32, max_candidates),
		.distances = palloc_array(float, max_candidates),
		.scores = palloc_array(float, max_candidates),
		.labels = palloc_array(FannCandidateLabels, max_candidates),
	};
	memset(builder->graph.lists, 0xFF, size); /* FANN_NO_NODE */
	builder->beam =
		fann_beam(&builder->graph, &builder->target, options->width);
	builder->beam.adjust = options->fuse ? fuse_scores : NULL;
	builder->beam.arg = builder;
	fann_set_bit(builder->linked, 0);
	return builder;
}

/*
 * Prune the lists to the degree, and make every node reachable from node 0.
 * The lists have more slots than links.
 */
FannGraph
fann_graph_end(FannGraphBuilder *builder)
{
	for (uint32 node = 0; node < builder->graph.points.count; node++)
	{
		if (fann_count_links(&builder->graph, node) > builder->options.degree)
			prune_links(builder, node);
		fann_pause();
	}
	attach_unreached(builder);
	attach_twins(builder);
	return builder->graph;
}

FannGraph
fann_build_graph(const FannPoints *points, const FannGraphOptions *options)
{
	FannGraphBuilder *builder = fann_graph_begin(points, options);

	for (uint32 stride = pg_prevpower2_32(points->count); stride > 0;
		 stride /= 2)
	{
		for (uint32 node = stride; node < points->count; node += 2 * stride)
			insert_node(builder, node, stride);
	}
	return fann_graph_end(builder);
}
