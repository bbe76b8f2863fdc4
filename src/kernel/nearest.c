/*
 * nearest.c
 *	  Find the nearest of a fixed set of centroids.
 *
 * We search as the index does.  Consecutive centroids form groups, each has a
 * 1-bit code of its offset from the group's center, and only those that a scan
 * of the codes cannot rule out are measured.  Scanning a code costs under a
 * tenth of measuring.  For thousands of centroids that is no dearer than
 * measuring a few whole groups, and it misplaces no vector between groups.
 */
#include "c.h"

#include <math.h>

#include "kernel/distance.h"
#include "kernel/kernels.h"
#include "kernel/nearest.h"

/* Measuring this many centroids costs no more than preparing for a scan. */
#define MAX_UNCODED 64

#define GROUP_SIZE (8 * FANN_BLOCK_ROWS)

/* Standard deviations by which an estimate must lose to be ruled out. */
#define CONFIDENCE 2.5f

static int
count_blocks(int count)
{
	return (count + FANN_BLOCK_ROWS - 1) / FANN_BLOCK_ROWS;
}

static int
count_groups(int count)
{
	return (count + GROUP_SIZE - 1) / GROUP_SIZE;
}

static FannSignBlock *
block_at(const FannNearest *nearest, int block)
{
	size_t size = fann_sign_block_size(fann_sign_bits(nearest->dims));

	return (FannSignBlock *) (nearest->blocks + block * size);
}

static float *
center_of(const FannNearest *nearest, int group)
{
	return nearest->centers + group * fann_vector_stride(nearest->dims);
}

void
fann_nearest_reserve(FannNearest *nearest, FannWorkspace *space, int dims,
					 int max_count)
{
	size_t vector_size = fann_vector_stride(dims) * sizeof(float);
	size_t block_size = fann_sign_block_size(fann_sign_bits(dims));
	int	   length = fann_rotated_dims(dims);
	int	   nblocks = count_blocks(max_count);
	int	   ngroups = count_groups(max_count);

	nearest->dims = dims;
	nearest->origin = fann_reserve(space, 1, vector_size);
	nearest->centers = fann_reserve(space, ngroups, vector_size);
	nearest->blocks = fann_reserve(space, nblocks, block_size);
	nearest->rotated = fann_reserve(space, length, sizeof(float));
	nearest->rotated_center = fann_reserve(space, length, sizeof(float));
	nearest->table = fann_reserve(space, 1, sizeof(FannSignTable));
	nearest->terms = fann_reserve(space, ngroups, sizeof(FannCellTerms));
	nearest->scores = fann_reserve(space, nblocks, sizeof(FannSignScores));
}

static void
average(const float *const *vectors, int count, int dims, float *mean)
{
	memset(mean, 0, dims * sizeof(float));
	for (int i = 0; i < count; i++)
		fann_kernels->add_scaled(mean, 1.0f / count, vectors[i], dims, mean);
}

static void
rotate_offset(const float *vector, const float *from, int dims, float *rotated)
{
	fann_kernels->add_scaled(vector, -1, from, dims, rotated);
	fann_rotate(rotated, dims, rotated);
}

/* Write a centroid's row.  rotated_center must be that of its group. */
static void
encode_centroid(FannNearest *nearest, int number)
{
	FannSignBlock *block = block_at(nearest, number / FANN_BLOCK_ROWS);
	int			   row = number % FANN_BLOCK_ROWS;
	int			   group = number / GROUP_SIZE;
	int			   dims = nearest->dims;
	int			   bits = fann_sign_bits(dims);
	float		  *rotated = nearest->rotated;
	uint8		   signs[FANN_MAX_SIGN_BITS / 8];
	float		   square;
	float		   magnitude;
	float		   scale;

	rotate_offset(nearest->centroids[number], center_of(nearest, group), dims,
				  rotated);
	square = fann_dot(rotated, rotated, fann_rotated_dims(dims));
	magnitude = fann_take_signs(rotated, bits, signs);
	scale = magnitude > 0 ? -2 * square / magnitude : 0;

	block->scale[row] = scale;
	block->bias[row] =
		square - scale * fann_signs_dot(signs, nearest->rotated_center, bits);
	for (int i = 0; i < bits / 8; i++)
		block->signs[i * FANN_BLOCK_ROWS + row] = signs[i];
}

