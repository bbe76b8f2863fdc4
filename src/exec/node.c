/*
 * node.c
 *	  The scan node: evaluate the parameters, and emit what the ranking gives.
 */
#include "postgres.h"

#include "common/int.h"
#include "executor/executor.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "am/columns.h"
#include "exec/condition.h"
#include "exec/node.h"
#include "exec/radius.h"

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	FannScanState *state = (FannScanState *) node;
	CustomScan	  *plan = (CustomScan *) node->ss.ps.plan;
	LOCKMODE	lock = exec_rt_fetch(plan->scan.scanrelid, estate)->rellockmode;
	FannFinder *finder = &state->finder;

	state->spec = fann_unpack_spec(plan->custom_private);
	state->has_parameters = !(eflags & EXEC_FLAG_EXPLAIN_GENERIC);
	state->exprs = ExecInitExprList(
		list_copy_tail(plan->custom_exprs, FANN_EXPR_QUERY), &node->ss.ps);
	fann_recheck_init(&state->recheck, node, &state->spec);
	state->scan_context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute scan", ALLOCSET_DEFAULT_SIZES);

	finder->explains =
		estate->es_instrument != 0 || (eflags & EXEC_FLAG_EXPLAIN_ONLY);
	finder->sources =
		palloc0_array(FannSource, list_length(state->spec.indexes));
	foreach_ptr(FannIndexSpec, index, state->spec.indexes)
	{
		FannSource *source = &finder->sources[finder->nsources++];

		source->index = index_open(index->index, lock);
		source->pass_rate = (double) index->pass_rate / FANN_PASS_RATE_SCALE *
							Max(state->spec.kept_share, 1) /
							FANN_PASS_RATE_SCALE;
		if (finder->explains)
			source->candidates = palloc0_object(FannCandidateRoutes);
	}
}

/* Bad values are the LIMIT's to report. */
static FannDemand
evaluate_demand(const FannScanState *state)
{
	const NullableDatum *limit = &state->values[FANN_EXPR_LIMIT];
	const NullableDatum *offset = &state->values[FANN_EXPR_OFFSET];
	FannDemand demand = {.offset =
							 offset->isnull ? 0 : DatumGetInt64(offset->value)};

	if (limit->isnull || demand.offset < 0 ||
		pg_add_s64_overflow(DatumGetInt64(limit->value), demand.offset,
							&demand.bound) ||
		pg_add_s64_overflow(demand.bound, state->spec.reads_past_limit,
							&demand.bound) ||
		demand.bound < 0)
		demand.bound = FANN_NO_BOUND;
	return demand;
}

static void
bind_query(FannScanState *state)
{
	NullableDatum *query = &state->values[FANN_EXPR_QUERY];
	FannSpace	   space = fann_index_space(state->finder.sources[0].index);
	float		  *coordinates = NULL;

	if (!query->isnull)
	{
		query->value = PointerGetDatum(PG_DETOAST_DATUM(query->value));
		coordinates = fann_vector_coordinates(query->value, space.dims);
	}
	state->query = fann_make_query(space, coordinates);
	if (state->spec.nans_first)
		state->query.nan_score = -FANN_SCORE_NAN;
	if (state->spec.nulls_first)
		state->query.null_score = -FANN_SCORE_NULL;
	fann_apply_thresholds(&state->query, &state->spec, state->values);
	state->finder.query = &state->query;
	fann_recheck_start(&state->recheck, *query);
}

/* Evaluate the parameters, and give each source its filter. */
FannDemand
fann_bind_values(FannScanState *state, bool with_query)
{
	int count = FANN_EXPR_QUERY + list_length(state->exprs);

	state->values = palloc0_array(NullableDatum, count);
	for (int i = with_query ? FANN_EXPR_QUERY : FANN_EXPR_LIMIT; i < count; i++)
		state->values[i].value = ExecEvalExpr(
			list_nth(state->exprs, i - FANN_EXPR_QUERY),
			state->base.ss.ps.ps_ExprContext, &state->values[i].isnull);
	foreach_ptr(FannIndexSpec, index, state->spec.indexes)
		state->finder.sources[foreach_current_index(index)].filter =
			fann_bind_conditions(index->conditions, state->values);
	state->finder.source = NULL;
	if (with_query)
		bind_query(state);
	return evaluate_demand(state);
}

static void
start_scan(FannScanState *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->scan_context);
	FannDemand	  demand = fann_bind_values(state, true);

	state->ranking =
		fann_ranking_begin(&state->finder, &state->recheck, demand);
	MemoryContextSwitchTo(caller);

	/* Any insertion into the index could change the answer. */
	for (int i = 0; i < state->finder.nsources; i++)
		PredicateLockRelation(state->finder.sources[i].index,
							  state->base.ss.ps.state->es_snapshot);
}

static TupleTableSlot *
next_row(ScanState *node)
{
	FannScanState *state = (FannScanState *) node;
	FannResult	   hit;

	if (state->ranking == NULL)
		start_scan(state);
	if (!fann_ranking_next(state->ranking, &hit))
		return ExecClearTuple(node->ss_ScanTupleSlot);
	fann_load_result(&state->recheck, &hit);
	return node->ss_ScanTupleSlot;
}

/* For EvalPlanQual. */
static bool
recheck_row(ScanState *node, TupleTableSlot *slot)
{
	ExprContext *econtext = node->ps.ps_ExprContext;

	econtext->ecxt_scantuple = slot;
	return ExecQualAndReset(((FannScanState *) node)->recheck.qual, econtext);
}

static TupleTableSlot *
execute_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_row, recheck_row);
}

static void
rescan(CustomScanState *node)
{
	FannScanState *state = (FannScanState *) node;

	if (state->ranking)
		fann_ranking_end(state->ranking);
	state->ranking = NULL;
	MemoryContextReset(state->scan_context);
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	FannScanState *state = (FannScanState *) node;

	if (state->ranking)
		fann_ranking_end(state->ranking);
	fann_recheck_end(&state->recheck);
	for (int i = 0; i < state->finder.nsources; i++)
		index_close(state->finder.sources[i].index, NoLock);
}

static const CustomExecMethods exec_methods = {
	.CustomName = FANN_SCAN_NAME,
	.BeginCustomScan = begin_scan,
	.ExecCustomScan = execute_scan,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = rescan,
	.ExplainCustomScan = fann_explain,
};

static Node *
create_state(CustomScan *plan)
{
	FannScanState *state =
		(FannScanState *) newNode(sizeof(FannScanState), T_CustomScanState);

	state->base.methods = &exec_methods;
	if (plan->custom_scan_tlist == NIL)
		state->base.slotOps = &TTSOpsBufferHeapTuple;
	return (Node *) state;
}

const CustomScanMethods fann_scan_methods = {
	.CustomName = FANN_SCAN_NAME,
	.CreateCustomScanState = create_state,
};
