/*
 * capacity.c
 *	  How large a segment the memory allows engines to be built for.
 *
 * A graph's links must be in memory while it is built: one that spilled would
 * take a read for each step.  So an index with such engines gets more and
 * smaller segments instead, each of which a search has to visit.
 */
#include "postgres.h"

#include "am/capacity.h"
#include "am/options.h"
#include "store/budget.h"

/* Of maintenance_work_mem.  What links leave of the total is spare. */
#define LINK_EIGHTHS  5
#define TOTAL_EIGHTHS 7

/* For the engines that keep each row's labels and each label's rows. */
#define BYTES_PER_LABEL (2 * sizeof(uint32))

/*
 * The directory has to hold the index, whatever the memory.  Segments may be
 * only half full, and inserters need slots too.
 */
#define MAX_FULL_SEGMENTS (FANN_MAX_SEGMENTS / 3)

static double
bytes_per_row(const FannEngine *engine, const int *options,
			  double labels_per_row)
{
	if (engine->build_bytes == NULL)
		return 0;
	return (double) engine->build_bytes(options) +
		   labels_per_row * BYTES_PER_LABEL;
}

/* The most rows to put in a segment of an index that has so many in all. */
uint32
fann_segment_capacity(Relation index, uint64 index_rows, double labels_per_row)
{
	FannEngineSet engines = fann_index_engines(index);
	double		  most_bytes = 0;
	uint64		  capacity;

	for (int id = 0; id < fann_nengines; id++)
	{
		const FannEngine *engine = fann_engines[id];
		double bytes = bytes_per_row(engine, fann_build_options(index, engine),
									 labels_per_row);

		if (engines & fann_engine_bit(engine))
			most_bytes = Max(most_bytes, bytes);
	}
	if (most_bytes == 0)
		return FANN_MAX_SEGMENT_ROWS;

	capacity =
		(uint64) ((double) fann_planned_share(LINK_EIGHTHS) / most_bytes);
	capacity = Max(capacity, index_rows / MAX_FULL_SEGMENTS + 1);
	return Min(capacity, FANN_MAX_SEGMENT_ROWS);
}

/* For FannBuild.spare_bytes, in a segment of so many rows and labels. */
size_t
fann_spare_bytes(const FannEngine *engine, const int *options, uint32 nrows,
				 uint64 nlabels)
{
	size_t links = (size_t) (nrows * bytes_per_row(engine, options,
												   (double) nlabels / nrows));

	return fann_planned_share(TOTAL_EIGHTHS) -
		   Min(links, fann_planned_share(LINK_EIGHTHS));
}
