/*
 * diagnose.c
 *	  Say what kept a table from being searched, or from being searched well.
 *
 * This runs only for fannroute.why(), after path.c has decided.  It names
 * columns and indexes, never values, which may come from a policy or a view.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_type.h"
#include "catalog/pg_type_d.h"
#include "lib/stringinfo.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/am.h"
#include "plan/clause.h"
#include "plan/diagnose.h"
#include "plan/expr.h"
#include "router/settings.h"

/* A call of any of pgvector's distances, on a vector of one table. */
typedef struct Call
{
	const RelOptInfo *rel;
	Oid				  opno; /* InvalidOid if it is written as a function */
	Node			 *vector;
	Node			 *query;
	const char		 *type;
} Call;

static FannFinding *
finding(const char *cause, const char *remedy)
{
	FannFinding *result = palloc_object(FannFinding);

	*result = (FannFinding) {cause, remedy};
	return result;
}

/* NULL unless it is one of pgvector's. */
static const char *
vector_type_name(Oid type)
{
	static const char *const names[] = {"vector", "halfvec", "sparsevec",
										"bit"};
	HeapTuple				 tuple =
		SearchSysCache1(TYPEOID, ObjectIdGetDatum(getBaseType(type)));
	const char *result = NULL;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (namestrcmp(&((Form_pg_type) GETSTRUCT(tuple))->typname, names[i]) ==
			0)
			result = names[i];
	}
	ReleaseSysCache(tuple);
	return result;
}

static bool
find_call(Node *node, void *arg)
{
	Call *call = arg;
	List *args;

	if (node == NULL)
		return false;
	args = IsA(node, OpExpr)   ? ((OpExpr *) node)->args :
		   IsA(node, FuncExpr) ? ((FuncExpr *) node)->args :
								 NIL;
	for (int side = 0; side < 2 && list_length(args) == 2; side++)
	{
		call->opno = IsA(node, OpExpr) ? ((OpExpr *) node)->opno : InvalidOid;
		call->vector = list_nth(args, side);
		call->query = list_nth(args, 1 - side);
		call->type = vector_type_name(exprType(call->vector));
		if (call->type && exprType(node) == FLOAT8OID &&
			bms_overlap(pull_varnos(NULL, call->vector), call->rel->relids))
			return true;
	}
	return expression_tree_walker(node, find_call, call);
}

/* The position of the first sort key that has such a call, or -1. */
static int
find_sort_key(PlannerInfo *root, RelOptInfo *rel, Call *call)
{
	call->rel = rel;
	foreach_node(PathKey, pathkey, root->query_pathkeys)
	{
		foreach_node(EquivalenceMember, member,
					 fann_class_members(pathkey->pk_eclass, rel))
		{
			if (find_call((Node *) member->em_expr, call))
				return foreach_current_index(pathkey);
		}
	}
	return -1;
}

bool
fann_sorts_by_distance(PlannerInfo *root, RelOptInfo *rel)
{
	Call call;

	return find_sort_key(root, rel, &call) >= 0;
}

/* NULL if no operator class of ours has the operator. */
static const char *
class_name(const Call *call)
{
	const char *name = get_opname(call->opno);
	const char *metric = strcmp(name, "<->") == 0 ? "l2" :
						 strcmp(name, "<=>") == 0 ? "cosine" :
						 strcmp(name, "<#>") == 0 ? "ip" :
													NULL;

	if (metric == NULL || (strcmp(call->type, "vector") != 0 &&
						   strcmp(call->type, "halfvec") != 0))
		return NULL;
	return psprintf("%s_%s_ops", call->type, metric);
}

static const char *
suggest_index(PlannerInfo *root, const Call *call)
{
	Oid		   table = planner_rt_fetch(call->rel->relid, root)->relid;
	const Var *column = (Var *) call->vector;

	if (!IsA(column, Var))
		return psprintf(
			"Create a fannroute index on the vector exactly as the query writes it, with %s.",
			class_name(call));
	if (column->vartypmod < 0 && get_typtype(column->vartype) != TYPTYPE_DOMAIN)
		return psprintf(
			"The column has no declared dimensions: index a cast such as (%s::%s(384)) with %s, and write the same cast in the query.",
			quote_identifier(get_attname(table, column->varattno, false)),
			call->type, class_name(call));
	return psprintf(
		"CREATE INDEX ON %s USING fannroute (%s %s)",
		quote_qualified_identifier(
			get_namespace_name_or_temp(get_rel_namespace(table)),
			get_rel_name(table)),
		quote_identifier(get_attname(table, column->varattno, false)),
		class_name(call));
}

