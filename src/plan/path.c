/*
 * path.c
 *	  Offer the planner our scan.
 *
 * One path stands for all the indexes that can give the order.  The scan
 * chooses among them when it starts.
 */
#include "postgres.h"

#include "catalog/pg_am_d.h"
#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "utils/lsyscache.h"

#include "am/am.h"
#include "plan/cost.h"
#include "plan/path.h"
#include "plan/relax.h"
#include "plan/scan.h"
#include "router/settings.h"

FannPathObserver fann_path_observer;

static set_rel_pathlist_hook_type	next_rel_hook;
static set_join_pathlist_hook_type	next_join_hook;
static create_upper_paths_hook_type next_upper_hook;

static Node *
make_double(double value)
{
	return (Node *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
							  Float8GetDatum(value), false, FLOAT8PASSBYVAL);
}

/* See FannExprPosition. */
static List *
make_first_exprs(const FannMeasure *order, List *thresholds)
{
	Node *unknown = (Node *) makeNullConst(INT8OID, -1, InvalidOid);
	List *exprs = list_make4(order->vector, order->query, unknown, unknown);

	foreach_ptr(FannThreshold, threshold, thresholds)
		exprs = list_concat(
			exprs, list_make4(threshold->measure.query, threshold->bound,
							  make_double(threshold->measure.scale),
							  make_double(threshold->measure.shift)));
	return exprs;
}

static FannPath *
make_path(PlannerInfo *root, List *indexes, const FannOrder *order,
		  FannLimitUse limit_use)
{
	IndexOptInfo *first = linitial(indexes);
	FannPath	 *path = (FannPath *) newNode(sizeof(FannPath), T_CustomPath);
	Path		 *plain = &path->base.path;
	List		 *thresholds =
		fann_match_thresholds(first, order->measure.distance->opno);
	FannCost cheapest = {.startup = INFINITY};

	path->order = *order;
	path->limit_use = limit_use;
	path->nthresholds = list_length(thresholds);
	path->exprs = make_first_exprs(&order->measure, thresholds);
	path->kept_share = 1;
	foreach_node(IndexOptInfo, index, indexes)
	{
		FannClauses clauses = fann_match_clauses(index, &path->exprs);
		FannCost	cost = fann_estimate_cost(root, index, &clauses, thresholds,
											  limit_use < FANN_LIMIT_NONE);
		FannIndexSpec *index_spec = palloc_object(FannIndexSpec);

		*index_spec = (FannIndexSpec) {
			index->indexoid, (int) (cost.pass_rate * FANN_PASS_RATE_SCALE),
			clauses.conditions};
		path->indexes = lappend(path->indexes, index_spec);
		if (cost.startup < cheapest.startup)
			cheapest = cost;
	}

	plain->pathtype = T_CustomScan;
	plain->parent = first->rel;
	plain->pathtarget = first->rel->reltarget;
	plain->rows = first->rel->rows;
	plain->startup_cost = cheapest.startup;
	plain->total_cost = cheapest.total;
	path->base.flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->base.methods = &fann_path_methods;
	return path;
}

/* Make it end at the LIMIT, for a plan that sorts all that it gives. */
static void
truncate_path(PlannerInfo *root, FannPath *path)
{
	Path *plain = &path->base.path;

	path->flow = FANN_FLOW_TRUNCATED;
	plain->rows = Min(plain->rows, fann_estimate_limit(root));
	plain->total_cost = plain->startup_cost;
}

static FannPath *
make_ordered_path(PlannerInfo *root, List *indexes, const FannOrder *order,
				  FannLimitUse limit_use)
{
	FannPath *path = make_path(root, indexes, order, limit_use);
	Path	 *plain = &path->base.path;

	plain->pathkeys = list_copy_head(root->query_pathkeys, 1);
	if (limit_use == FANN_LIMIT_RANKED)
		truncate_path(root, path);

	/* Unless a Sort might be put on top, nothing reads past the LIMIT. */
	if (limit_use == FANN_LIMIT_DIRECT &&
		list_length(root->query_pathkeys) == 1)
		plain->total_cost = plain->startup_cost;
	return path;
}

static bool
sees_any(IndexOptInfo *index, List *restrictions)
{
	List *values = NIL;

	index->indrestrictinfo = restrictions;
	return fann_match_clauses(index, &values).seen != NIL;
}

