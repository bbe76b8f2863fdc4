/*
 * locality.c
 *	  Local intrinsic dimensionality, relative contrast and correlation ratios.
 *
 * All come from one table of distances, from a few centres to every polled row.
 * A centre's duplicates are not its neighbours: their distance of 0 would make
 * every estimate 0 or infinite.
 */
#include "postgres.h"

#include "engine/topk.h"
#include "kernel/distance.h"
#include "router/locality.h"
#include "router/median.h"

#define MAX_CENTRES 100

/* Codes that stay in the CPU's cache while every centre is measured. */
#define BLOCK_ROWS 32

typedef struct Centres
{
	uint32		 count;
	uint32		 nrows;
	float	   **squares;  /* for each polled row: if a centre, its distances */
	uint32		*shuffled; /* the polled rows */
	FannSmallest nearest;
} Centres;

static uint32
centre_position(const Centres *centres, uint32 centre)
{
	return centre * centres->nrows / centres->count;
}

static void
measure_distances(const FannPoll *poll, Centres *centres)
{
	size_t dims = poll->dims;
	float *vectors = palloc_array(float, centres->count *dims);

	for (uint32 c = 0; c < centres->count; c++)
	{
		uint32 position = centre_position(centres, c);

		fann_decode(fann_polled_code(poll, position), poll->dims,
					vectors + c * dims);
		centres->squares[position] = palloc_array(float, poll->count);
	}
	for (uint32 start = 0; start < poll->count; start += BLOCK_ROWS)
	{
		int				count = (int) Min(poll->count - start, BLOCK_ROWS);
		const FannCode *codes[BLOCK_ROWS];

		fann_pause();
		for (int i = 0; i < count; i++)
			codes[i] = fann_polled_code(poll, start + i);
		for (uint32 c = 0; c < centres->count; c++)
		{
			float *squares =
				centres->squares[centre_position(centres, c)] + start;

			fann_codes_l2(vectors + c * dims, codes, count, poll->dims,
						  squares);
			for (int i = 0; i < count; i++)
			{
				if (squares[i] <= codes[i]->error * codes[i]->error)
					squares[i] = INFINITY;
			}
		}
	}
}

static uint32 *
shuffle_rows(FannPoll *poll)
{
	uint32 *rows = palloc0_array(uint32, poll->count);

	for (uint32 i = 0; i < poll->count; i++)
	{
		uint32 other = pg_prng_uint64_range(&poll->random, 0, i);

		rows[i] = rows[other];
		rows[other] = i;
	}
	return rows;
}

typedef struct Neighbourhood
{
	double lid; /* NaN if the neighbours are all equally far */
	double contrast;
} Neighbourhood;

/* Of the squares gathered, which are then forgotten. */
static Neighbourhood
describe_nearest(FannSmallest *nearest)
{
	uint32 count = nearest->count;
	double least = INFINITY;
	double most = 0;
	double logs = 0;

	for (uint32 i = 0; i < count; i++)
	{
		least = Min(least, nearest->values[i]);
		most = Max(most, nearest->values[i]);
	}
	for (uint32 i = 0; i < count; i++)
		logs += log(most / nearest->values[i]) / 2;
	nearest->count = 0;
	nearest->limit = INFINITY;

	/* The maximum-likelihood estimate of Amsaleg et al., 2015. */
	return (Neighbourhood) {logs > 0 ? count / logs : NAN, sqrt(most / least)};
}

static double
mean(const double *values, int count)
{
	double sum = 0;

	for (int i = 0; i < count; i++)
		sum += values[i];
	return sum / count;
}

/* Interpolates between sorted values. */
static double
percentile(const double *values, int count, int percent)
{
	int	   below = (count - 1) * percent / 100;
	double beyond = (count - 1) * percent / 100.0 - below;

	return values[below] +
		   beyond * (values[Min(below + 1, count - 1)] - values[below]);
}

