/*
 * acorn_search.h
 *	  The search that both ACORN engines make.
 */
#ifndef FANN_ACORN_SEARCH_H
#define FANN_ACORN_SEARCH_H

#include "engine/engine.h"
#include "engine/hnsw.h"

/* Stored on disk. */
typedef struct FannAcornHeader
{
	uint64 levels;	  /* from fann_write_levels() */
	uint32 degree;	  /* matches to go on to from a node */
	uint32 first_hop; /* where in a list the links for second hops begin */
} FannAcornHeader;

StaticAssertDecl(sizeof(FannAcornHeader) == 16, "FannAcornHeader changed");

#define FANN_ACORN_MIN_DEGREE 4
#define FANN_ACORN_MAX_DEGREE 128

/* For a FannEngine whose build returns the offset of a header. */
extern void *fann_acorn_open(FannSegment *segment, uint64 offset);
extern bool fann_acorn_search(FannSearch *search, const void *state);
extern void fann_acorn_verify(FannSegment *segment, const void *state);

#endif
