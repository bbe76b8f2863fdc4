/*
 * recall.c
 *	  fannroute.measure_recall(): compare a query's answer with the exact one.
 *
 * Answers are compared as multisets.  If the query is ordered by a distance, a
 * row is known by that alone, so one that ties is as good as the other, and the
 * select list does not matter.  Otherwise it is known by all its columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "common/int.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "exec/observe.h"
#include "exec/statement.h"

typedef struct Answer
{
	DestReceiver	receiver;
	AttrNumber		distance; /* its column, or 0 */
	MemoryContext	scratch;
	uint64		   *rows; /* a hash of each */
	size_t			count;
	size_t			capacity;
	FannObservation observation;
} Answer;

typedef struct Comparison
{
	Answer routed;
	Answer exact;
} Comparison;

/* Can an index return rows in the order of this operator? */
static bool
is_distance_operator(Oid operator)
{
	CatCList *uses = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(operator));
	bool	  found = false;

	for (int i = 0; i < uses->n_members; i++)
		found |=
			((Form_pg_amop) GETSTRUCT(&uses->members[i]->tuple))->amoppurpose ==
			AMOP_ORDER;
	ReleaseSysCacheList(uses);
	return found;
}

/* levels is a list of the node's query, and then of those around it. */
static bool
contains_distance(Node *node, void *levels)
{
	if (node == NULL)
		return false;
	if (IsA(node, OpExpr) && is_distance_operator(((OpExpr *) node)->opno))
		return true;
	if (IsA(node, Var) && ((Var *) node)->varattno > 0)
	{
		Var	  *column = (Var *) node;
		List  *outer = list_copy_tail(levels, (int) column->varlevelsup);
		Query *subquery =
			rt_fetch(column->varno, linitial_node(Query, outer)->rtable)
				->subquery;

		return subquery != NULL &&
			   contains_distance((Node *) get_tle_by_resno(subquery->targetList,
														   column->varattno),
								 lcons(subquery, outer));
	}
	return expression_tree_walker(node, contains_distance, levels);
}

/* If the query is ordered by a distance, have it return that, and say where. */
static AttrNumber
expose_distance(Query *query)
{
	TargetEntry *key;

	if (query->sortClause == NIL)
		return InvalidAttrNumber;
	key =
		get_sortgroupclause_tle(linitial(query->sortClause), query->targetList);
	if (exprType((Node *) key->expr) != FLOAT8OID ||
		!contains_distance((Node *) key, list_make1(query)))
		return InvalidAttrNumber;

	/* Junk columns must stay last. */
	foreach_node(TargetEntry, column, query->targetList)
		column->resjunk &= column->resno > key->resno;
	return key->resno;
}

static uint64
hash_column(TupleTableSlot *slot, AttrNumber column)
{
	bool  isnull;
	Datum value = slot_getattr(slot, column, &isnull);
	Oid	  output;
	bool  is_varlena;
	char *printed;

	if (isnull)
		return 0;

	/* Not every type can be hashed, but every type can be printed. */
	getTypeOutputInfo(
		TupleDescAttr(slot->tts_tupleDescriptor, column - 1)->atttypid, &output,
		&is_varlena);
	printed = OidOutputFunctionCall(output, value);
	return hash_bytes_extended((const unsigned char *) printed,
							   (int) strlen(printed), 0);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Answer		 *answer = (Answer *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(answer->scratch);
	uint64		  hash = 0;

	for (int i = 1; i <= slot->tts_tupleDescriptor->natts; i++)
	{
		if (answer->distance == InvalidAttrNumber || answer->distance == i)
			hash = murmurhash64(hash + 1) ^ hash_column(slot, (AttrNumber) i);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(answer->scratch);

	if (answer->count == answer->capacity)
	{
		answer->capacity *= 2;
		answer->rows = repalloc_array(answer->rows, uint64, answer->capacity);
	}
	answer->rows[answer->count++] = hash;
	return true;
}

#define ST_SORT			 sort_hashes
#define ST_ELEMENT_TYPE	 uint64
#define ST_COMPARE(a, b) pg_cmp_u64(*(a), *(b))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
fetch_answer(Query *query, const char *source, AttrNumber distance,
			 Answer *answer)
{
	answer->receiver = *None_Receiver;
	answer->receiver.receiveSlot = receive_row;
	answer->distance = distance;
	answer->scratch = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute recall", ALLOCSET_DEFAULT_SIZES);
	answer->capacity = 64;
	answer->rows = palloc_array(uint64, answer->capacity);
	fann_observe_query(query, source, &answer->receiver, &answer->observation);
	MemoryContextDelete(answer->scratch);
	sort_hashes(answer->rows, answer->count);
}

/*
 * Only an Index Scan can use another extension's approximate order, and a Sort
 * must be there to replace it.  Our own setting also discards cached plans.
 */
static void
insist_on_exact_plans(void)
{
	SetConfigOption("fannroute.enable", "off", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("enable_indexscan", "off", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("enable_seqscan", "on", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("enable_sort", "on", PGC_USERSET, PGC_S_SESSION);
}

static void
fetch_answers(Query *query, const char *source, void *arg)
{
	Comparison *comparison = arg;
	AttrNumber	distance = expose_distance(query);
	Datum		seed = OidFunctionCall0(F_RANDOM_);

	/* Distinct numbers must print differently. */
	SetConfigOption("extra_float_digits", "1", PGC_USERSET, PGC_S_SESSION);

	/* A query may pick its vector with random(). */
	DirectFunctionCall1(setseed, seed);
	fetch_answer(query, source, distance, &comparison->routed);
	fann_require_scans(&comparison->routed.observation);

	insist_on_exact_plans();
	DirectFunctionCall1(setseed, seed);
	fetch_answer(query, source, distance, &comparison->exact);
	if (comparison->exact.observation.scans > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not run query without fannroute"),
				errdetail("The query turns \"fannroute.enable\" back on."));
}

static size_t
count_common_rows(const Answer *a, const Answer *b)
{
	size_t common = 0;

	for (size_t i = 0, j = 0; i < a->count && j < b->count;)
	{
		int order = pg_cmp_u64(a->rows[i], b->rows[j]);

		common += order == 0;
		i += order <= 0;
		j += order >= 0;
	}
	return common;
}

static Datum
form_result(FunctionCallInfo fcinfo, const Answer *routed, const Answer *exact)
{
	Datum values[] = {
		Float8GetDatum((double) count_common_rows(routed, exact) /
					   (double) Max(exact->count, 1)),
		Float8GetDatum(routed->observation.milliseconds),
		Float8GetDatum(exact->observation.milliseconds),
		Int64GetDatum((int64) routed->count),
		Int64GetDatum((int64) exact->count),
	};
	bool	  nulls[lengthof(values)] = {exact->count == 0};
	TupleDesc columns;

	if (get_call_result_type(fcinfo, NULL, &columns) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return HeapTupleGetDatum(heap_form_tuple(columns, values, nulls));
}

PG_FUNCTION_INFO_V1(fann_measure_recall);
Datum
fann_measure_recall(PG_FUNCTION_ARGS)
{
	Comparison comparison = {0};

	fann_with_select(text_to_cstring(PG_GETARG_TEXT_PP(0)), fetch_answers,
					 &comparison);
	return form_result(fcinfo, &comparison.routed, &comparison.exact);
}