static void
summarize_lids(double *lids, int count, FannStatistics *statistics)
{
	double average = mean(lids, count);
	double squares = 0;

	qsort(lids, count, sizeof(double), fann_compare_doubles);
	for (int i = 0; i < count; i++)
		squares += (lids[i] - average) * (lids[i] - average);
	statistics->lid_mean = (float) average;
	statistics->lid_median = (float) percentile(lids, count, 50);
	statistics->lid_stddev = (float) sqrt(squares / count);
}

static void
summarize_contrasts(double *contrasts, int count, FannStatistics *statistics)
{
	int trimmed = count * 5 / 100;

	qsort(contrasts, count, sizeof(double), fann_compare_doubles);
	statistics->contrast_median = (float) percentile(contrasts, count, 50);
	statistics->contrast_trimmed_mean =
		(float) mean(contrasts + trimmed, count - 2 * trimmed);
	statistics->contrast_p95 = (float) percentile(contrasts, count, 95);
}

static void
measure_among_all(Centres *centres, FannStatistics *statistics)
{
	double lids[MAX_CENTRES];
	double contrasts[MAX_CENTRES];
	int	   count = 0;

	for (uint32 c = 0; c < centres->count; c++)
	{
		const float	 *squares = centres->squares[centre_position(centres, c)];
		Neighbourhood around;

		for (uint32 i = 0; i < centres->nrows; i++)
			fann_smallest_add(&centres->nearest, squares[i]);
		around = describe_nearest(&centres->nearest);
		if (isnan(around.lid))
			continue;
		lids[count] = around.lid;
		contrasts[count++] = around.contrast;
	}
	if (count > 0)
	{
		summarize_lids(lids, count, statistics);
		summarize_contrasts(contrasts, count, statistics);
	}
}

static double
lid_among_bearers(Centres *centres, uint32 centre, const FannPolledLabel *label)
{
	const float *squares = centres->squares[centre];

	for (uint32 i = 0; i < label->count; i++)
		fann_smallest_add(&centres->nearest,
						  squares[label->bearers[i].position]);
	return describe_nearest(&centres->nearest).lid;
}

/* Among a centre and other rows, all at random, and so many in all. */
static double
lid_among_any(Centres *centres, pg_prng_state *random, uint32 size)
{
	uint32 centre = centre_position(
		centres, pg_prng_uint64_range(random, 0, centres->count - 1));
	const float *squares = centres->squares[centre];
	uint32		 at = centre;

	for (uint32 taken = 1; taken < Min(size, centres->nrows);)
	{
		uint32 row = centres->shuffled[at];

		fann_smallest_add(&centres->nearest, squares[row]);
		taken += row != centre;
		at = at + 1 < centres->nrows ? at + 1 : 0;
	}
	return describe_nearest(&centres->nearest).lid;
}

/* A mean over each label of each centre weighs the labels by their size. */
static void
measure_within_labels(FannPoll *poll, Centres *centres,
					  FannStatistics *statistics)
{
	double labelled = 0;
	double by_chance = 0;
	int	   count = 0;

	foreach_ptr(FannPolledLabel, label, poll->labels)
	{
		fann_pause();
		for (uint32 i = 0; i < label->count; i++)
		{
			uint32 centre = label->bearers[i].position;
			double within;
			double expected;

			if (centres->squares[centre] == NULL)
				continue;
			within = lid_among_bearers(centres, centre, label);
			expected = lid_among_any(centres, &poll->random, label->count);
			if (isnan(within) || isnan(expected))
				continue;
			labelled += within;
			by_chance += expected;
			count++;
		}
	}
	if (count > 0)
	{
		statistics->correlation_ratio =
			(float) (labelled / count / statistics->lid_mean);
		statistics->normalized_correlation_ratio =
			(float) (labelled / by_chance);
	}
}

void
fann_measure_locality(FannPoll *poll, FannStatistics *statistics)
{
	Centres centres = {.count = Min(poll->count, MAX_CENTRES),
					   .nrows = poll->count,
					   .squares = palloc0_array(float *, poll->count),
					   .shuffled = shuffle_rows(poll),
					   .nearest = fann_smallest(FANN_POLL_NEIGHBOURS)};

	measure_distances(poll, &centres);
	measure_among_all(&centres, statistics);
	measure_within_labels(poll, &centres, statistics);
}
