/*
 * join.h
 *	  The rows that have all of some terms, or any of them.
 *
 * An AND may also have ranges.
 */
#ifndef FANN_JOIN_H
#define FANN_JOIN_H

#include "nodes/pg_list.h"

#include "store/ranges.h"

/* Dead rows are included throughout. */
typedef struct FannJoin
{
	FannSegment		  *segment;
	bool			   any;
	int				   nitems;
	int				   nplain;
	List			  *spans;						 /* FannSpans, of an AND */
	FannDictionaryItem items[FLEXIBLE_ARRAY_MEMBER]; /* the plain come last */
} FannJoin;

extern FannJoin *fann_join(FannSegment *segment, bool any,
						   const FannTerm *terms, int nterms);
extern void fann_join_add_range(FannJoin *join, FannRange range);
extern FannRowSet fann_join_rows(const FannJoin *join);
extern FannRowSet fann_join_intersect(const FannJoin *join, FannRowSet set);

extern bool fann_join_is_dense(const FannJoin *join);

/* These need an OR, or a dense AND. */
extern void fann_join_fill(const FannJoin *join, uint32 from, uint32 end,
						   uint64 *bits);
extern uint64 *fann_join_cells(const FannJoin *join);

#endif
