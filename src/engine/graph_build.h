/*
 * graph_build.h
 *	  Build a proximity graph in memory.
 */
#ifndef FANN_GRAPH_BUILD_H
#define FANN_GRAPH_BUILD_H

#include "engine/beam.h"
#include "engine/labelsets.h"

/* Of a node's labels, only so many of the commonest are given links. */
#define FANN_MAX_NODE_LABELS 63

typedef struct FannGraphOptions
{
	uint32 degree; /* the most links that a node ends up with; at least 3 */
	uint32 width;  /* of the beam that finds a new node's neighbors */
	float  alpha;  /* at least 1; more keeps more of the longer links */

	/* If given, each label's rows are to form a graph by themselves too. */
	const FannLabelSets *labels;
	uint32 label_degree; /* links enough for any one of those graphs */

	/* If given, changes the distances from a row to others. */
	void (*fuse)(const void *arg, uint32 row, const uint32 *others,
				 uint32 count, float *distances);
	const void *fuse_arg;
} FannGraphOptions;

/* While it is being built, a list may outgrow the degree. */
static inline uint32
fann_build_slots(uint32 degree)
{
	return degree + degree / 4 + 1;
}

/* A node's list, its row number, weight and place on a stack, and some bits. */
static inline size_t
fann_node_build_bytes(uint32 degree)
{
	return (fann_build_slots(degree) + 4) * sizeof(uint32);
}

extern FannGraph fann_build_graph(const FannPoints		 *points,
								  const FannGraphOptions *options);

/*
 * How many of so many nodes a walk should start from, to land in the right
 * cluster of a graph that has no levels above it.
 */
static inline uint32
fann_flat_starts(uint32 nnodes)
{
	return Min((uint32) sqrt(nnodes) / 2 + 1, FANN_MAX_SLOTS);
}

/*
 * The steps of a build, for graphs that find their links some other way.  With
 * labels or fuse, the points must be all the ranked rows.
 */
typedef struct FannGraphBuilder
{
	FannGraphOptions options;
	FannGraph		 graph;
	FannTarget		 target;
	uint32			 aim; /* the target's node */
	FannBeam		 beam;
	uint64			*linked; /* the nodes in the graph so far; never twins */

	/* Candidates for one node's list. */
	uint32					   *nodes;
	float					   *distances; /* from that node */
	float					   *scores;
	struct FannCandidateLabels *labels;
} FannGraphBuilder;

extern FannGraphBuilder *fann_graph_begin(const FannPoints		 *points,
										  const FannGraphOptions *options);
extern const FannHit *fann_graph_search(FannGraphBuilder *builder, uint32 node,
										const uint32 *starts, uint32 nstarts,
										uint32 *count);
extern void fann_graph_insert(FannGraphBuilder *builder, uint32 node,
							  const FannHit *hits, uint32 count);
extern void fann_graph_link(FannGraphBuilder *builder, uint32 from, uint32 to);
extern uint32 fann_count_links(const FannGraph *graph, uint32 node);
extern FannGraph fann_graph_end(FannGraphBuilder *builder);

/* The most hits that fann_graph_insert() takes. */
static inline uint32
fann_max_candidates(const FannGraphOptions *options)
{
	return Max(options->width, FANN_MAX_SLOTS) * (options->labels ? 4 : 1);
}

#endif
