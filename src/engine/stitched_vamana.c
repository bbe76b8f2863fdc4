/*
 * stitched_vamana.c
 *	  Build a graph for each label, and stitch them into one.
 *
 * This is StitchedVamana (Gollapudi et al., 2023).  It is searched like
 * filtered_vamana and suits the same filters, but each label's links are chosen
 * with no regard for the others, and compete only in lists that overflow.
 * vamana.c has the search, and vamana_build.c says which labels are served.
 *
 * The paper prunes once, after uniting all the graphs.  Here each is stitched
 * in as soon as it is built, and a list is pruned whenever it fills, so memory
 * does not grow with the labels.  A graph of all the rows is stitched in too,
 * for the filters that no label covers.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/vamana.h"

static bool
has_link(const FannGraph *graph, uint32 from, uint32 to)
{
	const uint32 *list = fann_node_list(graph, from);
	uint32		  found = 0;

	for (uint32 i = 0; i < graph->slots; i++)
		found |= list[i] == to;
	return found != 0;
}

/* Build a graph of some of the rows in scratch, and add its links to ours. */
static void
stitch(FannGraphBuilder *builder, const FannPoints *points,
	   MemoryContext scratch)
{
	FannGraphOptions options = {.degree = builder->options.label_degree,
								.width = builder->options.width,
								.alpha = builder->options.alpha};
	MemoryContext	 caller = MemoryContextSwitchTo(scratch);
	FannGraph		 part = fann_build_graph(points, &options);

	MemoryContextSwitchTo(caller);
	for (uint32 node = 0; node < points->count; node++)
	{
		uint32 row = fann_node_row(points, node);
		uint32 links[FANN_MAX_SLOTS];
		uint32 count = fann_read_links(&part, node, links);

		fann_set_bit(builder->linked, row);
		for (uint32 i = 0; i < count; i++)
		{
			uint32 other = fann_node_row(points, links[i]);

			if (!has_link(&builder->graph, row, other))
				fann_graph_link(builder, row, other);
		}
		fann_pause();
	}
	MemoryContextReset(scratch);
}

static void
stitch_labels(FannGraphBuilder *builder)
{
	const FannLabelSets *sets = builder->options.labels;
	FannPoints			 points = builder->graph.points;
	MemoryContext		 scratch = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute label graph", ALLOCSET_DEFAULT_SIZES);

	stitch(builder, &points, scratch);
	for (uint32 label = 0; label < sets->nlabels; label++)
	{
		uint32 *rows = fann_label_rows(sets, label);

		points.rows = rows;
		points.count = sets->labels[label].nrows;
		stitch(builder, &points, scratch);
		pfree(rows);
	}
	MemoryContextDelete(scratch);
}

static uint64
stitched_vamana_build(const FannBuild *build)
{
	return fann_write_vamana(build, stitch_labels);
}

/* The graph, one that is stitched in, and where the row's labels start. */
static size_t
stitched_vamana_build_bytes(const int *options)
{
	return fann_node_build_bytes(options[FANN_VAMANA_DEGREE]) +
		   fann_node_build_bytes(options[FANN_VAMANA_LABEL_DEGREE]) +
		   sizeof(uint64);
}

const FannEngine fann_stitched_vamana_engine = {
	.id = FANN_STITCHED_VAMANA,
	.name = "stitched_vamana",
	.efforts = fann_vamana_efforts,
	.nefforts = lengthof(fann_vamana_efforts),
	.options = fann_vamana_options,
	.noptions = lengthof(fann_vamana_options),
	.build = stitched_vamana_build,
	.build_bytes = stitched_vamana_build_bytes,
	.open = fann_open_vamana,
	.search = fann_search_vamana,
	.verify = fann_verify_vamana,
};
