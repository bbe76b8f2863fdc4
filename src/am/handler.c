/*
 * handler.c
 *	  The access methods.  They differ only in how their engines are chosen.
 *
 * They offer no scan of their own.  An Index Scan knows no LIMIT, and could
 * not route; searches go through the scan node in exec/.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_opclass.h"
#include "commands/vacuum.h"
#include "optimizer/cost.h"
#include "utils/syscache.h"

#include "am/am.h"
#include "am/columns.h"
#include "am/options.h"

static void
estimate_cost(PlannerInfo *root, IndexPath *path, double loop_count,
			  Cost *startup_cost, Cost *total_cost, Selectivity *selectivity,
			  double *correlation, double *pages)
{
	*startup_cost = *total_cost = disable_cost;
	*selectivity = 1;
	*correlation = 0;
	*pages = 0;
}

/* A vector's class has a distance operator; the filter columns' needs none. */
static bool
validate_opclass(Oid opclass)
{
	HeapTuple tuple = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclass));
	const FormData_pg_opclass *form;
	FannMetric				   metric;
	bool					   valid;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator class %u", opclass);
	form = (const FormData_pg_opclass *) GETSTRUCT(tuple);
	valid = form->opcintype == ANYELEMENTOID ||
			OidIsValid(fann_ordering_operator(form->opcfamily, form->opcintype,
											  &metric));
	ReleaseSysCache(tuple);
	return valid;
}

static IndexAmRoutine *
make_routine(amoptions_function parse_options)
{
	IndexAmRoutine *routine = makeNode(IndexAmRoutine);

	routine->amstrategies = FANN_COSINE;
	routine->amcanorderbyop = true;
	routine->amcanmulticol = true;
	routine->amstorage = true;
	routine->amcanbuildparallel = true;
	routine->amusemaintenanceworkmem = true;
	/* Only the leader has the maintenance lock to itself. */
	routine->amparallelvacuumoptions = VACUUM_OPTION_NO_PARALLEL;

	routine->ambuild = fann_build;
	routine->ambuildempty = fann_build_empty;
	routine->ambuildphasename = fann_build_phase_name;
	routine->aminsert = fann_insert;
	routine->ambulkdelete = fann_bulk_delete;
	routine->amvacuumcleanup = fann_vacuum_cleanup;
	routine->amcostestimate = estimate_cost;
	routine->amoptions = parse_options;
	routine->amvalidate = validate_opclass;
	return routine;
}

PG_FUNCTION_INFO_V1(fann_router_handler);
Datum
fann_router_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(make_routine(fann_router_options));
}

PG_FUNCTION_INFO_V1(fann_engine_handler);
Datum
fann_engine_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(make_routine(fann_engine_options));
}

bool
fann_is_our_index(Relation index)
{
	return index->rd_rel->relkind == RELKIND_INDEX &&
		   index->rd_indam->ambuild == fann_build;
}

bool
fann_is_our_index_info(const IndexOptInfo *index)
{
	return (amcostestimate_function) index->amcostestimate == estimate_cost;
}
