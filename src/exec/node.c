/*
 * node.c
 *	  The scan node: evaluate the parameters, fetch rows and recheck them.
 *
 * The index only proposes rows.  Each is emitted if it is visible and passes
 * every qual, at the distance that pgvector's operator gives.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "common/int.h"
#include "executor/executor.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "am/columns.h"
#include "exec/condition.h"
#include "exec/heap.h"
#include "exec/node.h"

static List *
scan_tlist(const FannScanState *state)
{
	return ((CustomScan *) state->base.ss.ps.plan)->custom_scan_tlist;
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	FannScanState *state = (FannScanState *) node;
	CustomScan	  *plan = (CustomScan *) node->ss.ps.plan;
	LOCKMODE	lock = exec_rt_fetch(plan->scan.scanrelid, estate)->rellockmode;
	FannFinder *finder = &state->finder;

	state->spec = fann_unpack_spec(plan->custom_private);
	state->has_parameters = !(eflags & EXEC_FLAG_EXPLAIN_GENERIC);
	state->exprs = ExecInitExprList(plan->custom_exprs, &node->ss.ps);
	state->qual = node->ss.ps.qual;
	node->ss.ps.qual = NULL;
	fmgr_info(state->spec.distance_function, &state->distance_function);
	state->heap_slot = scan_tlist(state) == NIL ?
						   node->ss.ss_ScanTupleSlot :
						   table_slot_create(node->ss.ss_currentRelation,
											 &estate->es_tupleTable);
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
		source->pass_rate = (double) index->pass_rate / FANN_PASS_RATE_SCALE;
		if (finder->explains)
			source->candidates = palloc0_object(FannCandidateRoutes);
	}
}

/* Fill the scan slot from the heap slot, unless they are the same. */
static void
load_scan_slot(FannScanState *state, const FannResult *hit)
{
	TupleTableSlot *slot = state->base.ss.ss_ScanTupleSlot;
	int				last = slot->tts_tupleDescriptor->natts - 1;

	if (slot == state->heap_slot)
		return;
	ExecClearTuple(slot);
	for (int i = 0; i < last; i++)
	{
		const TargetEntry *column = list_nth(scan_tlist(state), i);

		slot->tts_values[i] =
			slot_getattr(state->heap_slot, ((Var *) column->expr)->varattno,
						 &slot->tts_isnull[i]);
	}
	slot->tts_values[last] = Float8GetDatum(hit->distance);
	slot->tts_isnull[last] = hit->isnull;
	ExecStoreVirtualTuple(slot);
}

/* Of the row in the scan slot. */
static void
measure_distance(FannScanState *state, FannResult *hit)
{
	ExprContext	 *econtext = state->base.ss.ps.ps_ExprContext;
	MemoryContext caller =
		MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	const NullableDatum *query = &state->values[FANN_EXPR_QUERY];
	Datum vector = ExecEvalExpr(list_nth(state->exprs, FANN_EXPR_VECTOR),
								econtext, &hit->isnull);

	hit->isnull |= query->isnull;
	if (!hit->isnull)
		hit->distance = DatumGetFloat8(
			FunctionCall2(&state->distance_function, vector, query->value));
	MemoryContextSwitchTo(caller);
}

static bool
fetch_row(FannResult *hit, void *arg)
{
	FannScanState *state = arg;
	ExprContext	  *econtext = state->base.ss.ps.ps_ExprContext;

	state->nfetched++;
	if (!fann_fetch_visible(
			state->base.ss.ss_currentRelation, state->finder.source->index,
			&hit->tid, state->base.ss.ps.state->es_snapshot, state->heap_slot))
		return false;

	ResetExprContext(econtext);
	econtext->ecxt_scantuple = state->base.ss.ss_ScanTupleSlot;
	load_scan_slot(state, hit);
	if (state->spec.distance_in_qual)
	{
		measure_distance(state, hit);
		load_scan_slot(state, hit);
	}
	if (!ExecQual(state->qual, econtext))
	{
		InstrCountFiltered1(state, !state->spec.hide_counts);
		return false;
	}
	if (!state->spec.distance_in_qual)
		measure_distance(state, hit);
	return true;
}

/* How many rows the LIMIT above will take.  Bad values are its to report. */
static int64
evaluate_bound(const FannScanState *state)
{
	const NullableDatum *limit = &state->values[FANN_EXPR_LIMIT];
	const NullableDatum *offset = &state->values[FANN_EXPR_OFFSET];
	int64 extra = offset->isnull ? 0 : DatumGetInt64(offset->value);
	int64 bound;

	if (limit->isnull ||
		pg_add_s64_overflow(DatumGetInt64(limit->value), extra, &bound) ||
		pg_add_s64_overflow(bound, state->spec.reads_past_limit, &bound) ||
		bound < 0)
		return FANN_NO_BOUND;
	return bound;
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
	state->finder.query = &state->query;
}

/* Evaluate the parameters, give each source its filter, and return the bound.
 */
int64
fann_bind_values(FannScanState *state, bool with_query)
{
	int count = list_length(state->exprs);

	state->values = palloc0_array(NullableDatum, count);
	for (int i = with_query ? FANN_EXPR_QUERY : FANN_EXPR_LIMIT; i < count; i++)
		state->values[i].value = ExecEvalExpr(list_nth(state->exprs, i),
											  state->base.ss.ps.ps_ExprContext,
											  &state->values[i].isnull);
	foreach_ptr(FannIndexSpec, index, state->spec.indexes)
		state->finder.sources[foreach_current_index(index)].filter =
			fann_bind_conditions(index->conditions, state->values);
	state->finder.source = NULL;
	if (with_query)
		bind_query(state);
	return evaluate_bound(state);
}

static void
start_scan(FannScanState *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->scan_context);
	int64		  bound = fann_bind_values(state, true);

	state->ranking =
		fann_ranking_begin(&state->finder, state->base.ss.ss_currentRelation,
						   bound, fetch_row, state);
	MemoryContextSwitchTo(caller);

	/* Any insertion into the index could change the answer. */
	for (int i = 0; i < state->finder.nsources; i++)
		PredicateLockRelation(state->finder.sources[i].index,
							  state->base.ss.ps.state->es_snapshot);
}

/* Only hits are kept, not their rows, so read the row again. */
static TupleTableSlot *
next_row(ScanState *node)
{
	FannScanState *state = (FannScanState *) node;
	FannResult	   hit;

	if (state->ranking == NULL)
		start_scan(state);
	if (!fann_ranking_next(state->ranking, &hit))
		return ExecClearTuple(node->ss_ScanTupleSlot);
	fann_fetch_again(node->ss_currentRelation, &hit.tid, state->heap_slot);
	load_scan_slot(state, &hit);
	return node->ss_ScanTupleSlot;
}

/* For EvalPlanQual. */
static bool
recheck_row(ScanState *node, TupleTableSlot *slot)
{
	ExprContext *econtext = node->ps.ps_ExprContext;

	econtext->ecxt_scantuple = slot;
	return ExecQualAndReset(((FannScanState *) node)->qual, econtext);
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

	state->ranking = NULL;
	MemoryContextReset(state->scan_context);
	ExecScanReScan(&node->ss);
}

static void
end_scan(CustomScanState *node)
{
	FannScanState *state = (FannScanState *) node;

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