/*
 * A scan for the inside of a nested loop, with all the other tables outside.
 * Their values can then be the query, or narrow the search.  The nearest rows
 * overall are among the nearest of each loop.  NULL if there is no gain.
 */
static FannPath *
make_inner_path(PlannerInfo *root, RelOptInfo *rel, List *indexes,
				const FannOrder *order, bool gains)
{
	ParamPathInfo *parameters = get_baserel_parampathinfo(
		root, rel, bms_difference(root->all_baserels, rel->relids));
	List	 *joined = NIL;
	FannPath *path;

	foreach_node(IndexOptInfo, index, indexes)
	{
		IndexOptInfo *copy = palloc_object(IndexOptInfo);

		*copy = *index;
		gains |= sees_any(copy, parameters->ppi_clauses);
		copy->indrestrictinfo =
			list_concat_copy(index->indrestrictinfo, parameters->ppi_clauses);
		joined = lappend(joined, copy);
	}
	if (!gains)
		return NULL;
	path = make_path(root, joined, order, FANN_LIMIT_FILTERED);
	path->base.path.param_info = parameters;
	path->base.path.rows = parameters->ppi_rows;
	truncate_path(root, path);
	return path;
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

/* Returns FannPaths. */
static List *
make_paths(PlannerInfo *root, RelOptInfo *rel, List *indexes,
		   const FannOrder *order)
{
	FannLimitUse limit_use = fann_limit_use(root, rel, order);
	bool  query_is_joined = contain_var_clause((Node *) order->measure.query);
	List *paths = NIL;

	if (!query_is_joined)
		paths = list_make1(make_ordered_path(root, indexes, order, limit_use));
	if (limit_use == FANN_LIMIT_FILTERED &&
		(query_is_joined || rel->joininfo != NIL || rel->has_eclass_joins) &&
		fann_limit_allows_joining_last(root, rel, order))
	{
		FannPath *inner =
			make_inner_path(root, rel, indexes, order, query_is_joined);

		if (inner)
			paths = lappend(paths, inner);
	}
	return paths;
}

/* Those that can give the first of the query's sort keys. */
static List *
find_indexes(const PlannerInfo *root, const RelOptInfo *rel, FannOrder *order)
{
	List *indexes = NIL;

	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		FannOrder own;

		if (!fann_is_our_index_info(index) || index->hypothetical ||
			(index->indpred != NIL && !index->predOK) ||
			fann_match_order(index, linitial(root->query_pathkeys), &own) !=
				FANN_ORDER_MATCHES ||
			(indexes != NIL && own.measure.distance != order->measure.distance))
			continue;
		*order = own;
		indexes = lappend(indexes, index);
	}
	return indexes;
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
	List	 *paths = NIL;
	FannOrder order;

	if (next_rel_hook)
		next_rel_hook(root, rel, rti, rte);
	if (is_servable(root, rel, rte))
		indexes = find_indexes(root, rel, &order);
	if (indexes != NIL && get_rel_relam(rte->relid) == HEAP_TABLE_AM_OID)
		paths = make_paths(root, rel, indexes, &order);
	if (fann_path_observer)
		fann_path_observer(root, rel, indexes, paths);

	foreach_ptr(Path, path, paths)
	{
		if (path->pathkeys != NIL)
			remove_rival_paths(rel, linitial(path->pathkeys));
		add_path(rel, path);
	}
}

/*
 * The planner takes every path of a join to give all of its rows, and would
 * overprice the sort above a truncated scan.
 */
static void
consider_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
			  RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	if (next_join_hook)
		next_join_hook(root, rel, outer, inner, type, extra);
	foreach_ptr(JoinPath, join, rel->pathlist)
	{
		const Path *scan = IsA(join, NestPath) ? join->innerjoinpath : NULL;

		if (scan && fann_is_our_path(scan) && scan->param_info != NULL)
			join->path.rows =
				Min(join->path.rows, join->outerjoinpath->rows * scan->rows);
	}
}

static void
consider_upper(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
			   RelOptInfo *output, void *extra)
{
	if (next_upper_hook)
		next_upper_hook(root, stage, input, output, extra);
	if (stage == UPPERREL_FINAL && root->sort_pathkeys != NIL)
		fann_relax_paths(root, output);
}

/* The library is loaded when an index is first opened: in time for these. */
void
fann_install_planner_hook(void)
{
	next_rel_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = consider_scan;
	next_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = consider_join;
	next_upper_hook = create_upper_paths_hook;
	create_upper_paths_hook = consider_upper;
}
