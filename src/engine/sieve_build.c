/*
 * sieve_build.c
 *	  Write sieve's graphs, and read back what they were fitted to.
 *
 * The graphs are built one at a time, so together they need no more memory than
 * the root.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/hnsw.h"
#include "engine/sieve.h"

#define PRUNING_ALPHA 1.05f

static uint64
write_hnsw(const FannBuild *build, const FannPoints *points)
{
	FannGraphOptions options = {
		.degree =
			fann_sieve_degree(build->segment, build->options, points->count),
		.width = build->options[FANN_SIEVE_BUILD_WIDTH],
		.alpha = PRUNING_ALPHA};

	return fann_write_hnsw(build->writer, points, &options);
}

static void
write_graph(const FannBuild *build, FannPoints points, FannSieveGraphRef *ref)
{
	uint32 *rows = palloc_array(uint32, points.count);

	points.rows = rows;
	points.count = fann_sieve_rows(build->segment, &ref->filter, rows);
	ref->rows =
		fann_write_section(build->writer, rows, points.count * sizeof(uint32));
	ref->hnsw = write_hnsw(build, &points);
}

uint64
fann_sieve_build(const FannBuild *build)
{
	const FannTally	  *history = &build->workload->history;
	FannSieveHeader	   header = {.nhistory = history->count};
	FannSieveGraphRef *graphs = fann_sieve_choose(
		build->segment, build->options, build->workload, &header.ngraphs);
	FannPoints points = fann_cached_points(build->segment, build->spare_bytes);
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute sieve graph", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	header.root = write_hnsw(build, &points);
	for (uint32 i = 0; i < header.ngraphs; i++)
	{
		MemoryContextReset(context);
		write_graph(build, points, &graphs[i]);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);

	header.graphs = fann_write_section(
		build->writer, graphs, header.ngraphs * sizeof(FannSieveGraphRef));
	header.history = fann_write_section(build->writer, history->items,
										header.nhistory * sizeof(FannTallied));
	return fann_write_section(build->writer, &header, sizeof(header));
}

/* Returns NULL if the file is overtaken. */
FannSieveGraphRef *
fann_sieve_read_graphs(FannSegment *segment, uint64 offset,
					   FannSieveHeader *header)
{
	FannSieveGraphRef *graphs;

	fann_file_read(segment->file, offset, sizeof(*header), header);
	if (header->ngraphs > FANN_MAX_TALLIED)
	{
		fann_file_damaged(segment->file, "too many graphs");
		return NULL;
	}
	graphs = fann_file_load(segment->file, header->graphs, header->ngraphs,
							sizeof(FannSieveGraphRef));
	for (uint32 i = 0; graphs != NULL && i < header->ngraphs; i++)
	{
		if (!fann_flat_filter_is_valid(&graphs[i].filter) ||
			graphs[i].nrows == 0 ||
			graphs[i].nrows > segment->trailer.nranked ||
			(i > 0 && graphs[i].nrows < graphs[i - 1].nrows))
		{
			fann_file_damaged(segment->file, "an invalid list of graphs");
			return NULL;
		}
	}
	return graphs;
}

/* The history that a segment was fitted to.  It must be held. */
FannTally
fann_sieve_history(FannSegment *segment)
{
	FannSieveHeader header;
	FannTally		history;

	fann_file_read(segment->file, segment->trailer.engines[FANN_SIEVE],
				   sizeof(header), &header);
	if (header.nhistory > FANN_MAX_TALLIED)
		fann_file_damaged(segment->file, "too long a history of filters");
	history.count = header.nhistory;
	history.items = fann_file_load(segment->file, header.history, history.count,
								   sizeof(FannTallied));
	for (uint32 i = 0; i < history.count; i++)
	{
		const FannTallied *item = &history.items[i];

		if (!fann_flat_filter_is_valid(&item->filter) ||
			!(item->weight > 0 && item->weight <= (double) PG_UINT64_MAX))
			fann_file_damaged(segment->file, "an invalid history of filters");
	}
	return history;
}

/* Would a build choose the graphs that a held segment has already? */
bool
fann_sieve_fits(FannSegment *segment, const int *options,
				const FannWorkload *workload)
{
	FannSieveHeader			 header;
	uint32					 ngraphs;
	const FannSieveGraphRef *built = fann_sieve_read_graphs(
		segment, segment->trailer.engines[FANN_SIEVE], &header);
	const FannSieveGraphRef *chosen =
		fann_sieve_choose(segment, options, workload, &ngraphs);
	bool same = ngraphs == header.ngraphs;

	for (uint32 i = 0; same && i < ngraphs; i++)
		same = fann_flat_filters_equal(&built[i].filter, &chosen[i].filter);
	return same;
}
