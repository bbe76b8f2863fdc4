/*
 * tail.h
 *	  The tail: the newest rows, in a chain of pages.
 */
#ifndef FANN_TAIL_H
#define FANN_TAIL_H

#include "store/meta.h"

extern uint64 fann_tail_append(Relation index, const FannEntry *entry);
extern void fann_tail_cut(Relation index);

typedef enum FannTailAccess
{
	FANN_TAIL_SEARCH,	/* without the seal lock; may be overtaken */
	FANN_TAIL_MAINTAIN, /* with it; checksums are checked */
} FannTailAccess;

/* Either function may be NULL. */
typedef struct FannTailVisitor
{
	/*
	 * In a search, this is called with a page locked.  Otherwise it is not,
	 * and may return true to mark the entry dead.
	 */
	bool (*entry)(const FannEntry *entry, void *arg);
	void (*block)(BlockNumber block, void *arg);
	void *arg;
} FannTailVisitor;

typedef struct FannTailWalk
{
	Relation		index;
	FannTailAccess	access;
	int				dims;
	uint64			number; /* of the next page */
	BlockNumber		block;
	uint64			end;  /* visit the entries that start before this page */
	uint64			last; /* of the tail */
	bool			overtaken;
	FannTailVisitor visitor;
} FannTailWalk;

extern FannTailWalk fann_tail_walk(Relation index, const FannMeta *meta,
								   FannTailAccess  access,
								   FannTailVisitor visitor);
extern void fann_tail_run(FannTailWalk *walk);

#endif
