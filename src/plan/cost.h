/*
 * cost.h
 *	  Price a scan.
 */
#ifndef FANN_COST_H
#define FANN_COST_H

#include "plan/clause.h"

typedef struct FannCost
{
	double pass_rate; /* of the index's matches */
	Cost   startup;
	Cost   total;
} FannCost;

extern FannCost fann_estimate_cost(PlannerInfo *root, IndexOptInfo *index,
								   const FannClauses *clauses, List *thresholds,
								   bool bounded);

#endif
