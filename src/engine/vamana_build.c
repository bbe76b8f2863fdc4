/*
 * vamana_build.c
 *	  What the builds of filtered_vamana and stitched_vamana have in common.
 *
 * Only frequent labels get a subgraph: the others are as quick to scan, and
 * would use up the lists.  An array's whole set counts as a label, so that
 * equality walks its matches alone.  If rows have more labels than their lists
 * can serve, the commonest go without; the whole graph serves those best.
 *
 * Pruning can leave a row with no way in from the rest of a label.  A few slots
 * of each list are kept for mending that.  Where none is free nearby, the row
 * becomes one more of the label's starts.
 */
#include "postgres.h"

#include "common/int.h"

#include "engine/vamana.h"

#define ALPHA 1.1f

/* The links that it takes for one label of one row to be of use. */
#define MIN_LINKS_PER_LABEL 8

/* One slot in so many is kept for mending. */
#define SLOTS_PER_SPARE 16

/* How far fann_nearby_rows() looks on either side. */
#define NEARBY_REACH 256

const FannOption fann_vamana_options[] = {
	[FANN_VAMANA_DEGREE] = {"degree", "Links per row", 64, 4, 192},
	[FANN_VAMANA_LABEL_DEGREE] = {"label_degree",
								  "Links per row for any one label", 32, 4,
								  128},
	[FANN_VAMANA_BUILD_WIDTH] =
		{"build_width",
		 "Width of the beam that finds a row's links for one label", 48, 8,
		 2000},
	[FANN_VAMANA_MIN_LABEL_ROWS] =
		{"min_label_rows",
		 "Fewest rows for which a label is walked rather than scanned", 400, 16,
		 FANN_MAX_SEGMENT_ROWS},
};

typedef struct Mender
{
	FannGraphBuilder *builder;
	uint32			  slots;   /* that a list has on disk */
	uint64			 *reached; /* and all the rows without the label */
	uint64			 *members; /* the rows with it */
	uint32			 *stack;
	StringInfoData	  starts;
} Mender;

/*
 * List the eligible ones among some ascending rows that are numbered nearest to
 * a row.  Rows are in cell order, so these are good places to search from.
 */
uint32
fann_nearby_rows(const uint32 *rows, uint32 nrows, uint32 row,
				 const uint64 *eligible, uint32 *nearby)
{
	uint32 low = 0;
	uint32 count = 0;

	for (uint32 span = nrows; span > 1; span -= span / 2)
		low += rows[low + span / 2] <= row ? span / 2 : 0;
	for (uint32 step = 1; step <= NEARBY_REACH && count + 2 <= FANN_NEARBY_ROWS;
		 step++)
	{
		if (step <= low && fann_test_bit(eligible, rows[low - step]))
			nearby[count++] = rows[low - step];
		if (low + step < nrows && fann_test_bit(eligible, rows[low + step]))
			nearby[count++] = rows[low + step];
	}
	return count;
}

/* Link to a row from the nearest reached one of the label that has room. */
static bool
attach_row(Mender *mender, const uint32 *rows, uint32 nrows, uint32 row)
{
	FannGraph *graph = &mender->builder->graph;
	uint32	   starts[FANN_NEARBY_ROWS + 1] = {rows[0]};
	uint32	   count =
		1 + fann_nearby_rows(rows, nrows, row, mender->reached, starts + 1);
	const FannHit *hits =
		fann_graph_search(mender->builder, row, starts, count, &count);

	for (uint32 i = 0; i < count; i++)
	{
		uint32 parent = fann_hit_node(hits[i]);
		uint32 nlinks = fann_count_links(graph, parent);

		if (nlinks < mender->slots)
		{
			fann_node_list(graph, parent)[nlinks] = row;
			return true;
		}
	}
	return false;
}

