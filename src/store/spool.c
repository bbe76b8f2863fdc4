/*
 * spool.c
 *	  Keyed byte strings, over a tuplestore or a tuplesort.
 *
 * Each is a bytea that starts with its key, big-endian, so that the sort's
 * abbreviated keys settle most comparisons.
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/tuplesort.h"
#include "utils/tuplestore.h"
#include "varatt.h"

#include "store/spool.h"

#define MIN_KILOBYTES 64

struct FannSpool
{
	Tuplesortstate	*sort;
	Tuplestorestate *store;
	TupleTableSlot	*slot;
	StringInfoData	 buffer;
};

FannSpool *
fann_spool_begin(FannSpoolOrder order, int kilobytes)
{
	FannSpool *spool = palloc0_object(FannSpool);

	kilobytes = Max(kilobytes, MIN_KILOBYTES);
	initStringInfo(&spool->buffer);
	if (order == FANN_SPOOL_SORTED)
		spool->sort =
			tuplesort_begin_datum(BYTEAOID, ByteaLessOperator, InvalidOid,
								  false, kilobytes, NULL, TUPLESORT_NONE);
	else
	{
		TupleDesc desc = CreateTemplateTupleDesc(1);

		TupleDescInitBuiltinEntry(desc, 1, "record", TEXTOID, -1, 0);
		spool->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
		spool->store = tuplestore_begin_heap(false, false, kilobytes);
	}
	return spool;
}

void
fann_spool_put(FannSpool *spool, uint64 key, const void *data, size_t length)
{
	StringInfo buffer = &spool->buffer;
	bool	   isnull = false;
	Datum	   record;

	CHECK_FOR_INTERRUPTS();
	key = pg_hton64(key);
	buffer->len = VARHDRSZ;
	appendBinaryStringInfoNT(buffer, &key, sizeof(key));
	appendBinaryStringInfoNT(buffer, data, (int) length);
	SET_VARSIZE(buffer->data, buffer->len);
	record = PointerGetDatum(buffer->data);
	if (spool->sort)
		tuplesort_putdatum(spool->sort, record, isnull);
	else
		tuplestore_putvalues(spool->store, spool->slot->tts_tupleDescriptor,
							 &record, &isnull);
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
	const struct varlena *bytes;
	Datum				  datum;
	bool				  isnull;

	CHECK_FOR_INTERRUPTS();
	if (spool->sort)
	{
		if (!tuplesort_getdatum(spool->sort, true, false, &datum, &isnull,
								NULL))
			return false;
	}
	else if (tuplestore_gettupleslot(spool->store, true, false, spool->slot))
		datum = slot_getattr(spool->slot, 1, &isnull);
	else
		return false;

	bytes = (const struct varlena *) DatumGetPointer(datum);
	resetStringInfo(&spool->buffer);
	appendBinaryStringInfoNT(&spool->buffer, VARDATA_ANY(bytes),
							 (int) VARSIZE_ANY_EXHDR(bytes));
	record->key = pg_ntoh64(*(const uint64 *) spool->buffer.data);
	record->data = spool->buffer.data + sizeof(uint64);
	record->length = spool->buffer.len - sizeof(uint64);
	return true;
}

void
fann_spool_end(FannSpool *spool)
{
	if (spool->sort)
		tuplesort_end(spool->sort);
	else
	{
		ExecDropSingleTupleTableSlot(spool->slot);
		tuplestore_end(spool->store);
	}
	pfree(spool->buffer.data);
	pfree(spool);
}
