/*
 * why.c
 *	  fannroute.why(): plan a query, and tell how each table fared.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"

#include "am/am.h"
#include "exec/statement.h"
#include "plan/diagnose.h"
#include "plan/path.h"

typedef struct Table
{
	Oid				oid;
	bool			is_sorted;	/* by a distance */
	FannFinding	   *no_path;	/* NULL if we offered one */
	List		   *conditions; /* FannFindings */
	const FannPath *chosen;
} Table;

typedef struct Inquiry
{
	List					   *tables;
	/* The planner may run functions, which plan their queries under another. */
	const ErrorContextCallback *error_context;
	ReturnSetInfo			   *result;
} Inquiry;

static Inquiry *current;

static bool
has_our_index(const RelOptInfo *rel)
{
	foreach_node(IndexOptInfo, index, rel->indexlist)
	{
		if (fann_is_our_index_info(index))
			return true;
	}
	return false;
}

static void
note_table(PlannerInfo *root, RelOptInfo *rel, List *indexes, List *paths)
{
	const RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	Table				*table;

	if (error_context_stack != current->error_context ||
		rte->rtekind != RTE_RELATION || rte->inh || IS_DUMMY_REL(rel))
		return;
	table = palloc0_object(Table);
	table->oid = rte->relid;
	table->is_sorted = fann_sorts_by_distance(root, rel);
	if (!table->is_sorted && !has_our_index(rel))
		return;
	if (paths == NIL)
		table->no_path = fann_diagnose_no_path(root, rel, indexes);
	else
		table->conditions =
			fann_diagnose_conditions(root, indexes, linitial(paths));
	foreach_ptr(FannPath, path, paths)
		path->chosen = &table->chosen;
	current->tables = lappend(current->tables, table);
}

static void
put_row(const Inquiry *inquiry, const Table *table, const FannFinding *finding)
{
	Datum values[] = {ObjectIdGetDatum(table ? table->oid : InvalidOid),
					  BoolGetDatum(table && table->chosen),
					  CStringGetTextDatum(finding->cause),
					  finding->remedy ? CStringGetTextDatum(finding->remedy) :
										(Datum) 0};
	bool  isnull[] = {table == NULL, false, false, finding->remedy == NULL};

	tuplestore_putvalues(inquiry->result->setResult, inquiry->result->setDesc,
						 values, isnull);
}

static void
report_table(const Inquiry *inquiry, const Table *table)
{
	static const FannFinding outbid = {
		"The planner expects another plan, which is exact, to be cheaper.",
		"EXPLAIN shows that plan. If its row estimates are wrong, run ANALYZE."};
	static const FannFinding fine = {
		"The query is routed, and nothing holds it back."};
	const FannFinding *first =
		table->no_path ? table->no_path :
		table->chosen  ? fann_diagnose_exactness(table->chosen) :
						 &outbid;

	if (first || table->conditions == NIL)
		put_row(inquiry, table, first ? first : &fine);
	foreach_ptr(FannFinding, finding, table->conditions)
		put_row(inquiry, table, finding);
}

/* Beside a search, a table that is merely read is of no interest. */
static void
report(const Inquiry *inquiry)
{
	static const FannFinding unrelated = {
		"The query reads no table that it sorts by a distance, or that has a fannroute index.",
		"If the search is inside a function, ask about the function's own query."};
	bool any_sorted = false;

	foreach_ptr(Table, table, inquiry->tables)
		any_sorted |= table->is_sorted;
	foreach_ptr(Table, table, inquiry->tables)
	{
		if (table->is_sorted || !any_sorted)
			report_table(inquiry, table);
	}
	if (inquiry->tables == NIL)
		put_row(inquiry, NULL, &unrelated);
}

static void
inquire(Query *query, const char *source, void *arg)
{
	Inquiry *inquiry = arg;
	Inquiry *outer = current;

	inquiry->error_context = error_context_stack;
	current = inquiry;
	fann_path_observer = note_table;
	PG_TRY();
	{
		const PlannedStmt *plan =
			pg_plan_query(query, source, CURSOR_OPT_PARALLEL_OK, NULL);

		ExecCheckPermissions(plan->rtable, plan->permInfos, true);
	}
	PG_FINALLY();
	{
		current = outer;
		fann_path_observer = outer ? note_table : NULL;
	}
	PG_END_TRY();
}

PG_FUNCTION_INFO_V1(fann_why);
Datum
fann_why(PG_FUNCTION_ARGS)
{
	Inquiry inquiry = {.result = (ReturnSetInfo *) fcinfo->resultinfo};

	InitMaterializedSRF(fcinfo, 0);
	fann_with_select_to_plan(text_to_cstring(PG_GETARG_TEXT_PP(0)), inquire,
							 &inquiry);
	report(&inquiry);
	return (Datum) 0;
}
