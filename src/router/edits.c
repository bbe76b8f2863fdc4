/*
 * edits.c
 *	  Read the superuser's edits of table B.
 *
 * The triggers of the view fannroute.benchmark keep them in the table
 * fannroute.benchmark_edits, by calibration, so they last until the next one.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "router/catalog.h"
#include "router/edits.h"

/* The table's columns. */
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

typedef struct Edited
{
	uint64			 calibration;
	FannMeasurement *rows;
	int				 count;
} Edited;

/* A row that names what does not exist counts as deleted. */
static void
apply_edit(const Datum *values, FannMeasurement *row)
{
	const char		 *predicate = TextDatumGetCString(values[EDIT_PREDICATE]);
	const FannEngine *engine =
		fann_engine_named(TextDatumGetCString(values[EDIT_ENGINE]));
	int32			band = DatumGetInt32(values[EDIT_BAND]);
	FannMeasurement measured = *row;

	row->predicate = 0;
	while (row->predicate < FANN_NPREDICATES &&
		   strcmp(predicate, fann_predicate_names[row->predicate]) != 0)
		row->predicate++;

	row->band = band;
	row->engine = engine ? engine->id : 0;
	row->effort = DatumGetInt32(values[EDIT_EFFORT]);
	row->recall = DatumGetFloat4(values[EDIT_RECALL]);
	row->margin = DatumGetFloat4(values[EDIT_MARGIN]);
	row->qps = DatumGetFloat4(values[EDIT_QPS]);

	if (DatumGetBool(values[EDIT_DELETED]) || engine == NULL ||
		row->predicate == FANN_NPREDICATES || band < 0 || band >= FANN_NBANDS)
		row->standing = FANN_DELETED;
	else if (row->recall != measured.recall || row->margin != measured.margin ||
			 row->engine != measured.engine || row->effort != measured.effort)
		row->standing = FANN_OVERRULED;
}

static void
visit_edit(const Datum *values, ItemPointer tid, void *arg)
{
	const Edited *edited = arg;
	int32		  entry = DatumGetInt32(values[EDIT_ENTRY]);

	if (DatumGetUInt64(values[EDIT_CALIBRATION]) == edited->calibration &&
		entry >= 0 && entry < edited->count)
		apply_edit(values, &edited->rows[entry]);
}

void
fann_apply_edits(uint64 calibration, FannMeasurement *rows, int count)
{
	Edited edited = {calibration, rows, count};

	fann_scan_catalog(FANN_CATALOG_EDITS, visit_edit, &edited);
}
