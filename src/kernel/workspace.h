/*
 * workspace.h
 *	  Divide up memory that the caller provides.  Private to this folder.
 *
 * The code that lays out a workspace also measures it, when run with no memory,
 * so the two cannot disagree.
 */
#ifndef FANN_WORKSPACE_H
#define FANN_WORKSPACE_H

/* Loads that straddle cache lines are half as fast. */
#define FANN_CACHE_LINE 64

typedef struct FannWorkspace
{
	char  *memory; /* aligned to a cache line, or NULL to measure */
	size_t used;
} FannWorkspace;

static inline void *
fann_reserve(FannWorkspace *space, size_t count, size_t size)
{
	void *start = space->memory ? space->memory + space->used : NULL;

	space->used += TYPEALIGN(FANN_CACHE_LINE, count * size);
	return start;
}

/* The floats from one vector to the next, if each starts a cache line. */
static inline size_t
fann_vector_stride(int dims)
{
	return TYPEALIGN(FANN_CACHE_LINE / sizeof(float), dims);
}

#endif
