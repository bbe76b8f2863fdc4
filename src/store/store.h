/*
 * store.h
 *	  One consistent view of an index: its segments and its tail.
 */
#ifndef FANN_STORE_H
#define FANN_STORE_H

#include "store/segment.h"
#include "store/tail.h"

typedef struct FannStore
{
	Relation	 index;
	FannMeta	*meta;
	int			 nsegments;
	FannSegment *segments[FANN_MAX_SEGMENTS]; /* most rows first */
} FannStore;

/* For searches; see cache.c. */
extern void fann_cache_trim(void);
extern FannStore *fann_store_open(Relation index);
extern bool fann_store_overtaken(const FannStore *store);

/* How often a search may start again before it gives up. */
#define FANN_MAX_RESTARTS 100

/* For maintenance; see hold.c. */
extern FannStore *fann_store_hold(Relation				 index,
								  const FannTailVisitor *visitor);
extern void fann_store_release(FannStore *store);

#endif
