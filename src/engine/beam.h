/*
 * beam.h
 *	  Walk a graph towards a target, nearest node first.
 */
#ifndef FANN_BEAM_H
#define FANN_BEAM_H

#include "engine/graph.h"

/* A score and a node in one number, which sorts by both even if one is NaN. */
typedef uint64 FannHit;

typedef struct FannHitHeap
{
	FannHit *hits; /* least first */
	uint32	 count;
	uint32	 capacity;
} FannHitHeap;

typedef struct FannBeam
{
	const FannGraph *graph;
	FannTarget		*target;
	uint32			 width; /* wanted nodes to find */

	/* The caller may set these before starting. */
	const uint64 *wanted;	  /* a bit per row; NULL for all */
	uint32		  absent_row; /* never scored or expanded */
	uint32		  max_ties;	  /* wanted nodes to take from a chain of twins */
	uint32		  budget;	  /* nodes to score */

	/*
	 * Lists where to go from a node, in place of its links; at most
	 * FANN_MAX_SLOTS.
	 */
	uint32 (*expand)(struct FannBeam *beam, uint32 node, uint32 *nodes);
	/* Changes nodes' scores. */
	void (*adjust)(struct FannBeam *beam, const uint32 *nodes, uint32 count,
				   float *scores);
	void *arg; /* for those two */

	uint64	   *visited;
	uint32	   *trail; /* the nodes scored */
	uint32		nscored;
	uint32		max_scored;
	FannHitHeap frontier;
	FannHitHeap found; /* complemented, so the farthest is first */
	uint32		tie_key;
	uint32		nties;
} FannBeam;

extern FannBeam fann_beam(const FannGraph *graph, FannTarget *target,
						  uint32 width);
extern void fann_beam_reset(FannBeam *beam);
extern void fann_beam_start(FannBeam *beam, const uint32 *nodes, uint32 count);
extern bool fann_beam_run(FannBeam *beam);
extern const FannHit *fann_beam_finish(FannBeam *beam, uint32 *count);
extern void fann_sort_hits(FannHit *data, size_t n);

#define FANN_SIGN_BIT 0x80000000U

static inline FannHit
fann_hit(float score, uint32 node)
{
	uint32 bits;

	memcpy(&bits, &score, sizeof(bits));
	bits = bits & FANN_SIGN_BIT ? ~bits : bits | FANN_SIGN_BIT;
	return (uint64) bits << 32 | node;
}

static inline uint32
fann_hit_node(FannHit hit)
{
	return (uint32) hit;
}

static inline float
fann_hit_score(FannHit hit)
{
	uint32 bits = hit >> 32;
	float  score;

	bits = bits & FANN_SIGN_BIT ? bits & ~FANN_SIGN_BIT : ~bits;
	memcpy(&score, &bits, sizeof(score));
	return score;
}

#endif
