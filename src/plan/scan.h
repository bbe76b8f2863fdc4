/*
 * scan.h
 *	  Our path, and its plan.
 */
#ifndef FANN_SCAN_H
#define FANN_SCAN_H

#include "exec/spec.h"
#include "plan/limit.h"

typedef struct FannPath
{
	CustomPath	 base;
	FannOrder	 order;
	FannLimitUse limit_use;
	FannFlow	 flow;
	List		*indexes; /* FannIndexSpecs */
	int			 nthresholds;
	List		*exprs; /* for custom_exprs, less the LIMIT and OFFSET */
	double kept_share;	/* of its rows, those expected to reach the LIMIT */
	const struct FannPath *
		*chosen; /* if not NULL, set when it becomes a plan */
} FannPath;

extern const CustomPathMethods fann_path_methods;

static inline bool
fann_is_our_path(const Path *path)
{
	return IsA(path, CustomPath) &&
		   ((const CustomPath *) path)->methods == &fann_path_methods;
}

/* A scan that relax.c has passed over stays exact. */
static inline bool
fann_knows_limit(const FannPath *path)
{
	return path->limit_use == FANN_LIMIT_DIRECT ||
		   path->flow != FANN_FLOW_ORDERED;
}

#endif
