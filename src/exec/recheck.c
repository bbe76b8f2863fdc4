/*
 * recheck.c
 *	  Put a row of the table through the quals, and measure its distance.
 *
 * The index only proposes rows.  Each is emitted if it is visible and passes
 * every qual, at the distance that pgvector's operator gives.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"

#include "exec/heap.h"
#include "exec/recheck.h"

/* Takes over the node's quals, so that they are evaluated once for each row. */
void
fann_recheck_init(FannRecheck *recheck, CustomScanState *node, const FannScanSpec *spec)
{
	PlanState  *state = &node->ss.ps;
	CustomScan *plan = (CustomScan *) state->plan;
	List	   *quals = plan->scan.plan.qual;

	recheck->node = &node->ss;
	recheck->spec = spec;
	recheck->qual = state->qual;
	state->qual = NULL;
	if (spec->quals_before_distance < list_length(quals))
	{
		recheck->qual = ExecInitQual(list_copy_head(quals, spec->quals_before_distance), state);
		recheck->distance_qual = ExecInitQual(list_copy_tail(quals, spec->quals_before_distance), state);
	}
	recheck->vector = ExecInitExpr(list_nth(plan->custom_exprs, FANN_EXPR_VECTOR), state);
	fmgr_info(spec->distance_function, &recheck->distance_function);

	recheck->heap_slot = node->ss.ss_ScanTupleSlot;
	if (plan->custom_scan_tlist == NIL)
		return;
	recheck->heap_slot = table_slot_create(node->ss.ss_currentRelation, &state->state->es_tupleTable);
	recheck->ncolumns = list_length(plan->custom_scan_tlist) - 1;
	recheck->columns = palloc_array(AttrNumber, recheck->ncolumns);
	for (int i = 0; i < recheck->ncolumns; i++)
		recheck->columns[i] = ((Var *) list_nth_node(TargetEntry, plan->custom_scan_tlist, i)->expr)->varattno;
}

/* Copy these columns from the heap slot to the scan slot. */
static inline void
load_columns(const FannRecheck *recheck, int from, int end)
{
	TupleTableSlot *slot = recheck->node->ss_ScanTupleSlot;

	for (int i = from; i < end; i++)
		slot->tts_values[i] = slot_getattr(recheck->heap_slot, recheck->columns[i], &slot->tts_isnull[i]);
}

static inline void
load_distance(const FannRecheck *recheck, const FannResult *hit)
{
	TupleTableSlot *slot = recheck->node->ss_ScanTupleSlot;

	if (slot == recheck->heap_slot)
		return;
	slot->tts_values[recheck->ncolumns] = Float8GetDatum(hit->distance);
	slot->tts_isnull[recheck->ncolumns] = hit->isnull;
}

/* A node above may have materialized the slot, so clear it first. */
static inline void
begin_loading(const FannRecheck *recheck)
{
	TupleTableSlot *slot = recheck->node->ss_ScanTupleSlot;

	if (slot == recheck->heap_slot)
		return;
	ExecClearTuple(slot);
	ExecStoreVirtualTuple(slot);
}

/* Magnitudes rise with their bits, and even infinity's leave room above. */
static int64
place_in_order(const FannScanSpec *spec, const FannResult *hit)
{
	int64 bits;

	if (hit->isnull)
		return spec->nulls_first ? PG_INT64_MIN : PG_INT64_MAX;
	if (__builtin_isnan(hit->distance))
		return spec->nans_first ? PG_INT64_MIN + 1 : PG_INT64_MAX - 1;
	memcpy(&bits, &hit->distance, sizeof(bits));
	return bits < 0 ? -(bits & PG_INT64_MAX) : bits;
}

/* Of the row in the scan slot. */
static void
measure_distance(FannRecheck *recheck, FannResult *hit)
{
	ExprContext	 *econtext = recheck->node->ps.ps_ExprContext;
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	Datum vector = ExecEvalExpr(recheck->vector, econtext, &hit->isnull);

	hit->isnull |= recheck->query.isnull;
	if (!hit->isnull)
		hit->distance = DatumGetFloat8(FunctionCall2(&recheck->distance_function, vector, recheck->query.value));
	hit->place = place_in_order(recheck->spec, hit);
	MemoryContextSwitchTo(caller);
}

/* Does the row in the heap slot pass?  If so, fill in all of the hit but tid. */
bool
fann_recheck_row(FannRecheck *recheck, FannResult *hit)
{
	ExprContext *econtext = recheck->node->ps.ps_ExprContext;

	ResetExprContext(econtext);
	econtext->ecxt_scantuple = recheck->node->ss_ScanTupleSlot;
	begin_loading(recheck);
	load_columns(recheck, 0, recheck->spec->columns_before_distance);
	if (ExecQual(recheck->qual, econtext))
	{
		load_columns(recheck, recheck->spec->columns_before_distance, recheck->ncolumns);
		measure_distance(recheck, hit);
		load_distance(recheck, hit);
		if (ExecQual(recheck->distance_qual, econtext))
			return true;
	}
	InstrCountFiltered1(recheck->node, !recheck->spec->hide_counts);
	return false;
}

/* Likewise for the row that the index has at hit->tid. */
bool
fann_recheck_candidate(FannRecheck *recheck, Relation index, FannResult *hit)
{
	const ScanState *node = recheck->node;

	recheck->nfetched++;
	return fann_fetch_visible(node->ss_currentRelation, index, &hit->tid, node->ps.state->es_snapshot, recheck->heap_slot) &&
		   fann_recheck_row(recheck, hit);
}

/* Fill the scan slot.  Only hits are kept, not their rows, so read it again. */
void
fann_load_result(FannRecheck *recheck, FannResult *hit)
{
	fann_fetch_again(recheck->node->ss_currentRelation, &hit->tid, recheck->heap_slot);
	begin_loading(recheck);
	load_columns(recheck, 0, recheck->ncolumns);
	load_distance(recheck, hit);
}
