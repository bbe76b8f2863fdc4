/*
 * graph.h
 *	  A directed graph over points, in memory or in a segment's file.
 */
#ifndef FANN_GRAPH_H
#define FANN_GRAPH_H

#include "engine/points.h"
#include "store/writer.h"

#define FANN_NO_NODE   PG_UINT32_MAX
#define FANN_MAX_SLOTS 256

/*
 * Each node has a list of so many slots: its links, then FANN_NO_NODE.  Every
 * node of a finished graph can be reached from node 0.
 */
typedef struct FannGraph
{
	FannPoints points;
	uint32	   slots;
	uint32	  *lists; /* NULL if they are in the file */
	uint64	   offset;
} FannGraph;

/* Stored on disk. */
typedef struct FannGraphRef
{
	uint64 offset;
	uint32 nnodes;
	uint32 slots;
} FannGraphRef;

StaticAssertDecl(sizeof(FannGraphRef) == 16, "FannGraphRef changed");

extern FannGraphRef fann_write_graph(FannWriter *writer, const FannGraph *graph,
									 uint32 slots);
extern FannGraphRef fann_write_ordered_graph(FannWriter		 *writer,
											 const FannGraph *graph,
											 uint32			  slots);
extern bool fann_open_graph(FannGraph *graph, const FannPoints *points,
							const FannGraphRef *ref);
extern uint32 fann_read_links(const FannGraph *graph, uint32 node,
							  uint32 *links);
extern void fann_prefetch_links(const FannGraph *graph, uint32 node);
extern uint32 fann_mark_reachable(const FannGraph *graph, uint32 start,
								  uint64 *reached, uint32 *stack);
extern void fann_verify_graph(const FannGraph *graph);

/* The graph must be in memory. */
static inline uint32 *
fann_node_list(const FannGraph *graph, uint32 node)
{
	return graph->lists + (size_t) node * graph->slots;
}

#endif