void
fann_nearest_build(FannNearest *nearest, const float *const *centroids,
				   int count)
{
	int dims = nearest->dims;
	int nblocks = count_blocks(count);

	nearest->centroids = centroids;
	nearest->count = count;
	if (count <= MAX_UNCODED)
		return;

	/* Unused rows score NaN, which passes no limit. */
	memset(nearest->blocks, 0,
		   nblocks * fann_sign_block_size(fann_sign_bits(dims)));
	for (int row = 0; row < FANN_BLOCK_ROWS; row++)
		block_at(nearest, nblocks - 1)->bias[row] = NAN;

	average(centroids, count, dims, nearest->origin);
	for (int first = 0; first < count; first += GROUP_SIZE)
	{
		int	   size = Min(GROUP_SIZE, count - first);
		float *center = center_of(nearest, first / GROUP_SIZE);

		average(centroids + first, size, dims, center);
		rotate_offset(center, nearest->origin, dims, nearest->rotated_center);
		for (int i = 0; i < size; i++)
			encode_centroid(nearest, first + i);
	}
}

/* Fill in the table and each group's terms. */
static void
prepare_scan(FannNearest *nearest, const float *vector)
{
	int dims = nearest->dims;
	int bits = fann_sign_bits(dims);

	/* Signs capture 2 / pi of the variance of the coordinates that have one. */
	float coded = (float) bits / (float) fann_rotated_dims(dims);
	float missed = coded * (1 - (float) M_2_PI * coded);
	float noise;

	rotate_offset(vector, nearest->origin, dims, nearest->rotated);
	fann_fill_sign_table(nearest->rotated, bits, nearest->table);
	noise = nearest->table->noise;

	for (int group = 0; group < count_groups(nearest->count); group++)
	{
		FannCellTerms *terms = &nearest->terms[group];

		terms->base = fann_l2(vector, center_of(nearest, group), dims);
		terms->spread =
			CONFIDENCE * sqrtf(missed * terms->base + noise * noise);
	}
}

/* Score every centroid, and return the one with the least lower bound. */
static int
scan(FannNearest *nearest)
{
	float least = INFINITY;
	int	  best = 0;

	for (int block = 0; block < count_blocks(nearest->count); block++)
	{
		int				first = block * FANN_BLOCK_ROWS;
		FannSignScores *scores = &nearest->scores[block];
		uint32 rows = fann_score_signs(block_at(nearest, block), nearest->table,
									   &nearest->terms[first / GROUP_SIZE], 0,
									   least, scores);

		for (; rows != 0; rows &= rows - 1)
		{
			int row = __builtin_ctz(rows);

			best = scores->lower[row] < least ? first + row : best;
			least = Min(scores->lower[row], least);
		}
	}
	return best;
}

static int
find_by_codes(FannNearest *nearest, const float *vector)
{
	int	  favorite;
	int	  best;
	float least;

	prepare_scan(nearest, vector);
	best = favorite = scan(nearest);
	least = fann_l2(vector, nearest->centroids[best], nearest->dims);

	for (int block = 0; block < count_blocks(nearest->count); block++)
	{
		uint32 rows = fann_kernels->rows_within(&nearest->scores[block], least);

		for (; rows != 0; rows &= rows - 1)
		{
			int	  number = block * FANN_BLOCK_ROWS + __builtin_ctz(rows);
			float distance;

			if (number == favorite)
				continue;
			distance =
				fann_l2(vector, nearest->centroids[number], nearest->dims);
			best = distance < least ? number : best;
			least = Min(distance, least);
		}
	}
	return best;
}

static int
find_by_measuring(const FannNearest *nearest, const float *vector)
{
	float least = INFINITY;
	int	  best = 0;

	for (int i = 0; i < nearest->count; i++)
	{
		float distance = fann_l2(vector, nearest->centroids[i], nearest->dims);

		best = distance < least ? i : best;
		least = Min(distance, least);
	}
	return best;
}

int
fann_nearest_find(FannNearest *nearest, const float *vector)
{
	if (nearest->count <= MAX_UNCODED)
		return find_by_measuring(nearest, vector);
	return find_by_codes(nearest, vector);
}
