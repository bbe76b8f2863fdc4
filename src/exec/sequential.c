/*
 * sequential.c
 *	  Finish a scan by reading the whole table.
 *
 * When almost no row passes the quals, nothing beats a sequential scan and a
 * sort.  The planner often cannot know that, so we do the same from here.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "exec/heap.h"
#include "exec/sequential.h"

enum
{
	COLUMN_PLACE,
	COLUMN_DISTANCE,
	COLUMN_TID,
	NCOLUMNS,
};

struct FannSequential
{
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	int64			nleft; /* a bounded sort must not be asked for more */
};

static FannSequential *
begin_sort(int64 count)
{
	FannSequential *sequential = palloc_object(FannSequential);
	TupleDesc		columns = CreateTemplateTupleDesc(NCOLUMNS);
	AttrNumber		key = COLUMN_PLACE + 1;
	Oid				less = Int8LessOperator;
	Oid				collation = InvalidOid;
	bool			nulls_first = false;

	TupleDescInitEntry(columns, COLUMN_PLACE + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(columns, COLUMN_DISTANCE + 1, NULL, FLOAT8OID, -1, 0);
	TupleDescInitEntry(columns, COLUMN_TID + 1, NULL, TIDOID, -1, 0);
	sequential->slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	sequential->sort = tuplesort_begin_heap(
		columns, 1, &key, &less, &collation, &nulls_first, work_mem, NULL,
		count < 0 ? TUPLESORT_NONE : TUPLESORT_ALLOWBOUNDED);
	sequential->nleft = count < 0 ? PG_INT64_MAX : count;
	if (count >= 0)
		tuplesort_set_bound(sequential->sort, Max(count, 1));
	return sequential;
}

static void
put_hit(FannSequential *sequential, const FannResult *hit,
		const ItemPointerData *tid)
{
	TupleTableSlot *slot = ExecClearTuple(sequential->slot);

	memset(slot->tts_isnull, 0, NCOLUMNS * sizeof(bool));
	slot->tts_values[COLUMN_PLACE] = Int64GetDatum(hit->place);
	slot->tts_values[COLUMN_DISTANCE] = Float8GetDatum(hit->distance);
	slot->tts_isnull[COLUMN_DISTANCE] = hit->isnull;
	slot->tts_values[COLUMN_TID] = ItemPointerGetDatum(tid);
	tuplesort_puttupleslot(sequential->sort, ExecStoreVirtualTuple(slot));
}

FannSequential *
fann_sequential_begin(FannRecheck *recheck, int64 count)
{
	FannSequential *sequential = begin_sort(count);
	TupleTableSlot *row = recheck->heap_slot;
	TableScanDesc	scan =
		table_beginscan(recheck->node->ss_currentRelation,
						recheck->node->ps.state->es_snapshot, 0, NULL);
	FannResult	hit = {0};
	BlockNumber block = InvalidBlockNumber;

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		if (ItemPointerGetBlockNumber(&row->tts_tid) != block)
			fann_prefetch_neighbours(row);
		block = ItemPointerGetBlockNumber(&row->tts_tid);
		recheck->nsequential++;
		if (fann_recheck_row(recheck, &hit))
			put_hit(sequential, &hit, &row->tts_tid);
	}
	table_endscan(scan);
	ExecClearTuple(sequential->slot);
	tuplesort_performsort(sequential->sort);
	return sequential;
}

bool
fann_sequential_next(FannSequential *sequential, FannResult *hit)
{
	TupleTableSlot *slot = sequential->slot;

	if (sequential->nleft-- <= 0 ||
		!tuplesort_gettupleslot(sequential->sort, true, false, slot, NULL))
		return false;
	slot_getallattrs(slot);
	hit->place = DatumGetInt64(slot->tts_values[COLUMN_PLACE]);
	hit->isnull = slot->tts_isnull[COLUMN_DISTANCE];
	hit->distance =
		hit->isnull ? 0 : DatumGetFloat8(slot->tts_values[COLUMN_DISTANCE]);
	hit->outputs = NULL;
	hit->tid = *DatumGetItemPointer(slot->tts_values[COLUMN_TID]);
	return true;
}

void
fann_sequential_end(FannSequential *sequential)
{
	ExecDropSingleTupleTableSlot(sequential->slot);
	tuplesort_end(sequential->sort);
}
