/*
 * expr.h
 *	  Which expressions a scan can evaluate when it starts.
 */
#ifndef FANN_EXPR_H
#define FANN_EXPR_H

#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

/*
 * Is it the same for every row of one scan of rel?  It may refer to other
 * tables, which the scan must then take as parameters.
 */
static inline bool
fann_is_fixed_for(const RelOptInfo *rel, Node *expr)
{
	if (expr == NULL || IsA(expr, Const) || IsA(expr, Param))
		return true;
	return !bms_overlap(pull_varnos(NULL, expr), rel->relids) &&
		   !contain_volatile_functions(expr) && !contain_subplans(expr) &&
		   !contain_agg_clause(expr) && !contain_window_function(expr) &&
		   !expression_returns_set(expr);
}

#endif