/* What is wrong with the query whatever the indexes are, or NULL. */
static FannFinding *
diagnose_call(PlannerInfo *root, RelOptInfo *rel, Call *call)
{
	int position = find_sort_key(root, rel, call);

	if (position < 0)
		return finding(
			"The query level that reads the table does not sort it by a distance first.",
			"Put ORDER BY the distance, and the LIMIT, in the SELECT that reads the table.");
	if (position > 0)
		return finding(
			"The distance is not the first sort key.",
			"Sort by it first, or find the nearest rows in a subquery and sort those.");
	if (!OidIsValid(call->opno))
		return finding("The distance is written as a function.",
					   "Use the operator <->, <=> or <#>.");
	if (class_name(call) == NULL)
		return finding(
			psprintf("No fannroute index can serve the operator %s on type %s.",
					 get_opname(call->opno), call->type),
			"Use <->, <=> or <#> on vector or halfvec, or one of pgvector's indexes.");
	if (!fann_is_fixed_for(rel, call->query))
		return finding("The query vector is volatile, or depends on the row.",
					   "Compute it once, in a subquery such as (SELECT ...).");
	if (bms_overlap(pull_varnos(root, call->vector), root->outer_join_rels))
		return finding(
			"An outer join can set the vector to NULL.",
			"Use an inner join, or find the nearest rows in a subquery and join to that.");
	return NULL;
}

/* How near an index comes to serving the query, from the farthest. */
typedef enum Miss
{
	MISS_NO_INDEX,
	MISS_VECTOR,
	MISS_OPERATOR,
	MISS_PREDICATE,
	MISS_ORDER,
} Miss;

static Miss
classify_miss(IndexOptInfo *index, const Call *call)
{
	if (!fann_is_our_index_info(index) || index->hypothetical)
		return MISS_NO_INDEX;
	if (!match_index_to_operand(call->vector, 0, index))
		return MISS_VECTOR;
	if (fann_index_operator(index) != call->opno)
		return MISS_OPERATOR;
	return index->indpred != NIL && !index->predOK ? MISS_PREDICATE :
													 MISS_ORDER;
}

static FannFinding *
diagnose_order(const PlannerInfo *root, IndexOptInfo *index)
{
	FannOrder order;

	switch (fann_match_order(index, linitial(root->query_pathkeys), &order))
	{
		case FANN_ORDER_PADDED:
			return finding(
				"The sort key has a step that does nothing, such as \"+ 0\", which asks for an exact sort.",
				"Remove that step.");
		case FANN_ORDER_FARTHEST_FIRST:
			return finding(
				"The order is by descending distance, so the farthest rows come first.",
				"Sort a distance with ASC, and a similarity with DESC.");
		default:
			return finding(
				"The sort key is more than the distance with constants added or multiplied.",
				"Find the nearest rows in a subquery, and sort those by the expression.");
	}
}

static FannFinding *
diagnose_indexes(PlannerInfo *root, const RelOptInfo *rel, const Call *call)
{
	IndexOptInfo *nearest = NULL;
	Miss		  miss = MISS_NO_INDEX;

	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		if (classify_miss(index, call) > miss)
			miss = classify_miss(nearest = index, call);
	}
	if (nearest == NULL)
		return finding("The table has no valid fannroute index.",
					   suggest_index(root, call));
	switch (miss)
	{
		case MISS_VECTOR:
			return finding(
				psprintf(
					"Index \"%s\" is on another column or expression than the one sorted by.",
					get_rel_name(nearest->indexoid)),
				suggest_index(root, call));
		case MISS_OPERATOR:
			return finding(
				psprintf("Index \"%s\" is for another distance: %s, not %s.",
						 get_rel_name(nearest->indexoid),
						 get_opname(fann_index_operator(nearest)),
						 get_opname(call->opno)),
				suggest_index(root, call));
		case MISS_PREDICATE:
			return finding(
				psprintf(
					"Index \"%s\" is partial, and the query's conditions do not imply its predicate.",
					get_rel_name(nearest->indexoid)),
				"Repeat the predicate in the WHERE clause, with constants, or make its columns filter columns of a full index.");
		default:
			return diagnose_order(root, nearest);
	}
}

