/*
 * node.h
 *	  The scan node's state.
 */
#ifndef FANN_NODE_H
#define FANN_NODE_H

#include "exec/ranking.h"
#include "exec/spec.h"

typedef struct FannScanState
{
	CustomScanState base;
	FannScanSpec	spec;
	FannFinder		finder;

	FannRecheck recheck;
	List
		*exprs; /* an ExprState for each of custom_exprs but the row's vector */

	/* These last from the first row of a scan until the next rescan. */
	MemoryContext  scan_context;
	NullableDatum *values; /* of custom_exprs, but for the row's vector */
	FannQuery	   query;
	FannRanking	  *ranking;

	bool has_parameters; /* false in EXPLAIN (GENERIC_PLAN) */
} FannScanState;

static inline bool
fann_is_our_scan(const PlanState *node)
{
	return IsA(node, CustomScanState) &&
		   ((CustomScan *) node->plan)->methods == &fann_scan_methods;
}

extern FannDemand fann_bind_values(FannScanState *state, bool with_query);

/* explain.c */
extern void fann_explain(CustomScanState *node, List *ancestors,
						 struct ExplainState *es);

#endif
