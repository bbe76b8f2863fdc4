/*
 * order.h
 *	  Find the distance that a query sorts by, and how many rows it takes.
 */
#ifndef FANN_ORDER_H
#define FANN_ORDER_H

#include "nodes/pathnodes.h"

typedef struct FannOrder
{
	OpExpr *distance;
	Expr   *vector; /* its arguments */
	Expr   *query;
} FannOrder;

extern bool fann_match_order(PlannerInfo *root, IndexOptInfo *index,
							 FannOrder *order);
extern bool fann_limit_applies(PlannerInfo *root, RelOptInfo *rel);

#endif
