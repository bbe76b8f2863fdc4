/*
 * path.c
 *	  Offer the planner our scan, and turn it into a plan.
 *
 * One path stands for all the indexes that can give the order.  The scan
 * chooses among them when it starts.
 */
#include "postgres.h"

#include "catalog/pg_am_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "am/am.h"
#include "plan/cost.h"
#include "plan/order.h"
#include "plan/path.h"
#include "router/settings.h"

/* A path's custom_private: what the plan's fields of these names will hold. */
enum
{
	PATH_PRIVATE,
	PATH_EXPRS,
	PATH_SCAN_TLIST,
};

static set_rel_pathlist_hook_type next_hook;

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		  List *clauses, List *children)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = extract_actual_clauses(clauses, false);
	scan->scan.scanrelid = rel->relid;
	scan->flags = path->flags;
	scan->methods = &fann_scan_methods;
	scan->custom_private = list_nth(path->custom_private, PATH_PRIVATE);
	scan->custom_exprs = list_nth(path->custom_private, PATH_EXPRS);
	scan->custom_scan_tlist = list_nth(path->custom_private, PATH_SCAN_TLIST);
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = FANN_SCAN_NAME,
	.PlanCustomPath = make_plan,
};

/*
 * The columns in use and then the distance, so that it is computed once.  NIL
 * where the scan slot must hold the table's row as it is.
 */
static List *
make_scan_tlist(PlannerInfo *root, RelOptInfo *rel, List *quals,
				const FannOrder *order)
{
	List *columns = pull_var_clause(
		(Node *) list_make3(rel->reltarget->exprs, quals, order->vector),
		PVC_INCLUDE_PLACEHOLDERS);

	/* EvalPlanQual puts rows of the table in the slot. */
	if (root->rowMarks != NIL || root->parse->commandType != CMD_SELECT)
		return NIL;
	foreach_ptr(Node, column, columns)
	{
		if (!IsA(column, Var) || ((Var *) column)->varattno <= 0)
			return NIL;
	}
	return add_to_flat_tlist(NIL, lappend(columns, order->distance));
}

static bool
contains_expr(Node *node, void *expr)
{
	return node != NULL && (equal(node, expr) ||
							expression_tree_walker(node, contains_expr, expr));
}

static List *
make_first_exprs(const PlannerInfo *root, const FannOrder *order, bool bounded)
{
	Node		*unknown = (Node *) makeNullConst(INT8OID, -1, InvalidOid);
	const Query *query = root->parse;

	return list_make4(
		order->vector, order->query, bounded ? query->limitCount : unknown,
		bounded && query->limitOffset ? query->limitOffset : unknown);
}

/*
 * Other indexes' ordered scans, such as pgvector's, can come up short, which no
 * cost accounts for.  Whoever made one of ours wants a full answer.
 */
static void
remove_rival_paths(RelOptInfo *rel, const PathKey *pathkey)
{
	foreach_ptr(Path, path, rel->pathlist)
	{
		if (IsA(path, IndexPath) &&
			((IndexPath *) path)->indexorderbys != NIL &&
			path->pathkeys != NIL && linitial(path->pathkeys) == pathkey)
			rel->pathlist = foreach_delete_current(rel->pathlist, path);
	}
}

static void
add_scan_path(PlannerInfo *root, RelOptInfo *rel, List *indexes,
			  const FannOrder *order)
{
	CustomPath	*path = makeNode(CustomPath);
	List		*quals = extract_actual_clauses(rel->baserestrictinfo, false);
	List		*scan_tlist = make_scan_tlist(root, rel, quals, order);
	bool		 bounded = fann_limit_applies(root, rel);
	bool		 sorts_further = list_length(root->query_pathkeys) > 1;
	List		*exprs = make_first_exprs(root, order, bounded);
	FannCost	 cheapest = {.startup = INFINITY};
	FannScanSpec spec = {
		.distance_function = get_opcode(order->distance->opno),
		.distance_in_qual =
			scan_tlist != NIL && contains_expr((Node *) quals, order->distance),
		.reads_past_limit =
			sorts_further || root->parse->limitOption == LIMIT_OPTION_WITH_TIES,
		.hide_counts = root->qual_security_level > 0};

	foreach_node(IndexOptInfo, index, indexes)
	{
		FannClauses clauses = fann_match_clauses(index, &exprs);
		FannCost	cost = fann_estimate_cost(root, index, &clauses, bounded);
		FannIndexSpec *index_spec = palloc_object(FannIndexSpec);

		*index_spec = (FannIndexSpec) {
			index->indexoid, (int) (cost.pass_rate * FANN_PASS_RATE_SCALE),
			clauses.conditions};
		spec.indexes = lappend(spec.indexes, index_spec);
		if (cost.startup < cheapest.startup)
			cheapest = cost;
	}

	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.rows = rel->rows;
	path->path.pathkeys = list_copy_head(root->query_pathkeys, 1);
	path->path.startup_cost = cheapest.startup;
	/* Unless a Sort might be put on top, nothing reads past the LIMIT. */
	path->path.total_cost =
		bounded && !sorts_further ? cheapest.startup : cheapest.total;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->methods = &path_methods;
	path->custom_private = list_make3(fann_pack_spec(&spec), exprs, scan_tlist);

	remove_rival_paths(rel, linitial(root->query_pathkeys));
	add_path(rel, &path->path);
}

static bool
is_servable(const PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte)
{
	return fann_enable && enable_indexscan && root->query_pathkeys != NIL &&
		   rel->indexlist != NIL && !rte->inh && rte->tablesample == NULL &&
		   rel->lateral_relids == NULL && !IS_DUMMY_REL(rel);
}

static void
consider_scan(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	List	 *indexes = NIL;
	FannOrder order = {0};

	if (next_hook)
		next_hook(root, rel, rti, rte);
	if (!is_servable(root, rel, rte))
		return;

	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		FannOrder own;

		if (!fann_is_our_index_info(index) || index->hypothetical ||
			(index->indpred != NIL && !index->predOK) ||
			!fann_match_order(root, index, &own) ||
			(indexes != NIL && own.distance != order.distance))
			continue;
		order = own;
		indexes = lappend(indexes, index);
	}
	if (indexes != NIL && get_rel_relam(rte->relid) == HEAP_TABLE_AM_OID)
		add_scan_path(root, rel, indexes, &order);
}

/* The library is loaded when an index is first opened: in time for this hook.
 */
void
fann_install_planner_hook(void)
{
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = consider_scan;
}
