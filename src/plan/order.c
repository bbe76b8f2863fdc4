/*
 * order.c
 *	  Find the distance that a query sorts by, and how many rows it takes.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/paths.h"
#include "utils/typcache.h"

#include "am/columns.h"
#include "plan/clause.h"
#include "plan/order.h"

/* Is it the order of a plain ORDER BY on a double precision value? */
static bool
is_ascending(const PathKey *pathkey)
{
#if PG_VERSION_NUM >= 180000
	bool ascending = pathkey->pk_cmptype == COMPARE_LT;
#else
	bool ascending = pathkey->pk_strategy == BTLessStrategyNumber;
#endif

	return ascending && !pathkey->pk_nulls_first &&
		   !pathkey->pk_eclass->ec_has_volatile &&
		   pathkey->pk_opfamily ==
			   lookup_type_cache(FLOAT8OID, TYPECACHE_BTREE_OPFAMILY)
				   ->btree_opf;
}

static List *
class_members(EquivalenceClass *class, RelOptInfo *rel)
{
#if PG_VERSION_NUM >= 180000
	List					 *members = NIL;
	EquivalenceMemberIterator iterator;
	EquivalenceMember		 *member;

	setup_eclass_member_iterator(&iterator, class, rel->relids);
	while ((member = eclass_member_iterator_next(&iterator)) != NULL)
		members = lappend(members, member);
	return members;
#else
	return class->ec_members;
#endif
}

/* Can the index give the first of the query's sort keys? */
bool
fann_match_order(PlannerInfo *root, IndexOptInfo *index, FannOrder *order)
{
	const PathKey *pathkey = linitial(root->query_pathkeys);
	FannMetric	   metric;
	Oid opno = fann_ordering_operator(index->opfamily[0], index->opcintype[0],
									  &metric);

	if (!is_ascending(pathkey))
		return false;
	foreach_node(EquivalenceMember, member,
				 class_members(pathkey->pk_eclass, index->rel))
	{
		OpExpr *distance = (OpExpr *) member->em_expr;

		if (!bms_equal(member->em_relids, index->rel->relids) ||
			!IsA(distance, OpExpr) || distance->opno != opno)
			continue;
		for (int side = 0; side < 2; side++)
		{
			*order = (FannOrder) {distance, list_nth(distance->args, side),
								  list_nth(distance->args, 1 - side)};
			if (match_index_to_operand((Node *) order->vector, 0, index) &&
				fann_is_runtime_constant((Node *) order->query))
				return true;
		}
	}
	return false;
}

/*
 * The planner rewrites min() to a subquery with LIMIT 1, but the user asked for
 * an exact value.  Only the name of its column gives it away.
 */
static bool
is_rewritten_min(const PlannerInfo *root)
{
	const TargetEntry *first = linitial(root->parse->targetList);

	return root->parent_root != NULL && first->resname != NULL &&
		   strcmp(first->resname, "agg_target") == 0;
}

/*
 * Does every row of the scan, in its order, count towards the query's LIMIT?
 * Only then can the scan know how many are wanted.  Each partition must be
 * ready to supply them all.
 */
bool
fann_limit_applies(PlannerInfo *root, RelOptInfo *rel)
{
	const Query *query = root->parse;

	return query->limitCount != NULL &&
		   root->sort_pathkeys == root->query_pathkeys &&
		   bms_equal(root->all_query_rels, IS_OTHER_REL(rel) ?
											   rel->top_parent_relids :
											   rel->relids) &&
		   query->groupClause == NIL && query->groupingSets == NIL &&
		   !is_rewritten_min(root) && !query->hasAggs && !root->hasHavingQual &&
		   query->distinctClause == NIL && !query->hasWindowFuncs &&
		   !query->hasTargetSRFs && query->rowMarks == NIL &&
		   fann_is_runtime_constant(query->limitCount) &&
		   fann_is_runtime_constant(query->limitOffset);
}
