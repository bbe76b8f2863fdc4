/*
 * acorn1.c
 *	  Walk among the matches in an ordinary HNSW, two links at a time.
 *
 * This is ACORN-1 (Patel et al., 2024).  It builds as quickly as postfilter and
 * is as small, but scores only matches, so it suits narrower filters.  What
 * acorn works out once in its build, this does at each step of a search: it
 * reads more lists for the same matches.
 *
 * The paper's graph is not pruned.  Ours is, so that it holds together across
 * clusters, and so that second hops overlap less.  See acorn_search.c for the
 * changes to the search.
 */
#include "postgres.h"

#include "engine/acorn_search.h"

enum
{
	OPTION_DEGREE,
	OPTION_BUILD_WIDTH,
};

static const FannOption acorn1_options[] = {
	[OPTION_DEGREE] = {"degree", "Links per row", 32, FANN_ACORN_MIN_DEGREE,
					   FANN_ACORN_MAX_DEGREE},
	[OPTION_BUILD_WIDTH] = {"build_width",
							"Width of the beam that finds a row's links", 64, 8,
							2000},
};

/* Lists are built with the nearer links first, which is how we want them. */
static FannGraphRef
write_level(FannWriter *writer, const FannPoints *points, const void *arg)
{
	const int		*options = arg;
	FannGraphOptions pruning = {.degree = options[OPTION_DEGREE],
								.width = options[OPTION_BUILD_WIDTH],
								.alpha = 1.1f};
	FannGraph		 graph = fann_build_graph(points, &pruning);
	FannGraphRef ref = fann_write_ordered_graph(writer, &graph, pruning.degree);

	pfree(graph.lists);
	return ref;
}

static uint64
acorn1_build(const FannBuild *build)
{
	return fann_acorn_write(build, build->options[OPTION_DEGREE], write_level);
}

static const int acorn1_efforts[] = {10, 16,  24,  36,	54,
									 80, 120, 200, 400, 800};

static size_t
acorn1_build_bytes(const int *options)
{
	return fann_node_build_bytes(options[OPTION_DEGREE]);
}

const FannEngine fann_acorn1_engine = {
	.id = FANN_ACORN1,
	.name = "acorn1",
	.efforts = acorn1_efforts,
	.nefforts = lengthof(acorn1_efforts),
	.options = acorn1_options,
	.noptions = lengthof(acorn1_options),
	.build = acorn1_build,
	.build_bytes = acorn1_build_bytes,
	.open = fann_acorn_open,
	.search = fann_acorn_search,
	.verify = fann_acorn_verify,
};
