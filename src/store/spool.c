/*
 * spool.c
 *	  Keyed byte strings, over a tuplestore or a tuplesort.
 *
 * Each is a tuple of a key and a varlena.  A sort of bare datums would do, but
 * does not count their bytes against its memory.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"
#include "varatt.h"

#include "store/spool.h"

#define MIN_KILOBYTES 64

struct FannSpool
{
	Tuplesortstate	*sort;
	Tuplestorestate *store;
	TupleTableSlot	*in;
	TupleTableSlot	*out;
	StringInfoData	 buffer;
};

FannSpool *
fann_spool_begin(FannSpoolOrder order, int kilobytes)
{
	FannSpool *spool = palloc0_object(FannSpool);
	TupleDesc  desc = CreateTemplateTupleDesc(2);

	TupleDescInitBuiltinEntry(desc, 1, "key", INT8OID, -1, 0);
	TupleDescInitBuiltinEntry(desc, 2, "data", TEXTOID, -1, 0);
	spool->in = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	spool->out = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	initStringInfo(&spool->buffer);
	kilobytes = Max(kilobytes, MIN_KILOBYTES);
	if (order == FANN_SPOOL_SORTED)
		spool->sort = tuplesort_begin_heap(desc, 1, &(AttrNumber) {1},
										   &(Oid) {Int8LessOperator},
										   &(Oid) {InvalidOid}, &(bool) {false},
										   kilobytes, NULL, TUPLESORT_NONE);
	else
		spool->store = tuplestore_begin_heap(false, false, kilobytes);
	return spool;
}

void
fann_spool_put(FannSpool *spool, uint64 key, const void *data, size_t length)
{
	StringInfo		buffer = &spool->buffer;
	TupleTableSlot *slot = ExecClearTuple(spool->in);

	CHECK_FOR_INTERRUPTS();
	buffer->len = VARHDRSZ;
	appendBinaryStringInfoNT(buffer, data, (int) length);
	SET_VARSIZE(buffer->data, buffer->len);
	slot->tts_values[0] = UInt64GetDatum(key);
	slot->tts_values[1] = PointerGetDatum(buffer->data);
	slot->tts_isnull[0] = slot->tts_isnull[1] = false;
	ExecStoreVirtualTuple(slot);
	if (spool->sort)
		tuplesort_puttupleslot(spool->sort, slot);
	else
		tuplestore_puttupleslot(spool->store, slot);
}

/* Call after the last put. */
void
fann_spool_rewind(FannSpool *spool)
{
	if (spool->sort)
		tuplesort_performsort(spool->sort);
	else
		tuplestore_rescan(spool->store);
}

bool
fann_spool_get(FannSpool *spool, FannRecord *record)
{
	TupleTableSlot		 *slot = spool->out;
	const struct varlena *bytes;

	CHECK_FOR_INTERRUPTS();
	if (spool->sort ?
			!tuplesort_gettupleslot(spool->sort, true, false, slot, NULL) :
			!tuplestore_gettupleslot(spool->store, true, false, slot))
		return false;

	slot_getallattrs(slot);
	bytes = (const struct varlena *) DatumGetPointer(slot->tts_values[1]);
	resetStringInfo(&spool->buffer);
	appendBinaryStringInfoNT(&spool->buffer, VARDATA_ANY(bytes),
							 (int) VARSIZE_ANY_EXHDR(bytes));
	*record = (FannRecord) {DatumGetUInt64(slot->tts_values[0]),
							spool->buffer.data, spool->buffer.len};
	return true;
}

void
fann_spool_end(FannSpool *spool)
{
	ExecDropSingleTupleTableSlot(spool->in);
	ExecDropSingleTupleTableSlot(spool->out);
	if (spool->sort)
		tuplesort_end(spool->sort);
	else
		tuplestore_end(spool->store);
	pfree(spool->buffer.data);
	pfree(spool);
}
