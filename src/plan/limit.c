/*
 * limit.c
 *	  Work out what a query's LIMIT means for a scan.
 *
 * A search can be approximate only if it knows how many rows are wanted, and
 * the answer depends on no others.  Each partition must be ready to supply them
 * all.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "utils/fmgroids.h"

#include "engine/engine.h"
#include "plan/expr.h"
#include "plan/limit.h"

/*
 * The planner rewrites min() to a subquery with LIMIT 1, but the user asked for
 * an exact value.  Only the name of its column gives it away.
 */
static bool
is_rewritten_min(const PlannerInfo *root)
{
	const List *columns = root->parse->targetList;
	const char *name =
		columns ? linitial_node(TargetEntry, columns)->resname : NULL;

	return root->parent_root != NULL && name != NULL &&
		   strcmp(name, "agg_target") == 0;
}

static bool
merges_or_multiplies_rows(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return query->groupClause != NIL || query->groupingSets != NIL ||
		   query->hasAggs || root->hasHavingQual ||
		   query->distinctClause != NIL || query->hasTargetSRFs ||
		   is_rewritten_min(root);
}

/* These depend on no later row. */
static bool
is_ranking(const Node *node)
{
	Oid function = IsA(node, WindowFunc) ?
					   ((const WindowFunc *) node)->winfnoid :
					   InvalidOid;

	return function == F_ROW_NUMBER || function == F_RANK_ ||
		   function == F_DENSE_RANK_;
}

static bool
has_other_window_function(Node *node, void *context)
{
	return node != NULL && (IsA(node, WindowFunc) ?
								!is_ranking(node) :
								expression_tree_walker(
									node, has_other_window_function, context));
}

/* Does the window only number the rows, and the LIMIT take the first? */
static bool
only_ranks(const PlannerInfo *root)
{
	const Query		   *query = root->parse;
	const WindowClause *window = linitial(query->windowClause);
	SortGroupClause	   *first;

	if (list_length(query->windowClause) > 1 ||
		window->partitionClause != NIL ||
		root->window_pathkeys != root->query_pathkeys ||
		has_other_window_function((Node *) root->processed_tlist, NULL))
		return false;
	if (root->sort_pathkeys == NIL ||
		linitial(root->sort_pathkeys) == linitial(root->window_pathkeys))
		return true;
	first = linitial(query->sortClause);
	return first->sortop == Int8LessOperator &&
		   is_ranking(get_sortgroupclause_expr(first, root->processed_tlist));
}

static bool
is_joined(const PlannerInfo *root, const RelOptInfo *rel)
{
	return !bms_equal(root->all_query_rels,
					  IS_OTHER_REL(rel) ? rel->top_parent_relids : rel->relids);
}

FannLimitUse
fann_limit_use(PlannerInfo *root, const RelOptInfo *rel, const FannOrder *order)
{
	const Query *query = root->parse;
	const Const *count = (Const *) query->limitCount;
	bool		 filtered = is_joined(root, rel) || query->rowMarks != NIL;

	if (count == NULL || (IsA(count, Const) && count->constisnull))
		return FANN_LIMIT_NONE;
	if (!fann_is_fixed_for(rel, query->limitCount) ||
		!fann_is_fixed_for(rel, query->limitOffset))
		return FANN_LIMIT_VOLATILE;
	if (merges_or_multiplies_rows(root))
		return FANN_LIMIT_OBSCURED;

	/* Arithmetic could make ties that the scan does not see. */
	if (query->hasWindowFuncs)
		return !filtered && order->measure.is_plain && only_ranks(root) ?
				   FANN_LIMIT_RANKED :
				   FANN_LIMIT_OBSCURED;
	if (root->sort_pathkeys != root->query_pathkeys ||
		(filtered && query->limitOption == LIMIT_OPTION_WITH_TIES))
		return FANN_LIMIT_OBSCURED;
	return filtered ? FANN_LIMIT_FILTERED : FANN_LIMIT_DIRECT;
}

/*
 * Given FANN_LIMIT_FILTERED: if rel is scanned for each combination of all the
 * other tables' rows, does every row that it gives reach the LIMIT?
 */
bool
fann_limit_allows_joining_last(const PlannerInfo *root, const RelOptInfo *rel,
							   const FannOrder *order)
{
	foreach_node(SpecialJoinInfo, join, root->join_info_list)
	{
		if (join->jointype != JOIN_SEMI)
			return false;
	}
	return rel->reloptkind == RELOPT_BASEREL && root->rowMarks == NIL &&
		   !root->hasLateralRTEs && root->placeholder_list == NIL &&
		   (order->measure.is_plain || !fann_reads_past_limit(root));
}

/* Does a node above the scan look for rows that tie with the last? */
bool
fann_reads_past_limit(const PlannerInfo *root)
{
	return list_length(root->query_pathkeys) > 1 ||
		   root->parse->hasWindowFuncs ||
		   root->parse->limitOption == LIMIT_OPTION_WITH_TIES;
}

static double
estimate_count(PlannerInfo *root, Node *expr, double otherwise)
{
	const Const *value = (Const *) (expr == NULL || IsA(expr, Const) ?
										expr :
										estimate_expression_value(root, expr));

	if (value == NULL || !IsA(value, Const) || value->constisnull)
		return otherwise;
	return Max((double) DatumGetInt64(value->constvalue), 0);
}

/* A generic plan's unknown LIMIT is far more often ten rows than a tenth. */
double
fann_estimate_limit(PlannerInfo *root)
{
	return clamp_row_est(
		estimate_count(root, root->parse->limitCount, FANN_CALIBRATED_K) +
		estimate_count(root, root->parse->limitOffset, 0));
}
