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
 * pay to go by the k-th best score alone: on text embeddings, that
 * scans several times as many rows for the same recall.
 */
#include "postgres.h"

#include "engine/beam.h"
#include "engine/cells.h"
#include "engine/matches.h"
#include "kernel/rounded.h"

/*
 * One cell often has many times the ten matches that calibration asks for, so
 * a small reach will do.  Each further row wanted needs such slack of its own.
 */
#define SPARE_MATCHES 4

/* Enough in few dimensions, where a row strays most along any one line. */
#define FARTHER_REACH 1.2f

/* A cell is hollow if more than one row in this many is dead. */
#define HOLLOW_SHARE 3

/* A cell is shunned if it has under one in this many of its due of matches. */
#define SHUNNED_SHARE 4

#define NO_CELL PG_UINT16_MAX

/* A tournament: node i holds the least of nodes 2i and 2i + 1. */
static uint64 *
build_tournament(const float *scores, uint32 count)
{
	uint64 *nodes = palloc_array(uint64, 2 * (size_t) count);

	for (uint32 i = 0; i < count; i++)
		nodes[count + i] = fann_hit(scores[i], i);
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
count_cell_matches(const FannSearch *search, uint32 cell, uint32 most)
{
	uint32 from = search->segment->cell_starts[cell];
	uint32 end = search->segment->cell_starts[cell + 1];
	uint32 held_out = search->held_out;
	uint32 count;

	fann_prepare_matches(search, from, end);
	count = fann_rowset_count(&search->matches, from, end,
							  Min(most, end - from) + 1);
	if (held_out >= from && held_out < end)
		count -= fann_rowset_count(&search->matches, held_out, held_out + 1, 1);
	return Min(count, most);
}

static bool
is_hollow(const FannSegment *segment, uint32 cell)
{
	uint32 from = segment->cell_starts[cell];
	uint32 end = segment->cell_starts[cell + 1];
	uint32 dead = 0;

	for (uint32 row = from; segment->dead && row < end; row = (row | 63) + 1)
		dead +=
			pg_popcount64(segment->dead[row / 64] & fann_bit_range(row, end));
	return dead * HOLLOW_SHARE > end - from && dead < end - from;
}

/* Leave out the cells that proved to have no match, which have no number. */
static void
drop_empty_cells(FannCells *cells)
{
	FannCells kept = *cells;

	kept.count = 0;
	for (uint32 i = 0; i < cells->count; i++)
	{
		kept.first = i == cells->first ? kept.count : kept.first;
		kept.last = i == cells->last ? kept.count : kept.last;
		kept.numbers[kept.count] = cells->numbers[i];
		kept.scores[kept.count] = cells->scores[i];
		kept.count += cells->numbers[i] != NO_CELL;
	}
	*cells = kept;
}

static void
take_nearest(const FannSearch *search, FannCells *cells, uint32 k)
{
	uint64 *tournament = build_tournament(cells->scores, cells->count);
	uint32	missing =
		k + SPARE_MATCHES * (Max(k, FANN_CALIBRATED_K) - FANN_CALIBRATED_K);
	uint32 tried = 0;

	for (; missing > 0 && tried < cells->count; tried++)
	{
		uint32 position = take_winner(tournament, cells->count);
		uint16 cell = cells->numbers[position];
		uint32 found = count_cell_matches(search, cell, missing);

		if (found == 0)
		{
			cells->numbers[position] = NO_CELL;
			continue;
		}
		if (cells->nnearest++ == 0)
			cells->first = position;
		cells->last = position;
		cells->ranks[cell] = FANN_CELL_NEAREST;
		cells->hollow |= is_hollow(search->segment, cell);
		missing -= found;
	}
	if (cells->nnearest < tried)
		drop_empty_cells(cells);
}

static void
list_cells_with_matches(const FannSearch *search, FannCells *cells)
{
	const uint64 *bits = fann_cells_with_matches(search);
	uint32		  ncells = search->segment->trailer.ncells;
	uint16		 *numbers = palloc_array(uint16, ncells);
	uint32		  count = 0;

	for (uint32 base = 0; base < ncells; base += 64)
	{
		for (uint64 word = bits[base / 64] & fann_bit_range(base, ncells);
			 word != 0; word &= word - 1)
			numbers[count++] = base + pg_rightmost_one_pos64(word);
	}
	cells->count = count;
	cells->numbers = numbers;
}

static const FannMoments *
centroid_moments(FannSegment *segment)
{
	int dims = segment->space.dims;

	if (segment->moments == NULL)
	{
		segment->moments = MemoryContextAlloc(
			segment->context, segment->trailer.ncells * sizeof(FannMoments));
		for (uint32 cell = 0; cell < segment->trailer.ncells; cell++)
			segment->moments[cell] = fann_code_moments(
				fann_code_at(segment->centroids, dims, cell), dims);
	}
	return segment->moments;
}

static void
score_centroids(const FannSearch *search, FannCells *cells)
{
	FannSpace	 space = search->query->space;
	FannRounded *rounded = palloc(fann_rounded_size(space.dims));

	cells->scores = palloc_array(float, cells->count);
	fann_round(search->query->vector, space.dims, rounded);
	fann_score_rounded(rounded, space.metric == FANN_INNER_PRODUCT,
					   search->segment->centroids,
					   centroid_moments(search->segment), cells->numbers,
					   (int) cells->count, cells->scores);
}

/* How far each cell scores above some score, in reaches. */
static float *
measure_gaps(const FannSearch *search, const FannCells *cells, float from)
{
	const float *radii = search->segment->radii;
	const float *scores = cells->scores;
	uint32		 count = cells->count;
	float		 half_norm = search->query->norm / 2;
	float		 last_radius = radii[cells->numbers[cells->last]];
	float *restrict gaps = palloc_array(float, count);

	/* Apart from the first, these loops vectorize. */
	for (uint32 i = 0; i < count; i++)
		gaps[i] = Max(radii[cells->numbers[i]], last_radius);
	if (search->query->space.metric == FANN_INNER_PRODUCT)
	{
		for (uint32 i = 0; i < count; i++)
			gaps[i] = (scores[i] - from) / (half_norm * gaps[i]);
	}
	else
	{
		for (uint32 i = 0; i < count; i++)
			gaps[i] = (scores[i] - from) / (sqrtf(scores[i]) * gaps[i]);
	}
	return gaps;
}

/* Rank the skipped cells that are within reach, and count them. */
static uint32
take_within_reach(FannCells cells, FannCellRank rank)
{
	uint32 count = 0;

	for (uint32 i = 0; i < cells.count; i++)
	{
		uint16 cell = cells.numbers[i];
		bool   taken = !(cells.gaps[i] > cells.reach) &
					   (cells.ranks[cell] == FANN_CELL_SKIPPED);

		cells.ranks[cell] |= taken * rank;
		count += taken;
	}
	return count;
}

/*
 * Score the cells and find the nearest, once for a search.  That needs no
 * effort, so the router can have it done first, and judge the query by it.
 */
const FannCells *
fann_survey_cells(FannSearch *search, uint32 k)
{
	FannCells *cells;

	if (search->survey)
		return search->survey;
	search->survey = cells = palloc0_object(FannCells);
	list_cells_with_matches(search, cells);
	if (cells->count == 0)
		return cells;
	cells->ranks = palloc0_array(uint8, search->segment->trailer.ncells);
	score_centroids(search, cells);
	take_nearest(search, cells, k);
	if (cells->count > 0)
		cells->gaps = measure_gaps(search, cells, cells->scores[cells->last]);
	return cells;
}

/* The result shares its ranks with the survey, which serves one search only. */
FannCells
fann_rank_cells(FannSearch *search, float reach)
{
	FannCells cells = *fann_survey_cells(search, search->best->uppers.k);

	cells.reach = reach;
	cells.nnear = take_within_reach(cells, FANN_CELL_NEAR);
	return cells;
}

/*
 * A cell's matches may all lie on its far side, as when the rows around the
 * query are deleted.  The signs of it are many dead rows there, or a k-th best
 * that is no better than their average row.  Then the neighbours may be in any
 * cell that reaches as near.  Returns true if that adds cells.
 */
bool
fann_rank_farther_cells(const FannSearch *search, FannCells *cells)
{
	float radius = search->segment->radii[cells->numbers[cells->last]];
	float from = fann_topk_limit(search->best);

	/* Under L2, a cell's rows score the radius squared over its centroid. */
	if (search->query->space.metric != FANN_INNER_PRODUCT)
		from -= radius * radius;
	if (from <= cells->scores[cells->last] && !cells->hollow)
		return false;
	cells->reach = Max(cells->reach, FARTHER_REACH);
	cells->gaps =
		measure_gaps(search, cells, Max(from, cells->scores[cells->last]));
	return take_within_reach(*cells, FANN_CELL_FARTHER) > 0;
}

FannHome
fann_find_home(const FannSearch *search)
{
	const FannSegment *segment = search->segment;
	double	  share = (double) search->matches.count / search->matches.universe;
	FannCells cells = {segment->trailer.ncells};
	uint32	  own = 0;
	uint32	  enough;

	/* Too few would be due for their absence to tell us anything. */
	if (share == 1 ||
		share * segment->trailer.nranked < (double) SHUNNED_SHARE * cells.count)
		return (FannHome) {0};

	cells.numbers = palloc_array(uint16, cells.count);
	for (uint32 cell = 0; cell < cells.count; cell++)
		cells.numbers[cell] = cell;
	score_centroids(search, &cells);
	search->work->codes += cells.count;
	for (uint32 cell = 1; cell < cells.count; cell++)
		own = cells.scores[cell] < cells.scores[own] ? cell : own;

	enough = (uint32) ceil(
		share * (segment->cell_starts[own + 1] - segment->cell_starts[own]) /
		SHUNNED_SHARE);
	return (FannHome) {segment->cell_starts[own], segment->cell_starts[own + 1],
					   count_cell_matches(search, own, enough) < enough};
}
