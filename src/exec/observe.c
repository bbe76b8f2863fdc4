/*
 * observe.c
 *	  Run a query, and watch for our scans in it.
 *
 * Its plan would not show the scans inside functions, nor the values that come
 * from subqueries.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "exec/observe.h"

static FannObservation *current;

static void
note_scan(const FannSource *source)
{
	current->scans++;
	if (current->each_scan)
		current->each_scan(source, current->arg);
}

static double
execute(PlannedStmt *plan, const char *source, DestReceiver *receiver)
{
	QueryDesc *run = CreateQueryDesc(plan, source, GetActiveSnapshot(),
									 InvalidSnapshot, receiver, NULL, NULL, 0);
	instr_time start;
	instr_time end;

	INSTR_TIME_SET_CURRENT(start);
	ExecutorStart(run, 0);
#if PG_VERSION_NUM >= 180000
	ExecutorRun(run, ForwardScanDirection, 0);
#else
	ExecutorRun(run, ForwardScanDirection, 0, true);
#endif
	ExecutorFinish(run);
	ExecutorEnd(run);
	INSTR_TIME_SET_CURRENT(end);
	INSTR_TIME_SUBTRACT(end, start);
	FreeQueryDesc(run);
	return INSTR_TIME_GET_MILLISEC(end);
}

/* The query is left as it is, and sees the caller's snapshot. */
void
fann_observe_query(Query *query, const char *source, DestReceiver *receiver,
				   FannObservation *observation)
{
	PlannedStmt *plan =
		pg_plan_query(copyObject(query), source, CURSOR_OPT_PARALLEL_OK, NULL);
	FannObservation *outer = current;

	current = observation;
	fann_scan_observer = note_scan;
	PG_TRY();
	{
		observation->milliseconds = execute(plan, source, receiver);
	}
	PG_FINALLY();
	{
		current = outer;
		fann_scan_observer = outer ? note_scan : NULL;
	}
	PG_END_TRY();
}

void
fann_require_scans(const FannObservation *observation)
{
	if (observation->scans == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("query did not search any fannroute index"),
				errhint("Run fannroute.why() on it to learn the cause."));
}
