/*
 * catalog.c
 *	  Read the extension's tables, and hear of changes to them.
 *
 * Whoever changes one invalidates its relcache entry, which reaches every
 * backend, and every standby, when the transaction commits.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "router/catalog.h"

static const char *const names[FANN_NCATALOGS] = {
	[FANN_CATALOG_EDITS] = "benchmark_edits",
	[FANN_CATALOG_MODELS] = "trained_models",
};

static Oid	  oids[FANN_NCATALOGS];
static uint64 version;

static void
invalidate(Datum arg, Oid relid)
{
	for (int i = 0; i < FANN_NCATALOGS; i++)
		version += !OidIsValid(relid) || relid == oids[i];
}

uint64
fann_catalog_version(void)
{
	if (version == 0)
	{
		CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
		version = 1;
	}
	return version;
}

/* A statement trigger. */
PG_FUNCTION_INFO_V1(fann_announce_change);
Datum
fann_announce_change(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called by the trigger manager");
	CacheInvalidateRelcache(((TriggerData *) fcinfo->context)->tg_relation);
	return PointerGetDatum(NULL);
}

Relation
fann_open_catalog(FannCatalog catalog, LOCKMODE lock)
{
	Oid oid =
		get_relname_relid(names[catalog], get_namespace_oid("fannroute", true));

	oids[catalog] = oid;
	if (!OidIsValid(oid) || getExtensionOfObject(RelationRelationId, oid) !=
								get_extension_oid("fannroute", false))
		return NULL;
	return table_open(oid, lock);
}

/* SnapshotSelf sees the latest changes, and takes no predicate lock. */
void
fann_scan_catalog(FannCatalog catalog, FannCatalogVisitor visit, void *arg)
{
	Relation		table = fann_open_catalog(catalog, AccessShareLock);
	TableScanDesc	scan;
	TupleTableSlot *slot;

	if (table == NULL)
		return;
	slot = table_slot_create(table, NULL);
	scan = table_beginscan(table, SnapshotSelf, 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		slot_getallattrs(slot);
		visit(slot->tts_values, &slot->tts_tid, arg);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, AccessShareLock);
}
