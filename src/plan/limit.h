/*
 * limit.h
 *	  Work out what a query's LIMIT means for a scan.
 */
#ifndef FANN_LIMIT_H
#define FANN_LIMIT_H

#include "plan/order.h"

typedef enum FannLimitUse
{
	FANN_LIMIT_DIRECT,	 /* it counts the scan's rows */
	FANN_LIMIT_RANKED,	 /* likewise, once they have been numbered */
	FANN_LIMIT_FILTERED, /* joins or row locks come between */

	/* With these, the scan must be exact. */
	FANN_LIMIT_NONE,
	FANN_LIMIT_VOLATILE,
	FANN_LIMIT_OBSCURED, /* by grouping and the like */
} FannLimitUse;

extern FannLimitUse fann_limit_use(PlannerInfo *root, const RelOptInfo *rel,
								   const FannOrder *order);
extern bool fann_limit_allows_joining_last(const PlannerInfo *root,
										   const RelOptInfo	 *rel,
										   const FannOrder	 *order);
extern bool fann_reads_past_limit(const PlannerInfo *root);
extern double fann_estimate_limit(PlannerInfo *root);

#endif
