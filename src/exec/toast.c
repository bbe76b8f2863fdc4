/*
 * toast.c
 *	  Read the vectors that a table keeps out of line.
 *
 * PostgreSQL opens and locks the TOAST table and its index for each value, and
 * waits for each chunk's memory in turn.  We open them once, and prefetch.  A
 * value that is not as expected is left for PostgreSQL to read, or to report.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "exec/heap.h"
#include "exec/toast.h"
#include "store/format.h"

/* Enough for the longest vector. */
#define MAX_CHUNKS (FANN_MAX_DIMS * sizeof(float) / TOAST_MAX_CHUNK_SIZE + 2)

#define CHUNK_NUMBER_COLUMN 2
#define CHUNK_DATA_COLUMN	3

static void
open_toast(FannToast *toast)
{
	MemoryContext caller = MemoryContextSwitchTo(toast->context);
	int			  valid;

	toast->relation =
		table_open(toast->heap->rd_rel->reltoastrelid, AccessShareLock);
	valid = toast_open_indexes(toast->relation, AccessShareLock,
							   &toast->indexes, &toast->nindexes);
#if PG_VERSION_NUM >= 180000
	toast->snapshot = *get_toast_snapshot();
	toast->scan = index_beginscan(toast->relation, toast->indexes[valid],
								  &toast->snapshot, NULL, 1, 0);
#else
	init_toast_snapshot(&toast->snapshot);
	toast->scan = index_beginscan(toast->relation, toast->indexes[valid],
								  &toast->snapshot, 1, 0);
#endif
	MemoryContextSwitchTo(caller);
}

/* Returns their number, even if tids has no room for all.  Keeps no pin. */
static uint32
find_chunks(FannToast *toast, Oid id, ItemPointerData *tids)
{
	MemoryContext caller = MemoryContextSwitchTo(toast->context);
	uint32		  count = 0;
	ScanKeyData	  key;
	ItemPointer	  tid;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(id));
	index_rescan(toast->scan, &key, 1, NULL, 0);
	for (; (tid = index_getnext_tid(toast->scan, ForwardScanDirection)) != NULL;
		 count++)
	{
		if (count >= MAX_CHUNKS)
			continue;
		tids[count] = *tid;
		fann_prefetch_heap(toast->relation, tid, FANN_PREFETCH_ITEM);
	}
	MemoryContextSwitchTo(caller);
	return count;
}

static bool
copy_chunk(FannToast *toast, ItemPointer tid, int32 number, char *to,
		   size_t size)
{
	TupleDesc	  columns = RelationGetDescr(toast->relation);
	HeapTupleData tuple;
	Buffer		  buffer =
		fann_pin_visible(toast->relation, toast->scan->indexRelation, tid,
						 &toast->snapshot, &tuple);
	const char *chunk;
	bool		isnull;
	bool		sound;

	if (buffer == InvalidBuffer)
		return false;
	chunk = DatumGetPointer(
		fastgetattr(&tuple, CHUNK_DATA_COLUMN, columns, &isnull));
	sound = !isnull && !VARATT_IS_EXTENDED(chunk) &&
			VARSIZE(chunk) == VARHDRSZ + size &&
			DatumGetInt32(fastgetattr(&tuple, CHUNK_NUMBER_COLUMN, columns,
									  &isnull)) == number;
	if (sound)
		memcpy(to, VARDATA(chunk), size);
	ReleaseBuffer(buffer);
	return sound;
}

Datum
fann_toast_fetch(FannToast *toast, Datum value)
{
	struct varatt_external pointer;
	ItemPointerData		   tids[MAX_CHUNKS];
	size_t				   size;
	uint32				   count;
	struct varlena		  *result;

	if (!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value)))
		return value;
	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(value));
	if (VARATT_EXTERNAL_IS_COMPRESSED(pointer) ||
		pointer.va_toastrelid != toast->heap->rd_rel->reltoastrelid)
		return value;
	if (toast->scan == NULL)
		open_toast(toast);

	size = VARATT_EXTERNAL_GET_EXTSIZE(pointer);
	count = find_chunks(toast, pointer.va_valueid, tids);
	if (count > MAX_CHUNKS ||
		count != (size + TOAST_MAX_CHUNK_SIZE - 1) / TOAST_MAX_CHUNK_SIZE)
		return value;
	for (uint32 i = 0; i < count; i++)
	{
		fann_prefetch_heap(toast->relation, &tids[i], FANN_PREFETCH_PAGE);
		fann_prefetch_heap(toast->relation, &tids[i], FANN_PREFETCH_TUPLE);
	}

	result = palloc(VARHDRSZ + size);
	SET_VARSIZE(result, VARHDRSZ + size);
	for (size_t at = 0, i = 0; i < count; i++, at += TOAST_MAX_CHUNK_SIZE)
	{
		if (!copy_chunk(toast, &tids[i], (int32) i, VARDATA(result) + at,
						Min(size - at, TOAST_MAX_CHUNK_SIZE)))
			return value;
	}
	return PointerGetDatum(result);
}

void
fann_toast_close(FannToast *toast)
{
	if (toast->scan == NULL)
		return;
	index_endscan(toast->scan);
	toast_close_indexes(toast->indexes, toast->nindexes, AccessShareLock);
	table_close(toast->relation, AccessShareLock);
}
