/*
 * views.c
 *	  The functions behind fannroute.benchmark and fannroute.index_stats.
 *
 * Both read the indexes themselves.  Like pg_stats, they leave out those whose
 * columns the user may not read in full.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rls.h"

#include "am/am.h"
#include "am/options.h"
#include "am/views.h"
#include "router/benchmark.h"
#include "store/store.h"

/* Adds rows for a store, and returns false if it was overtaken first. */
typedef bool (*Describer)(FannStore *store, ReturnSetInfo *result);

bool
fann_may_see_statistics(Relation index)
{
	Oid table = index->rd_index->indrelid;

	if (check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
		return false;
	if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return true;
	for (int i = 0; i < index->rd_index->indnatts; i++)
	{
		AttrNumber column = index->rd_index->indkey.values[i];

		if (column == InvalidAttrNumber ||
			pg_attribute_aclcheck(table, column, GetUserId(), ACL_SELECT) !=
				ACLCHECK_OK)
			return false;
	}
	return RelationGetIndexPredicate(index) == NIL;
}

/* A real that is NaN is unknown, and so NULL. */
void
fann_put_row(ReturnSetInfo *result, const Datum *values)
{
	bool *nulls = palloc_array(bool, result->setDesc->natts);

	for (int i = 0; i < result->setDesc->natts; i++)
		nulls[i] = TupleDescAttr(result->setDesc, i)->atttypid == FLOAT4OID &&
				   isnan(DatumGetFloat4(values[i]));
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	pfree(nulls);
}

static bool
is_describable(Relation index)
{
	return fann_is_our_index(index) && index->rd_index->indisvalid &&
		   !ReindexIsProcessingIndex(RelationGetRelid(index)) &&
		   !RELATION_IS_OTHER_TEMP(index) &&
		   (RelationIsPermanent(index) || !RecoveryInProgress()) &&
		   fann_may_see_statistics(index);
}

/* An index that is being rebuilt or dropped is left out, not waited for. */
static Datum
describe_index(FunctionCallInfo fcinfo, Describer describe)
{
	Oid		 index_oid = PG_GETARG_OID(0);
	Relation index;

	InitMaterializedSRF(fcinfo, 0);
	if (!ConditionalLockRelationOid(index_oid, AccessShareLock))
		return (Datum) 0;
	index = try_relation_open(index_oid, NoLock);
	if (index && is_describable(index))
	{
		fann_cache_trim();
		for (int restarts = 0; !describe(fann_store_open(index),
										 (ReturnSetInfo *) fcinfo->resultinfo);
			 restarts++)
		{
			if (restarts == FANN_MAX_RESTARTS)
				fann_overtaken(index);
			tuplestore_clear(((ReturnSetInfo *) fcinfo->resultinfo)->setResult);
		}
	}
	if (index)
		relation_close(index, NoLock);
	UnlockRelationOid(index_oid, AccessShareLock);
	return (Datum) 0;
}

static bool
describe_measurements(FannStore *store, ReturnSetInfo *result)
{
	for (int s = 0; s < store->nsegments; s++)
	{
		int					   count;
		const FannMeasurement *rows =
			fann_read_measurements(store->segments[s], &count);

		for (int i = 0; i < count; i++)
		{
			const FannMeasurement *row = &rows[i];
			Datum				   values[] = {
				Int32GetDatum(s + 1),
				CStringGetTextDatum(fann_predicate_names[row->predicate]),
				Int32GetDatum(row->band),
				CStringGetTextDatum(fann_engines[row->engine]->name),
				Int32GetDatum(row->effort),
				Float4GetDatum(row->recall),
				Float4GetDatum(row->margin),
				Float4GetDatum(row->qps),
				Float4GetDatum(row->matches),
				Int32GetDatum(row->queries),
				Float4GetDatum(row->fell_back),
				UInt64GetDatum(store->segments[s]->ref.calibration.id),
				Int32GetDatum(i),
			};
			bool nulls[lengthof(values)] = {false};

			tuplestore_putvalues(result->setResult, result->setDesc, values,
								 nulls);
		}
	}
	return !fann_store_overtaken(store);
}

static bool
count_entry(const FannEntry *entry, void *arg)
{
	(*(int64 *) arg)++;
	return false;
}

static Datum
engine_names(FannEngineSet set)
{
	Datum names[FANN_MAX_ENGINES];
	int	  count = 0;

	for (int id = 0; id < fann_nengines; id++)
	{
		if (set & fann_engine_bit(fann_engines[id]))
			names[count++] = CStringGetTextDatum(fann_engines[id]->name);
	}
	return PointerGetDatum(construct_array_builtin(names, count, TEXTOID));
}

typedef struct RowCounts
{
	int64 live;
	int64 dead;
	int64 tail;
	int64 uncalibrated;
} RowCounts;

static void
put_statistics(const FannStore *store, RowCounts counts, ReturnSetInfo *result)
{
	const FannStatistics *statistics = &store->meta->statistics;
	Datum				  values[] = {
		engine_names(fann_index_engines(store->index)),
		Int32GetDatum(store->meta->space.dims),
		Int64GetDatum(counts.live + counts.tail),
		Int64GetDatum(counts.dead),
		Int64GetDatum(counts.tail),
		Int64GetDatum(counts.uncalibrated + counts.tail),
		Int32GetDatum(store->nsegments),
		Float4GetDatum(statistics->lid_mean),
		Float4GetDatum(statistics->lid_median),
		Float4GetDatum(statistics->lid_stddev),
		Float4GetDatum(statistics->contrast_median),
		Float4GetDatum(statistics->contrast_trimmed_mean),
		Float4GetDatum(statistics->contrast_p95),
		Int64GetDatum(statistics->label_cardinality),
		Int64GetDatum(statistics->label_sets),
		Float4GetDatum(statistics->label_entropy),
		Float4GetDatum(statistics->labels_per_row),
		Float4GetDatum(statistics->distribution_factor),
		Float4GetDatum(statistics->correlation_ratio),
		Float4GetDatum(statistics->normalized_correlation_ratio),
		Int32GetDatum((int32) store->meta->version),
	};

	fann_put_row(result, values);
}

static bool
describe_statistics(FannStore *store, ReturnSetInfo *result)
{
	RowCounts		counts = {0};
	FannTailVisitor visitor = {.entry = count_entry, .arg = &counts.tail};
	FannTailWalk	walk =
		fann_tail_walk(store->index, store->meta, FANN_TAIL_SEARCH, visitor);

	fann_tail_run(&walk);
	for (int i = 0; i < store->nsegments; i++)
	{
		const FannSegmentRef *ref = &store->segments[i]->ref;

		counts.live += fann_live_rows(ref);
		counts.dead += ref->ndead;
		if (ref->calibration.id == 0)
			counts.uncalibrated += fann_live_rows(ref);
	}
	put_statistics(store, counts, result);
	return !walk.overtaken;
}

PG_FUNCTION_INFO_V1(fann_index_measurements);
Datum
fann_index_measurements(PG_FUNCTION_ARGS)
{
	return describe_index(fcinfo, describe_measurements);
}

PG_FUNCTION_INFO_V1(fann_index_statistics);
Datum
fann_index_statistics(PG_FUNCTION_ARGS)
{
	return describe_index(fcinfo, describe_statistics);
}
