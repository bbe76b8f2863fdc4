/*
 * statistics.c
 *	  Refresh the features of the data set.
 *
 * They come from the index alone, in time and memory that do not grow with it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "router/census.h"
#include "router/distribution.h"
#include "router/locality.h"
#include "router/statistics.h"

typedef struct Readers
{
	FannCensus *census;
	FannPoll   *poll;
} Readers;

static bool
read_tail_entry(const FannEntry *entry, void *arg)
{
	Readers *readers = arg;

	fann_census_entry(readers->census, entry);
	fann_poll_entry(readers->poll, entry);
	return false;
}

static void
read_index(Relation index, Readers *readers)
{
	FannTailVisitor visitor = {.entry = read_tail_entry, .arg = readers};
	FannStore	   *store = fann_store_hold(index, &visitor);

	for (int i = 0; i < store->nsegments; i++)
	{
		fann_census_segment(readers->census, store->segments[i]);
		fann_poll_segment(readers->poll, store->segments[i]);
	}
	fann_store_release(store);
	fann_poll_end(readers->poll);
}

/* Returns the number of live rows.  The caller holds the maintenance lock. */
int64
fann_refresh_statistics(Relation index)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute statistics", ALLOCSET_DEFAULT_SIZES);
	MemoryContext  caller = MemoryContextSwitchTo(context);
	Readers		   readers = {fann_census_begin(),
							  fann_poll_begin(fann_meta_read(index))};
	FannStatistics statistics = FANN_NO_STATISTICS;
	FannMetaUpdate update;
	int64		   nrows;

	read_index(index, &readers);
	nrows = fann_census_end(readers.census, readers.poll, &statistics);
	fann_measure_locality(readers.poll, &statistics);
	statistics.distribution_factor = fann_distribution_factor(readers.poll);

	fann_meta_begin_update(index, &update)->statistics = statistics;
	fann_meta_end_update(&update);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return nrows;
}
