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
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"

#include "exec/heap.h"
#include "exec/recheck.h"

/* A Var above a custom_scan_tlist is a position in it. */
static bool
add_outputs(Node *node, void *arg)
{
	FannRecheck *recheck = arg;
	int			 column;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, add_outputs, arg);
	column = ((Var *) node)->varattno - 1;
	for (int i = 0; i < recheck->noutputs; i++)
	{
		if (recheck->outputs[i] == column)
			return false;
	}
	if (column < recheck->ncolumns)
		recheck->outputs[recheck->noutputs++] = column;
	return false;
}

/* The column that the vector is, or is a cast of. */
static int
find_vector_column(const CustomScan *plan)
{
	Node *expr = list_nth(plan->custom_exprs, FANN_EXPR_VECTOR);

	while (IsA(expr, FuncExpr) &&
		   ((FuncExpr *) expr)->funcformat != COERCE_EXPLICIT_CALL)
		expr = linitial(((FuncExpr *) expr)->args);
	return IsA(expr, Var) ? ((Var *) expr)->varattno - 1 : -1;
}

static void
describe_columns(FannRecheck *recheck, const CustomScan *plan)
{
	recheck->ncolumns = list_length(plan->custom_scan_tlist) - 1;
	recheck->columns = palloc_array(AttrNumber, recheck->ncolumns);
	for (int i = 0; i < recheck->ncolumns; i++)
		recheck->columns[i] =
			((Var *) list_nth_node(TargetEntry, plan->custom_scan_tlist, i)
				 ->expr)
				->varattno;
	recheck->outputs = palloc_array(int, recheck->ncolumns);
	add_outputs((Node *) plan->scan.plan.targetlist, recheck);
	recheck->vector_column = find_vector_column(plan);
	if (recheck->vector_column >= 0 &&
		TupleDescAttr(recheck->node->ss_ScanTupleSlot->tts_tupleDescriptor,
					  recheck->vector_column)
				->attlen != -1)
		recheck->vector_column = -1;
}

/* Takes over the node's quals, so that they are evaluated once for each row. */
void
fann_recheck_init(FannRecheck *recheck, CustomScanState *node,
				  const FannScanSpec *spec)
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
		recheck->qual = ExecInitQual(
			list_copy_head(quals, spec->quals_before_distance), state);
		recheck->distance_qual = ExecInitQual(
			list_copy_tail(quals, spec->quals_before_distance), state);
	}
	recheck->vector =
		ExecInitExpr(list_nth(plan->custom_exprs, FANN_EXPR_VECTOR), state);
	fmgr_info(spec->distance_function, &recheck->distance_function);

	recheck->toast =
		(FannToast) {node->ss.ss_currentRelation, CurrentMemoryContext};

	recheck->vector_column = -1;
	recheck->heap_slot = node->ss.ss_ScanTupleSlot;
	if (plan->custom_scan_tlist == NIL)
		return;
	recheck->heap_slot = table_slot_create(node->ss.ss_currentRelation,
										   &state->state->es_tupleTable);
	describe_columns(recheck, plan);
}

/* The current memory context must last as long as the scan's results. */
void
fann_recheck_start(FannRecheck *recheck, NullableDatum query)
{
	recheck->query = query;
	recheck->context = CurrentMemoryContext;
	recheck->room = recheck->columns ? (int64) work_mem * 1024 : 0;
}

void
fann_recheck_end(FannRecheck *recheck)
{
	fann_toast_close(&recheck->toast);
}

