/*
 * edits.c
 *	  Read the superuser's edits of table B.
 *
 * The triggers of the view fannroute.benchmark keep them in the table
 * fannroute.benchmark_edits, by calibration, so they last until the next one.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "router/edits.h"

/* The table's columns, none of which can be NULL. */
enum
{
	EDIT_CALIBRATION,
	EDIT_ENTRY,
	EDIT_DELETED,
	EDIT_PREDICATE,
	EDIT_BAND,
	EDIT_ENGINE,
	EDIT_EFFORT,
	EDIT_RECALL,
	EDIT_MARGIN,
	EDIT_QPS,
};

static Oid	  edits_oid;
static uint64 version;

static void
invalidate(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || relid == edits_oid)
		version++;
}

uint64
fann_edits_version(void)
{
	if (version == 0)
	{
		CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
		version = 1;
	}
	return version;
}

/* A statement trigger: have every backend read the table again after commit. */
PG_FUNCTION_INFO_V1(fann_announce_edits);
Datum
fann_announce_edits(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called by the trigger manager");
	CacheInvalidateRelcache(((TriggerData *) fcinfo->context)->tg_relation);
	return PointerGetDatum(NULL);
}

/* A row that names what does not exist counts as deleted. */
static void
apply_edit(const Datum *values, FannMeasurement *row)
{
	const char		 *predicate = TextDatumGetCString(values[EDIT_PREDICATE]);
	const FannEngine *engine =
		fann_engine_named(TextDatumGetCString(values[EDIT_ENGINE]));
	int32 band = DatumGetInt32(values[EDIT_BAND]);

	row->predicate = 0;
	while (row->predicate < FANN_NPREDICATES &&
		   strcmp(predicate, fann_predicate_names[row->predicate]) != 0)
		row->predicate++;
	row->deleted = DatumGetBool(values[EDIT_DELETED]) || engine == NULL ||
				   row->predicate == FANN_NPREDICATES || band < 0 ||
				   band >= FANN_NBANDS;
	row->band = band;
	row->engine = engine ? engine->id : 0;
	row->effort = DatumGetInt32(values[EDIT_EFFORT]);
	row->recall = DatumGetFloat4(values[EDIT_RECALL]);
	row->margin = DatumGetFloat4(values[EDIT_MARGIN]);
	row->qps = DatumGetFloat4(values[EDIT_QPS]);
}

void
fann_apply_edits(uint64 calibration, FannMeasurement *rows, int count)
{
	Relation		table;
	TableScanDesc	scan;
	TupleTableSlot *slot;

	edits_oid = get_relname_relid("benchmark_edits",
								  get_namespace_oid("fannroute", true));
	if (!OidIsValid(edits_oid) ||
		getExtensionOfObject(RelationRelationId, edits_oid) !=
			get_extension_oid("fannroute", false))
		return;

	/* SnapshotSelf sees the latest edits, and takes no predicate lock. */
	table = table_open(edits_oid, AccessShareLock);
	slot = table_slot_create(table, NULL);
	scan = table_beginscan(table, SnapshotSelf, 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		int32 entry;

		slot_getallattrs(slot);
		entry = DatumGetInt32(slot->tts_values[EDIT_ENTRY]);
		if (DatumGetUInt64(slot->tts_values[EDIT_CALIBRATION]) == calibration &&
			entry >= 0 && entry < count)
			apply_edit(slot->tts_values, &rows[entry]);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, AccessShareLock);
}
