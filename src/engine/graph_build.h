/*
 * graph_build.h
 *	  Build a proximity graph in memory.
 */
#ifndef FANN_GRAPH_BUILD_H
#define FANN_GRAPH_BUILD_H

#include "engine/graph.h"

typedef struct FannGraphOptions
{
	uint32 degree; /* the most links that a node ends up with; at least 3 */
	uint32 width;  /* of the beam that finds a new node's neighbors */
	float  alpha;  /* at least 1; more keeps more of the longer links */
} FannGraphOptions;

extern FannGraph fann_build_graph(const FannPoints		 *points,
								  const FannGraphOptions *options);

#endif
