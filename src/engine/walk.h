/*
 * walk.h
 *	  What the searches of the graph engines have in common.
 */
#ifndef FANN_WALK_H
#define FANN_WALK_H

#include "engine/beam.h"
#include "engine/cells.h"

/* One search, of one graph or several. */
typedef struct FannWalk
{
	FannSearch *search;
	FannTarget	target;
	uint32		nmatches; /* that are ranked */
	uint32		width;	  /* of a beam: the effort, scaled to k */
	uint32		budget;	  /* nodes that may yet be scored */
	FannHome	home;	  /* if oriented */

	/* Found so far, perhaps more than once. */
	FannHit *hits; /* rows, with their codes' scores */
	uint32	 nhits;
	uint32	*rows; /* those with no such score */
	uint32	 nrows;
} FannWalk;

extern FannWalk fann_walk(FannSearch *search);
extern void fann_walk_orient(FannWalk *walk);
extern bool fann_walk_is_hopeless(const FannWalk *walk, const FannGraph *graph);
extern FannBeam fann_walk_beam(FannWalk *walk, const FannGraph *graph);
extern void fann_walk_start_at_matches(FannWalk *walk, FannBeam *beam,
									   uint32 count);
extern bool fann_walk_run(FannWalk *walk, FannBeam *beam);
extern void fann_walk_add_rows(FannWalk *walk, const FannRowSet *set);
extern bool fann_walk_offer(FannWalk *walk);

#endif