static void
mend_label(Mender *mender, uint32 label)
{
	const FannLabelSets *sets = mender->builder->options.labels;
	uint32				*rows = fann_label_rows(sets, label);
	uint32				 nrows = sets->labels[label].nrows;

	for (uint32 i = 0; i < nrows; i++)
	{
		fann_set_bit(mender->members, rows[i]);
		fann_clear_bit(mender->reached, rows[i]);
	}
	for (uint32 i = 0; i < nrows; i++)
	{
		if (fann_test_bit(mender->reached, rows[i]))
			continue;
		if (i == 0 || !attach_row(mender, rows, nrows, rows[i]))
			appendBinaryStringInfoNT(&mender->starts, &rows[i], sizeof(uint32));
		fann_mark_reachable(&mender->builder->graph, rows[i], mender->reached,
							mender->stack);
	}
	for (uint32 i = 0; i < nrows; i++)
		fann_clear_bit(mender->members, rows[i]);
	pfree(rows);
}

static int
compare_terms(const void *a, const void *b, void *arg)
{
	const FannLabel *labels = arg;

	return pg_cmp_u64(labels[*(const uint32 *) a].item.term,
					  labels[*(const uint32 *) b].item.term);
}

/* Make each label's rows reachable from its starts, and write those. */
static void
mend_labels(FannGraphBuilder *builder, uint32 slots, FannWriter *writer,
			FannVamanaHeader *header)
{
	const FannLabelSets *sets = builder->options.labels;
	uint32				 nrows = builder->graph.points.count;
	uint32				 count = sets->nlabels;
	uint32				*order = palloc_array(uint32, count);
	FannTerm			*terms = palloc_array(FannTerm, count);
	uint32				*bounds = palloc0_array(uint32, count + 1);
	Mender mender = {builder, slots, fann_new_bits(nrows), fann_new_bits(nrows),
					 palloc_array(uint32, nrows)};

	initStringInfo(&mender.starts);
	memset(mender.reached, 0xFF, fann_bit_words(nrows) * sizeof(uint64));
	builder->beam.expand = fann_expand_within;
	builder->beam.arg = mender.members;
	for (uint32 i = 0; i < count; i++)
		order[i] = i;
	qsort_arg(order, count, sizeof(uint32), compare_terms, sets->labels);
	for (uint32 i = 0; i < count; i++)
	{
		mend_label(&mender, order[i]);
		terms[i] = sets->labels[order[i]].item.term;
		bounds[i + 1] = mender.starts.len / sizeof(uint32);
	}

	header->nterms = count;
	header->terms = fann_write_section(writer, terms, count * sizeof(FannTerm));
	header->bounds =
		fann_write_section(writer, bounds, (count + 1) * sizeof(uint32));
	header->starts =
		fann_write_section(writer, mender.starts.data, mender.starts.len);
}

/* Build a graph whose links the linker finds.  Returns the offset to open. */
uint64
fann_write_vamana(const FannBuild *build, FannVamanaLinker link)
{
	FannPoints points = fann_cached_points(build->segment, build->spare_bytes);
	uint32	   slots = build->options[FANN_VAMANA_DEGREE];
	FannVamanaHeader header = {.min_rows =
								   build->options[FANN_VAMANA_MIN_LABEL_ROWS]};
	FannGraphOptions options = {
		.degree = slots - Max(slots / SLOTS_PER_SPARE, 1),
		.width = build->options[FANN_VAMANA_BUILD_WIDTH],
		.alpha = ALPHA,
		.labels = fann_load_term_sets(build->segment, header.min_rows,
									  (uint64) points.count * slots /
										  MIN_LINKS_PER_LABEL),
		.label_degree = build->options[FANN_VAMANA_LABEL_DEGREE],
	};
	FannGraphBuilder *builder = fann_graph_begin(&points, &options);

	link(builder);
	fann_graph_end(builder);
	mend_labels(builder, slots, build->writer, &header);
	header.graph = fann_write_graph(build->writer, &builder->graph, slots);
	return fann_write_section(build->writer, &header, sizeof(header));
}
