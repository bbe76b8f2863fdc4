/*
 * join.h
 *	  The rows that have all of some terms, or any of them.
 */
#ifndef FANN_JOIN_H
#define FANN_JOIN_H

#include "store/rowset.h"
#include "store/segment.h"

/* Dead rows are included throughout. */
typedef struct FannJoin
{
	FannSegment		  *segment;
	bool			   any;
	int				   nitems;
	int				   nplain;
	FannDictionaryItem items[FLEXIBLE_ARRAY_MEMBER]; /* the plain come last */
} FannJoin;

extern FannJoin *fann_join(FannSegment *segment, bool any,
						   const FannTerm *terms, int nterms);
extern FannRowSet fann_join_rows(const FannJoin *join);
extern FannRowSet fann_join_intersect(const FannJoin *join, FannRowSet set);

/* These need an OR, or an AND of plain postings. */
extern void fann_join_fill(const FannJoin *join, uint32 from, uint32 end,
						   uint64 *bits);
extern uint64 *fann_join_cells(const FannJoin *join);

#endif
