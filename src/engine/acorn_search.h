/*
 * acorn_search.h
 *	  The search that both ACORN engines make.
 */
#ifndef FANN_ACORN_SEARCH_H
#define FANN_ACORN_SEARCH_H

#include "engine/engine.h"
#include "engine/hnsw.h"

#define FANN_ACORN_MIN_DEGREE 4
#define FANN_ACORN_MAX_DEGREE 128

/* For an engine's build.  write_level is passed the build's options. */
extern uint64 fann_acorn_write(const FannBuild *build, uint32 degree,
							   FannLevelWriter write_level);

/* The rest of a FannEngine. */
extern void *fann_acorn_open(FannSegment *segment, uint64 offset);
extern bool fann_acorn_search(FannSearch *search, const void *state);
extern void fann_acorn_verify(FannSegment *segment, const void *state);

#endif
