/*
 * cells.c
 *	  Choose the cells of a segment in which to look for a query's neighbours.
 *
 * Going outwards from the query, some cell completes the first k matches.  We
 * also take every cell whose centroid scores within a gap of that one's.  The
 * gap is the reach, times the cell's radius, times its distance from the query,
 * which is how widely its rows' scores are spread.
 *
 * So one reach gives much the same recall whatever the selectivity and k, and
 * however far the matches lie.  A fixed number of cells does not.  Nor does it
 * pay to compare cells with the k-th best score found: on text embeddings, that
 * scans several times as many rows for the same recall.
 */
#include "postgres.h"

#include "engine/cells.h"

/* An integer that sorts by score, and tells the position. */
static inline uint64
sort_key(float score, uint32 position)
{
	uint32 bits;

	memcpy(&bits, &score, sizeof(bits));
	bits ^= (uint32) ((int32) bits >> 31) | 0x80000000;
	return (uint64) bits << 32 | position;
}

/* A tournament: node i holds the least of nodes 2i and 2i + 1. */
static uint64 *
build_tournament(const float *scores, uint32 count)
{
	uint64 *nodes = palloc_array(uint64, 2 * (size_t) count);

	for (uint32 i = 0; i < count; i++)
		nodes[count + i] = sort_key(scores[i], i);
	for (size_t i = count - 1; i > 0; i--)
		nodes[i] = Min(nodes[2 * i], nodes[2 * i + 1]);
	return nodes;
}

static uint32
take_winner(uint64 *nodes, uint32 count)
{
	uint32 position = (uint32) nodes[1];
	uint64 least = PG_UINT64_MAX;

	for (uint32 i = count + position; i > 0; i /= 2)
	{
		nodes[i] = least;
		if (i > 1)
			least = Min(least, nodes[i ^ 1]);
	}
	return position;
}

/* Counts no further than most. */
static uint32
count_matches(const FannSearch *search, uint32 cell, uint32 most)
{
	uint32 from = search->segment->cell_starts[cell];
	uint32 end = search->segment->cell_starts[cell + 1];
	uint32 rows[64];
	uint32 total = 0;

	while (total < most && from < end)
	{
		uint32 count = fann_rowset_read(&search->matches, &from, end, rows,
										Min(most - total, lengthof(rows)));

		for (uint32 i = 0; i < count; i++)
			total += rows[i] != search->held_out;
	}
	return total;
}

/* Rank the nearest cells as such, and return the position of the last. */
static uint32
take_nearest(const FannSearch *search, FannCells *cells)
{
	uint64 *tournament = build_tournament(cells->scores, cells->count);
	uint32	missing = search->best->uppers.k;
	uint32	position = 0;

	for (uint32 taken = 0; missing > 0 && taken < cells->count; taken++)
	{
		position = take_winner(tournament, cells->count);
		cells->ranks[cells->numbers[position]] = FANN_CELL_NEAREST;
		missing -= count_matches(search, cells->numbers[position], missing);
	}
	return position;
}

static void
score_centroids(const FannSearch *search, FannCells *cells)
{
	const FannQuery *query = search->query;
	int				 dims = query->space.dims;
	const void		*codes = search->segment->centroids;
	const FannCode **centroids = palloc_array(const FannCode *, cells->count);
	float			*scores = palloc_array(float, cells->count);
	int				 count = (int) cells->count;

	for (int i = 0; i < count; i++)
		centroids[i] = fann_code_at(codes, dims, cells->numbers[i]);
	if (query->space.metric == FANN_INNER_PRODUCT)
	{
		fann_codes_dot(query->vector, centroids, count, dims, scores);
		for (int i = 0; i < count; i++)
			scores[i] = -scores[i];
	}
	else
		fann_codes_l2(query->vector, centroids, count, dims, scores);
	cells->scores = scores;
}

/* There must be some cells.  An infinite reach skips none. */
void
fann_rank_cells(const FannSearch *search, const float *radii, float reach,
				FannCells *cells)
{
	bool   by_product = search->query->space.metric == FANN_INNER_PRODUCT;
	float  norm = search->query->norm;
	uint8 *ranks = palloc0_array(uint8, search->segment->trailer.ncells);
	uint32 last;
	float  last_score;
	float  last_radius;

	cells->ranks = ranks;
	score_centroids(search, cells);
	last = take_nearest(search, cells);
	last_score = cells->scores[last];
	last_radius = radii[cells->numbers[last]];

	for (uint32 i = 0, count = cells->count; i < count; i++)
	{
		uint16 cell = cells->numbers[i];
		float  score = cells->scores[i];
		float  spread = (by_product ? norm / 2 : sqrtf(score)) *
						Max(radii[cell], last_radius);
		bool   far = score - last_score > reach * spread;

		ranks[cell] |= (!far & !ranks[cell]) * FANN_CELL_NEAR;
	}
}
