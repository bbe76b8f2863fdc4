/*
 * query_features.c
 *	  fannroute.query_features(): a row for each scan that a query makes.
 *
 * Counts from postings take in every row of the table, so they are only for
 * those who may see the index's statistics.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "am/views.h"
#include "exec/observe.h"
#include "exec/statement.h"
#include "router/features.h"

typedef struct Report
{
	ReturnSetInfo *result;
	Oid			   user; /* a function in the query may run as another */
	MemoryContext  scratch;
} Report;

static FannQueryFeatures
count_features(const FannSource *source)
{
	FannQueryFeatures features;

	for (int restarts = 0; !fann_store_features(
			 source->filter, fann_store_open(source->index), &features);
		 restarts++)
	{
		if (restarts == FANN_MAX_RESTARTS)
			fann_overtaken(source->index);
	}
	return features;
}

static void
put_features(const Report *report, Relation index, FannQueryFeatures features)
{
	Datum values[] = {
		ObjectIdGetDatum(RelationGetRelid(index)),
		CStringGetTextDatum(fann_predicate_names[features.predicate]),
		Int32GetDatum(features.labels),
		Float4GetDatum(features.selectivity),
		Float4GetDatum(features.min_frequency),
		Float4GetDatum(features.max_frequency),
		Float4GetDatum(features.mean_frequency),
		Float4GetDatum(features.cooccurrence),
	};

	fann_put_row(report->result, values);
}

static void
report_scan(const FannSource *source, void *arg)
{
	Report		 *report = arg;
	MemoryContext caller;

	if (GetUserId() != report->user || !fann_may_see_statistics(source->index))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for the statistics of index \"%s\"",
				   RelationGetRelationName(source->index)),
			errdetail(
				"Reading them takes the right to read the indexed columns of every row."));
	caller = MemoryContextSwitchTo(report->scratch);
	put_features(report, source->index, count_features(source));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(report->scratch);
}

static void
report_query(Query *query, const char *source, void *report)
{
	FannObservation observation = {.each_scan = report_scan, .arg = report};

	fann_observe_query(query, source, None_Receiver, &observation);
	fann_require_scans(&observation);
}

PG_FUNCTION_INFO_V1(fann_query_features);
Datum
fann_query_features(PG_FUNCTION_ARGS)
{
	Report report = {(ReturnSetInfo *) fcinfo->resultinfo, GetUserId(),
					 AllocSetContextCreate(CurrentMemoryContext,
										   "fannroute query features",
										   ALLOCSET_DEFAULT_SIZES)};

	InitMaterializedSRF(fcinfo, 0);
	fann_with_select(text_to_cstring(PG_GETARG_TEXT_PP(0)), report_query,
					 &report);
	MemoryContextDelete(report.scratch);
	return (Datum) 0;
}