/* Copy these columns from the heap slot to the scan slot. */
static inline void
load_columns(const FannRecheck *recheck, int from, int end)
{
	TupleTableSlot *slot = recheck->node->ss_ScanTupleSlot;

	for (int i = from; i < end; i++)
		slot->tts_values[i] = slot_getattr(
			recheck->heap_slot, recheck->columns[i], &slot->tts_isnull[i]);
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

/* Of the row in the scan slot, which stays as stored, for pg_column_size(). */
static void
measure_distance(FannRecheck *recheck, FannResult *hit)
{
	ExprContext	 *econtext = recheck->node->ps.ps_ExprContext;
	MemoryContext caller =
		MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	TupleTableSlot *slot = econtext->ecxt_scantuple;
	int				column = recheck->vector_column;
	Datum			stored = column >= 0 ? slot->tts_values[column] : 0;
	Datum			vector;

	if (column >= 0 && !slot->tts_isnull[column])
		slot->tts_values[column] = fann_toast_fetch(&recheck->toast, stored);
	vector = ExecEvalExpr(recheck->vector, econtext, &hit->isnull);
	if (column >= 0)
		slot->tts_values[column] = stored;
	hit->isnull |= recheck->query.isnull;
	if (!hit->isnull)
		hit->distance = DatumGetFloat8(FunctionCall2(
			&recheck->distance_function,
			fann_toast_fetch(&recheck->toast, vector), recheck->query.value));
	hit->place = place_in_order(recheck->spec, hit);
	MemoryContextSwitchTo(caller);
}

/* Does the heap slot's row pass?  If so, give the hit its distance. */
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
		load_columns(recheck, recheck->spec->columns_before_distance,
					 recheck->ncolumns);
		measure_distance(recheck, hit);
		load_distance(recheck, hit);
		if (ExecQual(recheck->distance_qual, econtext))
			return true;
	}
	InstrCountFiltered1(recheck->node, !recheck->spec->hide_counts);
	return false;
}

/* Copy what the plan above reads, which is cheaper than a second fetch. */
static NullableDatum *
keep_outputs(FannRecheck *recheck)
{
	const TupleTableSlot *slot = recheck->node->ss_ScanTupleSlot;
	MemoryContext		  caller = MemoryContextSwitchTo(recheck->context);
	NullableDatum *outputs = palloc_array(NullableDatum, recheck->noutputs);

	recheck->room -= (int64) GetMemoryChunkSpace(outputs);
	for (int i = 0; i < recheck->noutputs; i++)
	{
		int							 column = recheck->outputs[i];
		const FormData_pg_attribute *type =
			TupleDescAttr(slot->tts_tupleDescriptor, column);

		outputs[i] = (NullableDatum) {slot->tts_values[column],
									  slot->tts_isnull[column]};
		if (outputs[i].isnull || type->attbyval)
			continue;
		outputs[i].value = datumCopy(outputs[i].value, false, type->attlen);
		recheck->room -=
			(int64) GetMemoryChunkSpace(DatumGetPointer(outputs[i].value));
	}
	MemoryContextSwitchTo(caller);
	return outputs;
}

/* Like fann_recheck_row(), for the row that the index has at hit->tid. */
bool
fann_recheck_candidate(FannRecheck *recheck, Relation index, FannResult *hit)
{
	const ScanState *node = recheck->node;

	recheck->nfetched++;
	if (!fann_fetch_visible(node->ss_currentRelation, index, &hit->tid,
							node->ps.state->es_snapshot, recheck->heap_slot) ||
		!fann_recheck_row(recheck, hit))
		return false;
	if (recheck->room > 0)
		hit->outputs = keep_outputs(recheck);
	return true;
}

/* Fill the scan slot, as far as the plan above reads it. */
void
fann_load_result(FannRecheck *recheck, FannResult *hit)
{
	TupleTableSlot *slot = recheck->node->ss_ScanTupleSlot;

	if (hit->outputs == NULL)
		fann_fetch_again(recheck->node->ss_currentRelation, &hit->tid,
						 recheck->heap_slot);
	begin_loading(recheck);

	/* For WHERE CURRENT OF. */
	slot->tts_tid = hit->tid;
	slot->tts_tableOid = RelationGetRelid(recheck->node->ss_currentRelation);
	for (int i = 0; i < recheck->noutputs; i++)
	{
		int column = recheck->outputs[i];

		if (hit->outputs == NULL)
			load_columns(recheck, column, column + 1);
		else
		{
			slot->tts_values[column] = hit->outputs[i].value;
			slot->tts_isnull[column] = hit->outputs[i].isnull;
		}
	}
	load_distance(recheck, hit);
}
