/*
 * filtered_vamana.c
 *	  Insert rows one by one into a graph that knows their labels.
 *
 * This is FilteredVamana (Gollapudi et al., 2023).  A walk for a label scores
 * only that label's rows, so its cost hardly depends on their share of the
 * segment, or on their distance from the query.  It suits single labels and
 * ORs of frequent ones, where rows have few.  vamana.c has the search, and
 * vamana_build.c says which labels are served.
 *
 * The paper finds a new row's candidates in one search among the rows that
 * share any label with it.  Nearly all that it finds share only the commonest,
 * so here each label has a search of its own.  So does the whole graph, for the
 * filters that no label covers.
 */
#include "postgres.h"

#include "common/int.h"
#include "lib/qunique.h"
#include "port/pg_bitutils.h"

#include "engine/vamana.h"

/* The rows of a label, or all the rows. */
typedef struct Subgraph
{
	uint32 *rows;
	uint32	nrows;
	uint32	root; /* the first to be inserted, or FANN_NO_NODE */
} Subgraph;

typedef struct Inserter
{
	FannGraphBuilder	*builder;
	const FannLabelSets *sets;
	Subgraph			*subgraphs; /* by label */
	Subgraph			 whole;
	uint64				*signatures; /* by row, a bit per label modulo 64 */
	uint32				 label;		 /* being searched */
	FannHit				*hits;
	uint32				 nhits;
} Inserter;

static inline uint64
signature_bit(uint32 label)
{
	return UINT64CONST(1) << label % 64;
}

static inline bool
has_label(const Inserter *inserter, uint32 row, uint32 label)
{
	FannLabelSet set = fann_row_labels(inserter->sets, row);
	uint32		 i = 0;

	while (i < set.count && set.ids[i] < label)
		i++;
	return i < set.count && set.ids[i] == label;
}

static uint32
expand_label(FannBeam *beam, uint32 node, uint32 *nodes)
{
	const Inserter *inserter = beam->arg;
	uint64			bit = signature_bit(inserter->label);
	uint32			count = fann_read_links(beam->graph, node, nodes);
	uint32			likely = 0;
	uint32			kept = 0;

	for (uint32 i = 0; i < count; i++)
	{
		nodes[likely] = nodes[i];
		likely += (inserter->signatures[nodes[i]] & bit) != 0;
	}
	if (inserter->sets->nlabels <= 64)
		return likely;
	for (uint32 i = 0; i < likely; i++)
	{
		nodes[kept] = nodes[i];
		kept += has_label(inserter, nodes[i], inserter->label);
	}
	return kept;
}

/* Add up to so many of a row's nearest in a subgraph to its candidates. */
static void
gather_candidates(Inserter *inserter, Subgraph *subgraph, uint32 row,
				  uint32 limit)
{
	FannGraphBuilder *builder = inserter->builder;
	uint32			  starts[FANN_NEARBY_ROWS + 1] = {subgraph->root};
	uint32			  count = 1;
	const FannHit	 *hits;

	if (subgraph->root == FANN_NO_NODE)
	{
		subgraph->root = row;
		return;
	}
	count += fann_nearby_rows(subgraph->rows, subgraph->nrows, row,
							  builder->linked, starts + 1);
	builder->beam.width = limit;
	hits = fann_graph_search(builder, row, starts, count, &count);
	memcpy(inserter->hits + inserter->nhits, hits, count * sizeof(FannHit));
	inserter->nhits += count;
}

static int
compare_hits(const void *a, const void *b)
{
	return pg_cmp_u64(*(const FannHit *) a, *(const FannHit *) b);
}

static void
insert_row(Inserter *inserter, uint32 row)
{
	FannGraphBuilder *builder = inserter->builder;
	FannLabelSet	  set = fann_row_labels(inserter->sets, row);
	uint32			  nlabels = Min(set.count, FANN_MAX_NODE_LABELS);
	uint32 width = Min(builder->options.width,
					   fann_max_candidates(&builder->options) / (nlabels + 1));

	inserter->nhits = 0;
	builder->beam.expand = expand_label;
	for (uint32 i = 0; i < nlabels; i++)
	{
		inserter->label = set.ids[i];
		gather_candidates(inserter, &inserter->subgraphs[set.ids[i]], row,
						  width);
	}
	builder->beam.expand = NULL;
	gather_candidates(inserter, &inserter->whole, row, width);
	builder->beam.width = builder->options.width;

	fann_sort_hits(inserter->hits, inserter->nhits);
	fann_graph_insert(builder, row, inserter->hits,
					  qunique(inserter->hits, inserter->nhits, sizeof(FannHit),
							  compare_hits));
}

static void
list_subgraphs(Inserter *inserter, uint32 nrows)
{
	const FannLabelSets *sets = inserter->sets;

	inserter->whole =
		(Subgraph) {palloc_array(uint32, nrows), nrows, FANN_NO_NODE};
	for (uint32 row = 0; row < nrows; row++)
		inserter->whole.rows[row] = row;
	for (uint32 label = 0; label < sets->nlabels; label++)
	{
		Subgraph *subgraph = &inserter->subgraphs[label];

		*subgraph = (Subgraph) {fann_label_rows(sets, label),
								sets->labels[label].nrows, FANN_NO_NODE};
		for (uint32 i = 0; i < subgraph->nrows; i++)
			inserter->signatures[subgraph->rows[i]] |= signature_bit(label);
	}
}

/* In the order of fann_build_graph(), and for its reasons. */
static void
insert_rows(FannGraphBuilder *builder)
{
	uint32	 nrows = builder->graph.points.count;
	Inserter inserter = {
		.builder = builder,
		.sets = builder->options.labels,
		.subgraphs = palloc_array(Subgraph, builder->options.labels->nlabels),
		.signatures = palloc0_array(uint64, nrows),
		.hits = palloc_array(FannHit, fann_max_candidates(&builder->options)),
	};

	list_subgraphs(&inserter, nrows);
	builder->beam.arg = &inserter;
	insert_row(&inserter, 0);
	for (uint32 stride = pg_prevpower2_32(nrows); stride > 0; stride /= 2)
	{
		for (uint32 row = stride; row < nrows; row += 2 * stride)
			insert_row(&inserter, row);
	}
	builder->beam.arg = NULL;
}

static uint64
filtered_vamana_build(const FannBuild *build)
{
	return fann_write_vamana(build, insert_rows);
}

/* The graph, a signature, where the row's labels start, and its number. */
static size_t
filtered_vamana_build_bytes(const int *options)
{
	return fann_node_build_bytes(options[FANN_VAMANA_DEGREE]) +
		   3 * sizeof(uint64);
}

const FannEngine fann_filtered_vamana_engine = {
	.id = FANN_FILTERED_VAMANA,
	.name = "filtered_vamana",
	.efforts = fann_vamana_efforts,
	.nefforts = lengthof(fann_vamana_efforts),
	.options = fann_vamana_options,
	.noptions = lengthof(fann_vamana_options),
	.build = filtered_vamana_build,
	.build_bytes = filtered_vamana_build_bytes,
	.open = fann_open_vamana,
	.search = fann_search_vamana,
	.verify = fann_verify_vamana,
};
