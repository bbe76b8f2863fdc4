/*
 * scan.c
 *	  Turn our path into a plan.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "plan/scan.h"

static bool
contains_expr(Node *node, void *expr)
{
	return node != NULL && (equal(node, expr) ||
							expression_tree_walker(node, contains_expr, expr));
}

static List *
add_columns(List *tlist, void *exprs)
{
	return add_to_flat_tlist(tlist,
							 pull_var_clause(exprs, PVC_INCLUDE_PLACEHOLDERS));
}

/*
 * The columns in use and then the distance, so that it is computed once.  NIL
 * where the scan slot must hold the table's row as it is.
 *
 * Most rows of a selective condition need neither the distance nor the other
 * columns, so tell the scan how far it gets without them.
 */
static List *
make_scan_tlist(const PlannerInfo *root, const FannPath *path, List *quals,
				FannScanSpec *spec)
{
	const FannMeasure *measure = &path->order.measure;
	List			  *tlist = NIL;
	int				   nquals = 0;
	int				   ncolumns;

	/* EvalPlanQual puts rows of the table in the slot. */
	if (root->rowMarks != NIL || root->parse->commandType != CMD_SELECT ||
		path->base.path.param_info != NULL)
		return NIL;

	foreach_ptr(Node, qual, quals)
	{
		if (contains_expr(qual, measure->distance))
			break;
		tlist = add_columns(tlist, qual);
		nquals++;
	}
	ncolumns = list_length(tlist);
	tlist =
		add_columns(tlist, list_make3(path->base.path.parent->reltarget->exprs,
									  quals, measure->vector));
	foreach_node(TargetEntry, column, tlist)
	{
		if (!IsA(column->expr, Var) || ((Var *) column->expr)->varattno <= 0)
			return NIL;
	}
	spec->quals_before_distance = nquals;
	spec->columns_before_distance = ncolumns;
	return add_to_flat_tlist(tlist, list_make1(measure->distance));
}

static List *
make_exprs(const Query *query, const FannPath *path)
{
	List *exprs = list_copy(path->exprs);

	if (fann_knows_limit(path))
	{
		lfirst(list_nth_cell(exprs, FANN_EXPR_LIMIT)) = query->limitCount;
		if (query->limitOffset)
			lfirst(list_nth_cell(exprs, FANN_EXPR_OFFSET)) = query->limitOffset;
	}
	return exprs;
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *base, List *tlist,
		  List *clauses, List *children)
{
	const FannPath *path = (FannPath *) base;
	CustomScan	   *scan = makeNode(CustomScan);
	List		   *quals = extract_actual_clauses(clauses, false);
	FannScanSpec	spec = {
		.distance_function = get_opcode(path->order.measure.distance->opno),
		.nans_first = path->order.nans_first,
		.nulls_first = path->order.nulls_first,
		.flow = path->flow,
		.reads_past_limit = fann_reads_past_limit(root),
		.kept_share = (int) (path->kept_share * FANN_PASS_RATE_SCALE),
		.nthresholds = path->nthresholds,
		.quals_before_distance = list_length(quals),
		/* Reading the table tests some rows again. */
		.may_read_table =
			quals != NIL && !contain_volatile_functions((Node *) quals) &&
			!contains_expr(linitial(quals), path->order.measure.vector),
		.hide_counts = root->qual_security_level > 0,
		.indexes = path->indexes};

	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = quals;
	scan->scan.scanrelid = rel->relid;
	scan->flags = base->flags;
	scan->methods = &fann_scan_methods;
	scan->custom_scan_tlist = make_scan_tlist(root, path, quals, &spec);
	scan->custom_exprs = make_exprs(root->parse, path);
	scan->custom_private = fann_pack_spec(&spec);
	if (path->chosen)
		*path->chosen = path;
	return &scan->scan.plan;
}

const CustomPathMethods fann_path_methods = {
	.CustomName = FANN_SCAN_NAME,
	.PlanCustomPath = make_plan,
};
