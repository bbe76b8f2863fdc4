/*
 * benchmark.c
 *	  Store table B, and look rows up in it.
 *
 * Each calibrated segment has its part of B in a file of the index.  So B is
 * there for VACUUM to write and for standbys to read, and follows the index
 * through every DDL command with no help from us.  The view fannroute.benchmark
 * shows it with the superuser's edits laid over it, as we read it here.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "router/benchmark.h"
#include "router/catalog.h"
#include "router/edits.h"
#include "store/term.h"

StaticAssertDecl(sizeof(FannMeasurement) == 44, "FannMeasurement changed");

/* How many bands away a kind of query that was not measured may borrow from. */
#define MAX_BORROWING 2

const char *const fann_predicate_names[FANN_NPREDICATES] = {
	[FANN_PREDICATE_NONE] = "none",
	[FANN_PREDICATE_LABEL] = "label",
	[FANN_PREDICATE_EQUALITY] = "equality",
	[FANN_PREDICATE_AND] = "and",
	[FANN_PREDICATE_OR] = "or",
};

/* A segment's part of B, as edited. */
typedef struct FannCalibration
{
	uint64			 id;
	uint64			 catalog_version;
	FannMeasurements groups[FANN_NPREDICATES][FANN_NBANDS];
	FannMeasurement	 rows[FLEXIBLE_ARRAY_MEMBER]; /* and then their inputs */
} FannCalibration;

FannPredicate
fann_filter_predicate(const FannFilter *filter)
{
	if (filter->kind == FANN_FILTER_SUBSET || filter->kind == FANN_FILTER_RANGE)
		return FANN_PREDICATE_OR;
	if (filter->children == NIL && filter->nterms == 1)
		return fann_term_kind(filter->terms[0]) == FANN_TERM_LABEL ?
				   FANN_PREDICATE_LABEL :
				   FANN_PREDICATE_EQUALITY;
	if (filter->kind == FANN_FILTER_OR)
		return FANN_PREDICATE_OR;
	return filter->children == NIL && filter->nterms == 0 ?
			   FANN_PREDICATE_NONE :
			   FANN_PREDICATE_AND;
}

int
fann_band(const FannSegment *segment, uint32 matches)
{
	uint32 rows_per_match = segment->trailer.nrows / Max(matches, 1);

	return pg_leftmost_one_pos32(Max(rows_per_match, 1)) / 2;
}

/* Returns a draft.  The caller must have the maintenance lock. */
FannFileRef
fann_write_measurements(Relation index, FannMeasurements measurements)
{
	FannWriter *writer = fann_writer_begin(index, FANN_DRAFT_SIDE);
	uint64		count = measurements.count;

	fann_write(writer, &count, sizeof(count));
	fann_write(writer, measurements.rows, count * sizeof(FannMeasurement));
	return fann_writer_end(writer);
}

/* As measured, without edits.  None if the segment is found to be overtaken. */
FannMeasurement *
fann_read_measurements(const FannSegment *segment, int *count)
{
	FannFile		*file;
	FannMeasurement *rows;
	uint64			 stored;

	*count = 0;
	if (segment->ref.calibration.id == 0)
		return NULL;
	file = fann_file_open(segment->file->index, &segment->ref.calibration,
						  segment->file->restartable);
	fann_file_read(file, 0, sizeof(stored), &stored);
	rows =
		fann_file_load(file, sizeof(stored), stored, sizeof(FannMeasurement));
	if (rows == NULL)
	{
		segment->file->overtaken = true;
		return NULL;
	}
	for (uint64 i = 0; i < stored; i++)
	{
		if (rows[i].predicate >= FANN_NPREDICATES ||
			rows[i].band >= FANN_NBANDS || rows[i].engine >= fann_nengines)
			fann_file_damaged(file, "an invalid measurement");
	}
	*count = (int) stored;
	return rows;
}

static FannCalibration *
load_calibration(const FannSegment *segment)
{
	uint64			 catalog_version = fann_catalog_version();
	int				 count;
	FannMeasurement *rows = fann_read_measurements(segment, &count);
	FannCalibration *calibration;
	int				 used = 0;

	if (count > 0)
		fann_apply_edits(segment->ref.calibration.id, rows, count);

	calibration = MemoryContextAllocZero(
		segment->context,
		offsetof(FannCalibration, rows) +
			count * (sizeof(FannMeasurement) + sizeof(FannRouteInputs)));
	calibration->id = segment->ref.calibration.id;
	calibration->catalog_version = catalog_version;
	for (int predicate = 0; predicate < FANN_NPREDICATES; predicate++)
	{
		for (int band = 0; band < FANN_NBANDS; band++)
		{
			FannMeasurements *group = &calibration->groups[predicate][band];

			group->rows = &calibration->rows[used];
			group->inputs =
				(FannRouteInputs *) &calibration->rows[count] + used;
			for (int i = 0; i < count; i++)
			{
				if (rows[i].predicate == predicate && rows[i].band == band &&
					rows[i].standing != FANN_DELETED)
					calibration->rows[used + group->count++] = rows[i];
			}
			used += group->count;
		}
	}
	return calibration;
}

static const FannCalibration *
current_calibration(FannSegment *segment)
{
	FannCalibration *cached = segment->calibration;

	if (cached == NULL || cached->id != segment->ref.calibration.id ||
		cached->catalog_version != fann_catalog_version())
	{
		segment->calibration = load_calibration(segment);
		if (cached)
			pfree(cached);
	}
	return segment->calibration;
}

/* The rows for a kind of query or, failing that, for the most similar kind. */
FannMeasurements
fann_look_up(FannSegment *segment, FannPredicate predicate, int band)
{
	const FannCalibration *calibration = current_calibration(segment);

	/* Broader bands first: they need at least as much effort. */
	for (int step = 0; step <= 2 * MAX_BORROWING; step++)
	{
		int nearby = band + (step % 2 ? -(step + 1) / 2 : step / 2);

		for (int i = 0;
			 nearby >= 0 && nearby < FANN_NBANDS && i < FANN_NPREDICATES; i++)
		{
			FannMeasurements group =
				calibration->groups[(predicate + i) % FANN_NPREDICATES][nearby];

			if (group.count > 0)
				return group;
		}
	}
	return (FannMeasurements) {NULL, 0};
}
