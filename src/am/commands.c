/*
 * commands.c
 *	  The SQL functions that maintain an index.
 *
 * Like VACUUM's, their changes are not undone by a rollback.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "am/am.h"
#include "am/commands.h"
#include "am/maintain.h"
#include "am/verify.h"
#include "router/calibrate.h"
#include "router/statistics.h"
#include "store/lock.h"
#include "store/store.h"

static void
report_not_ours(Oid relid)
{
	const char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("index with OID %u does not exist", relid));
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_INDEX)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is a partitioned index", name),
			errhint("Name its partitions, which pg_partition_tree() lists."));
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a fannroute index", name));
}

static void
check_is_usable(Relation index)
{
	if (!fann_is_our_index(index))
		report_not_ours(RelationGetRelid(index));
	if (RELATION_IS_OTHER_TEMP(index))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access temporary indexes of other sessions"));
	if (!RelationIsPermanent(index) && RecoveryInProgress())
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot access temporary or unlogged indexes during recovery"));
	if (!index->rd_index->indisvalid ||
		ReindexIsProcessingIndex(RelationGetRelid(index)))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("index \"%s\" is not valid", RelationGetRelationName(index)),
			errhint("Rebuild the index with REINDEX."));
}

/* Index expressions may be evaluated, so run as the owner, as VACUUM does. */
void
fann_run_command(FannCommand command, Oid index_oid, LOCKMODE index_lock,
				 void *arg)
{
	LOCKMODE heap_lock =
		RecoveryInProgress() ? AccessShareLock : FANN_MAINTENANCE_LOCK;
	Oid		 heap_oid = IndexGetRelation(index_oid, true);
	Relation heap;
	Relation index;
	Oid		 user;
	int		 security_context;
	int		 nest_level;

	/* Check first, so that not just anybody can queue for the lock. */
	if (!OidIsValid(heap_oid))
		report_not_ours(index_oid);
	if (pg_class_aclcheck(heap_oid, GetUserId(), ACL_MAINTAIN) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(heap_oid));

	heap = table_open(heap_oid, heap_lock);
	index = index_open(index_oid, index_lock);
	if (index->rd_index->indrelid != heap_oid)
		report_not_ours(index_oid);
	check_is_usable(index);

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(heap->rd_rel->relowner,
						   security_context | SECURITY_RESTRICTED_OPERATION);
	nest_level = NewGUCNestLevel();
	RestrictSearchPath();
	command(heap, index, arg);
	AtEOXact_GUC(false, nest_level);
	SetUserIdAndSecContext(user, security_context);

	index_close(index, index_lock);
	table_close(heap, heap_lock);
}

static void
compact(Relation heap, Relation index, void *arg)
{
	fann_merge_major(index, true);
	fann_refresh_statistics(index);
}

/* Rows that VACUUM has not yet got to are first merged, as it would. */
static void
calibrate(Relation heap, Relation index, void *arg)
{
	uint64	   first_new_id = fann_meta_read(index)->next_id;
	FannStore *store;

	fann_merge_major(index, false);
	store = fann_store_hold(index, NULL);
	for (int i = 0; i < store->nsegments; i++)
	{
		FannSegmentRef changed = store->segments[i]->ref;

		if (changed.calibration.id == 0 ||
			changed.calibration.id >= first_new_id)
			continue;
		changed.calibration = fann_calibrate(store->segments[i]);
		fann_publish_side_file(store->segments[i], &changed);
	}
	fann_store_release(store);
}

static void
verify(Relation heap, Relation index, void *arg)
{
	fann_verify(heap, index);
}

PG_FUNCTION_INFO_V1(fann_compact_index);
Datum
fann_compact_index(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("fannroute.compact()");
	fann_run_command(compact, PG_GETARG_OID(0), RowExclusiveLock, NULL);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(fann_calibrate_index);
Datum
fann_calibrate_index(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("fannroute.calibrate()");
	fann_run_command(calibrate, PG_GETARG_OID(0), RowExclusiveLock, NULL);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(fann_verify_index);
Datum
fann_verify_index(PG_FUNCTION_ARGS)
{
	fann_run_command(verify, PG_GETARG_OID(0), AccessShareLock, NULL);
	PG_RETURN_VOID();
}
