/*
 * order.c
 *	  Find the distance that a query sorts by.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type_d.h"
#include "optimizer/paths.h"
#include "utils/typcache.h"

#include "am/columns.h"
#include "plan/order.h"

static bool
is_descending(const PathKey *pathkey)
{
#if PG_VERSION_NUM >= 180000
	return pathkey->pk_cmptype == COMPARE_GT;
#else
	return pathkey->pk_strategy == BTGreaterStrategyNumber;
#endif
}

/* Including those for rel, if it is a partition. */
List *
fann_class_members(EquivalenceClass *class, RelOptInfo *rel)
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

Oid
fann_index_operator(const IndexOptInfo *index)
{
	FannMetric metric;

	return fann_ordering_operator(index->opfamily[0], index->opcintype[0],
								  &metric);
}

/* Can the index give this order?  Its query may be from another table. */
FannOrderMatch
fann_match_order(IndexOptInfo *index, const PathKey *pathkey, FannOrder *order)
{
	Oid opno = fann_index_operator(index);

	if (pathkey->pk_eclass->ec_has_volatile ||
		pathkey->pk_opfamily !=
			lookup_type_cache(FLOAT8OID, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
		return FANN_ORDER_OTHER;
	foreach_node(EquivalenceMember, member,
				 fann_class_members(pathkey->pk_eclass, index->rel))
	{
		if (!bms_is_subset(index->rel->relids, member->em_relids) ||
			!fann_match_measure(index, opno, member->em_expr, &order->measure))
			continue;
		if (order->measure.is_padded)
			return FANN_ORDER_PADDED;
		if (is_descending(pathkey) != (order->measure.scale < 0))
			return FANN_ORDER_FARTHEST_FIRST;

		/* NaN is greater than every number, whatever is done to it. */
		order->nans_first = is_descending(pathkey);
		order->nulls_first = pathkey->pk_nulls_first;
		return FANN_ORDER_MATCHES;
	}
	return FANN_ORDER_OTHER;
}
