/*
 * hnsw.c
 *	  The levels of an HNSW (Malkov and Yashunin, 2018).
 *
 * A level has every 16th node of the one below, where the paper draws lots.
 * Rows are in cell order, so each cell gets its fair share, and which nodes a
 * level has need not be stored.  The descent keeps a few nodes rather than one,
 * lest it settle in the wrong cluster.
 */
#include "postgres.h"

#include "engine/hnsw.h"

#define DESCENT_WIDTH 4

/* Stored on disk. */
typedef struct HnswHeader
{
	FannGraphRef levels[FANN_MAX_LEVELS]; /* zeroes above the top */
} HnswHeader;

StaticAssertDecl(sizeof(HnswHeader) == 80, "HnswHeader changed");
StaticAssertDecl(FANN_MAX_SEGMENT_ROWS <= 1U << 4 * (FANN_MAX_LEVELS + 1),
				 "too few levels");

/* The level above the top one would be so small that it is scanned instead. */
static bool
is_top_level(const FannPoints *points)
{
	return points->count <= FANN_LEVEL_STRIDE * FANN_LEVEL_STRIDE;
}

/* Build and write one level at a time.  Returns the offset to open. */
uint64
fann_write_levels(FannWriter *writer, const FannPoints *points,
				  FannLevelWriter write_level, const void *arg)
{
	FannPoints level_points = *points;
	HnswHeader header = {0};

	for (int level = 0;; level++)
	{
		header.levels[level] = write_level(writer, &level_points, arg);
		if (is_top_level(&level_points))
			return fann_write_section(writer, &header, sizeof(header));
		level_points = fann_sample_points(&level_points, FANN_LEVEL_STRIDE);
	}
}

static FannGraphRef
write_pruned_level(FannWriter *writer, const FannPoints *points,
				   const void *arg)
{
	const FannGraphOptions *options = arg;
	FannGraph				graph = fann_build_graph(points, options);
	FannGraphRef ref = fann_write_graph(writer, &graph, options->degree);

	pfree(graph.lists);
	return ref;
}

/* Likewise, with the usual graph on each level. */
uint64
fann_write_hnsw(FannWriter *writer, const FannPoints *points,
				const FannGraphOptions *options)
{
	return fann_write_levels(writer, points, write_pruned_level, options);
}

/* Returns NULL if the file is overtaken. */
FannHnsw *
fann_open_hnsw(const FannPoints *points, uint64 offset)
{
	FannHnsw  *hnsw = palloc0_object(FannHnsw);
	FannPoints level_points = *points;
	HnswHeader header;

	fann_file_read(points->segment->file, offset, sizeof(header), &header);
	for (int level = 0;; level++)
	{
		if (!fann_open_graph(&hnsw->levels[level], &level_points,
							 &header.levels[level]))
			return NULL;
		hnsw->nlevels++;
		if (is_top_level(&level_points))
			return hnsw;
		level_points = fann_sample_points(&level_points, FANN_LEVEL_STRIDE);
	}
}

/*
 * Start a beam on the first level from near its target.  Returns the number of
 * nodes scored on the others.
 */
uint32
fann_hnsw_start(const FannHnsw *hnsw, FannBeam *beam)
{
	const FannGraph *top = &hnsw->levels[hnsw->nlevels - 1];
	uint32			 starts[FANN_LEVEL_STRIDE];
	uint32			 nstarts = 0;
	uint32			 nscored = 0;

	for (uint32 node = 0; node < top->points.count; node += FANN_LEVEL_STRIDE)
		starts[nstarts++] = node;
	for (const FannGraph *graph = top; graph > hnsw->levels; graph--)
	{
		FannBeam	   upper = fann_beam(graph, beam->target, DESCENT_WIDTH);
		const FannHit *hits;

		upper.absent_row = beam->absent_row;
		upper.max_ties = 0;
		fann_beam_start(&upper, starts, nstarts);
		fann_beam_run(&upper);
		hits = fann_beam_finish(&upper, &nstarts);
		for (uint32 i = 0; i < nstarts; i++)
			starts[i] = fann_hit_node(hits[i]) * FANN_LEVEL_STRIDE;
		nscored += upper.nscored;

		/* Only from node 0 is there sure to be a way to every other. */
		starts[nstarts++] = 0;
	}
	fann_beam_start(beam, starts, nstarts);
	return nscored;
}

void
fann_verify_hnsw(const FannHnsw *hnsw)
{
	for (int level = 0; level < hnsw->nlevels; level++)
		fann_verify_graph(&hnsw->levels[level]);
}
