/*
 * postfilter.c
 *	  Walk one HNSW of all the rows, and keep those that match.
 *
 * The graph knows nothing of labels, so it costs the same however many there
 * are.  It suits broad filters on large segments.  The work grows as the share
 * of matches falls, and with their distance from the query.
 *
 * The paper's Post-filter fetches some neighbors, filters them, and starts
 * again with more if too few are left.  Here the beam's width is counted in
 * matches, so it widens a row at a time, by just as much as the filter demands,
 * and nothing is scored twice.
 */
#include "postgres.h"

#include "engine/hnsw.h"
#include "engine/walk.h"

enum
{
	OPTION_DEGREE,
	OPTION_BUILD_WIDTH,
};

static const FannOption postfilter_options[] = {
	[OPTION_DEGREE] = {"degree", "Links per row", 32, 4, 128},
	[OPTION_BUILD_WIDTH] = {"build_width",
							"Width of the beam that finds a row's links", 96, 8,
							2000},
};

static uint64
postfilter_build(const FannBuild *build)
{
	FannPoints points = fann_cached_points(build->segment, build->spare_bytes);
	FannGraphOptions options = {.degree = build->options[OPTION_DEGREE],
								.width = build->options[OPTION_BUILD_WIDTH],
								.alpha = 1.05f};

	return fann_write_hnsw(build->writer, &points, &options);
}

static void *
postfilter_open(FannSegment *segment, uint64 offset)
{
	FannPoints points = fann_ranked_points(segment);

	return fann_open_hnsw(&points, offset);
}

static bool
postfilter_search(FannSearch *search, const void *state)
{
	const FannHnsw *hnsw = state;
	FannWalk		walk = fann_walk(search);
	FannBeam		beam;

	fann_walk_orient(&walk);
	if (fann_walk_is_hopeless(&walk, &hnsw->levels[0]))
		return false;
	beam = fann_walk_beam(&walk, &hnsw->levels[0]);
	search->work->codes += fann_hnsw_start(hnsw, &beam);
	return fann_walk_run(&walk, &beam) && fann_walk_offer(&walk);
}

static void
postfilter_verify(FannSegment *segment, const void *state)
{
	fann_verify_hnsw(state);
}

static const int postfilter_efforts[] = {10, 16,  24,  36,	54,
										 80, 120, 200, 400, 800};

static size_t
postfilter_build_bytes(const int *options)
{
	return fann_node_build_bytes(options[OPTION_DEGREE]);
}

const FannEngine fann_postfilter_engine = {
	.id = FANN_POSTFILTER,
	.name = "postfilter",
	.efforts = postfilter_efforts,
	.nefforts = lengthof(postfilter_efforts),
	.options = postfilter_options,
	.noptions = lengthof(postfilter_options),
	.build = postfilter_build,
	.build_bytes = postfilter_build_bytes,
	.open = postfilter_open,
	.search = postfilter_search,
	.verify = postfilter_verify,
};
