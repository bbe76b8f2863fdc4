/*
 * points.h
 *	  Rows of a segment as the nodes of a graph, and distances to them.
 */
#ifndef FANN_POINTS_H
#define FANN_POINTS_H

#include "engine/query.h"
#include "store/segment.h"

/* Some ranked rows, numbered from 0 in the segment's order. */
typedef struct FannPoints
{
	const FannSegment *segment;
	uint32			   count;
	const uint32	  *rows; /* NULL if they are all of them */

	/* Only in a build, and shared with samples. */
	uint32		 ncodes;
	void		*codes; /* a cache, with each row at its number modulo ncodes */
	uint32		*cached_rows;
	const float *weights; /* by row, 1 / |x|^2; only under inner product */
} FannPoints;

/* What nodes are scored against: a query, or in a build another node. */
typedef struct FannTarget
{
	const FannQuery *query;
	float			*vector;
	double			 weight;
	FannReader		 reader; /* holds no page between calls */
} FannTarget;

extern FannPoints fann_ranked_points(const FannSegment *segment);
extern FannPoints fann_cached_points(const FannSegment *segment, size_t room);
extern FannPoints fann_sample_points(const FannPoints *points, uint32 stride);

extern FannTarget fann_query_target(const FannSegment *segment,
									const FannQuery	  *query);
extern FannTarget fann_node_target(const FannSegment *segment);
extern void fann_aim_at_node(FannTarget *target, const FannPoints *points,
							 uint32 node);
extern void fann_score_nodes(FannTarget *target, const FannPoints *points,
							 const uint32 *nodes, uint32 count, float *scores);

static inline uint32
fann_node_row(const FannPoints *points, uint32 node)
{
	return points->rows ? points->rows[node] : node;
}

#endif
