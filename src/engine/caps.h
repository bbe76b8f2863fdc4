/*
 * caps.h
 *	  The structure of the caps engine: an attribute frequency tree per cell.
 *
 * Such a tree only ever branches to one side, so it is a chain of buckets.  A
 * row is in the first bucket whose label it has, or else in the last.
 */
#ifndef FANN_CAPS_H
#define FANN_CAPS_H

#include "engine/engine.h"

/* With the last bucket, a tree's fit the bits of a word. */
#define FANN_CAPS_MAX_DEPTH 63

/* Stored on disk. */
typedef struct FannBucket
{
	FannTerm label; /* 0 in a tree's last */
	uint64	 sets;	/* the fann_set_mark() of each of its rows' label sets */
	uint32	 first; /* among the members */
	uint32	 count;
} FannBucket;

StaticAssertDecl(sizeof(FannBucket) == 24, "FannBucket changed");

typedef struct FannCaps
{
	uint32	   *tree_starts; /* ncells + 1 positions among the buckets */
	FannBucket *buckets;
	uint64		members; /* offset of the ranked rows' numbers, by bucket */
} FannCaps;

static inline uint64
fann_set_mark(FannTerm set)
{
	return UINT64CONST(1) << (set % 64);
}

/* caps_build.c */
extern uint64 fann_caps_build(const FannBuild *build);
extern void *fann_caps_open(FannSegment *segment, uint64 offset);
extern void fann_caps_verify(FannSegment *segment, const void *state);

#endif
