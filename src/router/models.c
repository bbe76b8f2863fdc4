/*
 * models.c
 *	  Keep the networks: those that we ship, and those trained for an index.
 *
 * The shipped ones are part of the library, since its inputs are what they were
 * fitted to.  Trained ones are rows of fannroute.trained_models, which note the
 * version of the inputs.  A row that makes no sense is ignored.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type_d.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "router/catalog.h"
#include "router/inputs.h"
#include "router/models.h"
#include "store/lock.h"

/* The table's columns. */
enum
{
	MODEL_INDEX,
	MODEL_ENGINE,
	MODEL_VERSION,
	MODEL_TRAINED_AT,
	MODEL_WEIGHTS,
	MODEL_NCOLUMNS
};

typedef struct ShippedModel
{
	char  engine[NAMEDATALEN];
	float pg_attribute_aligned(64) weights[FANN_NWEIGHTS];
} ShippedModel;

static const ShippedModel shipped[] = {
#include "router/weights.inc"
};

/* What a segment's searches use. */
typedef struct FannModels
{
	Oid				   index;
	uint64			   catalog_version;
	MemoryContext	   context;
	FannNetwork		  *trained[FANN_MAX_ENGINES];
	const FannNetwork *shipped[FANN_MAX_ENGINES];
} FannModels;

typedef struct Removal
{
	Relation		  table;
	Oid				  index;
	const FannEngine *engine;
} Removal;

const FannNetwork *
fann_shipped_model(const FannEngine *engine)
{
	for (size_t i = 0; i < lengthof(shipped); i++)
	{
		if (strcmp(shipped[i].engine, engine->name) == 0)
			return (const FannNetwork *) shipped[i].weights;
	}
	return NULL;
}

ArrayType *
fann_floats_to_array(const float *floats, int count)
{
	Datum *datums = palloc_array(Datum, count);

	for (int i = 0; i < count; i++)
		datums[i] = Float4GetDatum(floats[i]);
	return construct_array_builtin(datums, count, FLOAT4OID);
}

static const FannEngine *
engine_of(const Datum *values)
{
	return fann_engine_named(TextDatumGetCString(values[MODEL_ENGINE]));
}

static void
load_model(const Datum *values, ItemPointer tid, void *arg)
{
	FannModels		 *models = arg;
	const FannEngine *engine;
	ArrayType		 *weights;

	if (DatumGetObjectId(values[MODEL_INDEX]) != models->index ||
		DatumGetInt32(values[MODEL_VERSION]) != FANN_INPUTS_VERSION)
		return;
	engine = engine_of(values);
	weights = DatumGetArrayTypeP(values[MODEL_WEIGHTS]);
	if (engine != NULL && models->trained[engine->id] == NULL &&
		!ARR_HASNULL(weights) &&
		ArrayGetNItems(ARR_NDIM(weights), ARR_DIMS(weights)) == FANN_NWEIGHTS)
		models->trained[engine->id] =
			memcpy(MemoryContextAlloc(models->context, sizeof(FannNetwork)),
				   ARR_DATA_PTR(weights), sizeof(FannNetwork));
}

static void
load_models(FannModels *models)
{
	uint64 version = fann_catalog_version();

	for (int id = 0; id < fann_nengines; id++)
	{
		if (models->trained[id])
			pfree(models->trained[id]);
		models->trained[id] = NULL;
		models->shipped[id] = fann_shipped_model(fann_engines[id]);
	}
	fann_scan_catalog(FANN_CATALOG_MODELS, load_model, models);
	models->catalog_version = version;
}

const FannNetwork *
fann_model(FannSegment *segment, const FannEngine *engine)
{
	FannModels *models = segment->models;

	if (models == NULL)
	{
		models = segment->models =
			MemoryContextAllocZero(segment->context, sizeof(FannModels));
		models->index = RelationGetRelid(segment->file->index);
		models->context = segment->context;
	}
	if (models->catalog_version != fann_catalog_version())
		load_models(models);
	return models->trained[engine->id] ? models->trained[engine->id] :
										 models->shipped[engine->id];
}

/*
 * DROP INDEX tells us nothing, so models of indexes that are gone go too,
 * unless another session is deleting them.
 */
static void
remove_model(const Datum *values, ItemPointer tid, void *arg)
{
	const Removal *removal = arg;
	Oid			   index = DatumGetObjectId(values[MODEL_INDEX]);

	if (index == removal->index &&
		(removal->engine == NULL || removal->engine == engine_of(values)))
		CatalogTupleDelete(removal->table, tid);
	else if (get_rel_relkind(index) == '\0')
		(void) table_tuple_delete(
			removal->table, tid, GetCurrentCommandId(true), InvalidSnapshot,
			InvalidSnapshot, false, &(TM_FailureData) {0}, false);
}

/* The next writer for this index must find our changes committed, or undone. */
static Relation
open_for_writing(Relation index)
{
	Relation table;

	LockRelationOid(index->rd_index->indrelid, FANN_MAINTENANCE_LOCK);
	table = fann_open_catalog(FANN_CATALOG_MODELS, RowExclusiveLock);
	if (table == NULL)
		elog(ERROR, "table fannroute.trained_models is missing");
	CacheInvalidateRelcache(table);
	return table;
}

void
fann_forget_models(Relation index, const FannEngine *engine)
{
	Removal removal = {open_for_writing(index), RelationGetRelid(index),
					   engine};

	fann_scan_catalog(FANN_CATALOG_MODELS, remove_model, &removal);
	table_close(removal.table, NoLock);
	CommandCounterIncrement();
}

void
fann_store_model(Relation index, const FannEngine *engine,
				 const FannNetwork *network)
{
	Datum values[MODEL_NCOLUMNS] = {
		[MODEL_INDEX] = ObjectIdGetDatum(RelationGetRelid(index)),
		[MODEL_ENGINE] = CStringGetTextDatum(engine->name),
		[MODEL_VERSION] = Int32GetDatum(FANN_INPUTS_VERSION),
		[MODEL_TRAINED_AT] = TimestampTzGetDatum(GetCurrentTimestamp()),
		[MODEL_WEIGHTS] = PointerGetDatum(
			fann_floats_to_array((const float *) network, FANN_NWEIGHTS))};
	bool	 nulls[MODEL_NCOLUMNS] = {0};
	Relation table;

	fann_forget_models(index, engine);
	table = open_for_writing(index);
	CatalogTupleInsert(table,
					   heap_form_tuple(RelationGetDescr(table), values, nulls));
	table_close(table, NoLock);
	CommandCounterIncrement();
}
