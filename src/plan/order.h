/*
 * order.h
 *	  Find the distance that a query sorts by.
 */
#ifndef FANN_ORDER_H
#define FANN_ORDER_H

#include "plan/distance.h"

typedef struct FannOrder
{
	FannMeasure measure;
	bool		nans_first;
	bool		nulls_first;
} FannOrder;

/* From the farthest miss to a match. */
typedef enum FannOrderMatch
{
	FANN_ORDER_OTHER,
	FANN_ORDER_PADDED, /* "+ 0", which asks for a sort */
	FANN_ORDER_FARTHEST_FIRST,
	FANN_ORDER_MATCHES,
} FannOrderMatch;

extern List *fann_class_members(EquivalenceClass *class, RelOptInfo *rel);
extern Oid fann_index_operator(const IndexOptInfo *index);
extern FannOrderMatch fann_match_order(IndexOptInfo	 *index,
									   const PathKey *pathkey,
									   FannOrder	 *order);

#endif
