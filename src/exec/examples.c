/*
 * examples.c
 *	  Make trials of the queries in a user's table.
 *
 * Each is planned with the caller's rights, and its scan's parameters are
 * evaluated.  The query itself is not run.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "exec/examples.h"
#include "exec/node.h"
#include "exec/statement.h"
#include "router/trial.h"

#define MAX_EXAMPLES 20000

typedef struct Reader
{
	MemoryContext context;
	Oid			  index;
	List		 *trials;
} Reader;

/* Does the node read a parameter that only another node's row can set? */
static bool
is_correlated(const PlanState *node)
{
	check_stack_depth();
	for (int id = -1; (id = bms_next_member(node->plan->extParam, id)) >= 0;)
	{
		const SubPlanState *init_plan =
			node->state->es_param_exec_vals[id].execPlan;

		if (init_plan == NULL || is_correlated(init_plan->planstate))
			return true;
	}
	return false;
}

/* Returns true once it has added a trial. */
static bool
add_trial(PlanState *node, void *arg)
{
	Reader		  *reader = arg;
	FannScanState *scan = (FannScanState *) node;

	for (int i = 0; fann_is_our_scan(node) && i < scan->finder.nsources; i++)
	{
		MemoryContext caller;
		FannTrial	 *trial;
		int64		  bound;

		if (RelationGetRelid(scan->finder.sources[i].index) != reader->index)
			continue;
		if (is_correlated(node))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("query %d searches with values from other rows",
					   list_length(reader->trials) + 1),
				errhint(
					"Write the vector and the filter's values as constants."));
		caller = MemoryContextSwitchTo(reader->context);
		bound = fann_bind_values(scan, true).bound;
		trial = palloc_object(FannTrial);
		*trial = (FannTrial) {
			scan->finder.sources[i].filter, FANN_NO_ROW, scan->query,
			(uint32) Min(Max(bound, FANN_CALIBRATED_K), fann_topk_max_k())};
		reader->trials = lappend(reader->trials, trial);
		MemoryContextSwitchTo(caller);
		return true;
	}
	return planstate_tree_walker(node, add_trial, reader);
}

static void
read_example(Query *query, const char *source, void *arg)
{
	Reader	  *reader = arg;
	QueryDesc *started = CreateQueryDesc(
		pg_plan_query(query, source, 0, NULL), source, GetActiveSnapshot(),
		InvalidSnapshot, None_Receiver, NULL, NULL, 0);

	ExecutorStart(started, 0);
	if (!add_trial(started->planstate, reader))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("query %d is not served by index \"%s\"",
					   list_length(reader->trials) + 1,
					   get_rel_name(reader->index)),
				errhint("Run fannroute.why() on it to learn the cause."));
	ExecutorFinish(started);
	ExecutorEnd(started);
	FreeQueryDesc(started);
}

List *
fann_read_examples(Oid table, Oid index)
{
	Reader		reader = {CurrentMemoryContext, index};
	const char *name = DatumGetCString(
		DirectFunctionCall1(regclassout, ObjectIdGetDatum(table)));
	MemoryContext  scratch;
	SPITupleTable *rows;

	SPI_connect();
	SPI_execute(
		psprintf(
			"SELECT t.query::pg_catalog.text FROM %s t WHERE t.query IS NOT NULL",
			name),
		true, MAX_EXAMPLES + 1);
	rows = SPI_tuptable;
	if (rows->numvals > MAX_EXAMPLES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("table %s has more than %d queries", name, MAX_EXAMPLES),
				errhint("Train on a sample of them."));

	scratch = AllocSetContextCreate(CurrentMemoryContext, "fannroute example",
									ALLOCSET_DEFAULT_SIZES);
	for (uint64 i = 0; i < rows->numvals; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		fann_with_select(SPI_getvalue(rows->vals[i], rows->tupdesc, 1),
						 read_example, &reader);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	SPI_finish();
	return reader.trials;
}