/* indexes are those that give the order, if path.c got that far. */
FannFinding *
fann_diagnose_no_path(PlannerInfo *root, RelOptInfo *rel, List *indexes)
{
	const RangeTblEntry *table = planner_rt_fetch(rel->relid, root);
	Call				 call;
	FannFinding			*result = diagnose_call(root, rel, &call);

	if (result)
		return result;
	if (!fann_enable)
		return finding("fannroute.enable is off.", "SET fannroute.enable = on");
	if (!enable_indexscan)
		return finding("enable_indexscan is off.", "SET enable_indexscan = on");
	if (table->tablesample)
		return finding("The query samples the table.", "Remove TABLESAMPLE.");
	if (get_rel_relam(table->relid) != HEAP_TABLE_AM_OID)
		return finding("The table is not an ordinary heap.", NULL);
	if (indexes != NIL || rel->lateral_relids != NULL)
		return finding(
			"The scan depends on another table's rows, in a way that no join can serve under this LIMIT.",
			"Write the search, with its ORDER BY and LIMIT, as a LATERAL subquery.");
	return diagnose_indexes(root, rel, &call);
}

static FannFinding *
diagnose_condition(PlannerInfo *root, const IndexOptInfo *index, Node *clause)
{
	Index		   relid = index->rel->relid;
	const char	  *name = get_rel_name(index->indexoid);
	Bitmapset	  *columns = NULL;
	Bitmapset	  *indexed = NULL;
	Bitmapset	  *missing;
	StringInfoData list;

	pull_varattnos(clause, relid, &columns);
	foreach_node(TargetEntry, column, index->indextlist)
	{
		if (IsA(column->expr, Var))
			pull_varattnos((Node *) column->expr, relid, &indexed);
	}
	missing = bms_difference(columns, indexed);
	if (columns == NULL)
		return NULL;

	initStringInfo(&list);
	for (int bit = -1;
		 (bit = bms_next_member(missing ? missing : columns, bit)) >= 0;)
		appendStringInfo(
			&list, "%s\"%s\"", list.len > 0 ? ", " : "",
			get_rte_attribute_name(
				planner_rt_fetch(relid, root),
				(AttrNumber) (bit + FirstLowInvalidHeapAttributeNumber)));
	if (missing)
		return finding(
			psprintf(
				"A condition uses %s, which is not a column of index \"%s\", so it is checked row by row.",
				list.data, name),
			"If few rows pass it, add the column, or the expression that it compares, to the index.");
	return finding(
		psprintf(
			"Index \"%s\" cannot evaluate a condition on %s as it is written, so it is checked row by row.",
			name, list.data),
		"If few rows pass it, write it as an equality, range or containment, or index it as a boolean expression.");
}

/* FannFindings, for the index that sees most of the conditions. */
List *
fann_diagnose_conditions(PlannerInfo *root, List *indexes, const FannPath *path)
{
	IndexOptInfo *best = NULL;
	List		 *unseen = NIL;
	List		 *findings = NIL;

	foreach_node(IndexOptInfo, index, indexes)
	{
		List *values = NIL;
		List *own = fann_match_clauses(index, &values).unseen;

		own = fann_without_thresholds(
			own,
			fann_match_thresholds(index, path->order.measure.distance->opno));
		if (best == NULL || list_length(own) < list_length(unseen))
		{
			best = index;
			unseen = own;
		}
	}
	foreach_node(RestrictInfo, restriction, unseen)
	{
		FannFinding *result =
			diagnose_condition(root, best, (Node *) restriction->clause);

		if (result)
			findings = lappend(findings, result);
	}
	return findings;
}

/* NULL if the search may be approximate. */
FannFinding *
fann_diagnose_exactness(const FannPath *path)
{
	if (path->limit_use == FANN_LIMIT_NONE)
		return finding(
			"The search is exact, and so slower, because the SELECT that sorts has no LIMIT.",
			"Give that SELECT a LIMIT.");
	if (path->limit_use == FANN_LIMIT_VOLATILE)
		return finding(
			"The search is exact, and so slower, because the LIMIT or OFFSET is volatile.",
			"Compute it once, in a subquery such as (SELECT ...).");
	if (!fann_knows_limit(path))
		return finding(
			"The search is exact, and so slower, because grouping, DISTINCT, a window, a set-returning function or WITH TIES hides how many rows the LIMIT needs.",
			"Find the nearest rows in a subquery with its own LIMIT, and do the rest outside.");
	if (fann_recall_target >= 1)
		return finding(
			"The search is exact, and so slower, because fannroute.recall_target is 1.",
			"RESET fannroute.recall_target");
	return NULL;
}
