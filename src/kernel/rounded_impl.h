/*
 * rounded_impl.h
 *	  Kernels that measure a rounded vector against codes.
 */
#include "kernel/rounded.h"

/* Levels that add_products() takes at a time. */
#define PAIRED_LANES (2 * LANES)

#define PRODUCTS_AT_ONCE (64 * BATCH)

INLINE FannMoments
make_moments(double offset, double step, int64 sum, int64 squares, int dims)
{
	double mean_level = (double) sum / dims;

	return (FannMoments) {offset + step * mean_level,
						  step * step *
							  ((double) squares - (double) sum * mean_level),
						  step, mean_level};
}

KERNEL void
round_vector(const float *vector, int dims, FannRounded *rounded)
{
	/* No sum of products with a code's levels may overflow. */
	int	  most = Min(PG_INT32_MAX / PG_UINT8_MAX / dims, PG_INT16_MAX);
	int32 sum = 0;
	int64 squares = 0;
	float low;
	float high;
	float step;
	float per_step;

	find_range(vector, dims, &low, &high);
	step = (high - low) / (float) most;
	per_step = step >= FLT_MIN ? 1 / step : 0;

	memset(rounded, 0, fann_rounded_size(dims));
	for (int i = 0; i < dims; i++)
	{
		int32 level = (int32) ((vector[i] - low) * per_step + 0.5f);

		rounded->levels[i] = (int16) level;
		sum += level;
		squares += (int32) (level * level);
	}
	rounded->dims = dims;
	rounded->moments = make_moments(low, step, sum, squares, dims);
}

KERNEL FannMoments
code_moments(const FannCode *code, int dims)
{
	int32 sum = 0;
	int32 squares = 0;

	for (int i = 0; i < dims; i++)
	{
		sum += code->levels[i];
		squares += code->levels[i] * code->levels[i];
	}
	return make_moments(code->offset, code->step, sum, squares, dims);
}

INLINE Ints
swap_ints(Ints value, int distance)
{
	return (Ints) swap_lanes((Floats) value, distance);
}

/*
 * Add lanes to those a distance away: a's into the first of two, b's the
 * second.
 */
INLINE Ints
fold_pair(Ints a, Ints b, int distance)
{
	Ints exchanged = (a ^ b) & ((lane_numbers() & distance) != 0);

	return (a ^ exchanged) + swap_ints(b ^ exchanged, distance);
}

/* Lane t gets the inner product of the words with the levels of code t. */
INLINE Ints
multiply_batch(const int16 *words, const uint8 *const *levels, int dims)
{
	Ints sums[BATCH] = {{0}};
	Ints totals;
	int	 at = 0;

	for (; at + PAIRED_LANES <= dims; at += PAIRED_LANES)
	{
		UNROLL
		for (int t = 0; t < BATCH; t++)
			sums[t] =
				add_products(sums[t], words + at, levels[t] + at, PAIRED_LANES);
	}
	if (at < dims)
	{
		UNROLL
		for (int t = 0; t < BATCH; t++)
			sums[t] =
				add_products(sums[t], words + at, levels[t] + at, dims - at);
	}

	StaticAssertStmt(BATCH == 4, "the sums are folded twice");
	totals = fold_pair(fold_pair(sums[0], sums[1], 1),
					   fold_pair(sums[2], sums[3], 1), 2);
	UNROLL
	for (int distance = BATCH; distance < LANES; distance *= 2)
		totals += swap_ints(totals, distance);
	return totals;
}

INLINE float
score_product(const FannMoments *a, const FannMoments *b, int32 product,
			  double dims, bool by_product)
{
	double covariance =
		a->step * b->step * (product - dims * a->mean_level * b->mean_level);
	double apart = a->mean - b->mean;

	if (by_product)
		return (float) -(dims * a->mean * b->mean + covariance);
	return fabsf((float) (dims * apart * apart + a->scatter + b->scatter -
						  2 * covariance));
}

/* In two loops, since one would be a chain of steps too long to overlap. */
KERNEL void
score_rounded(const FannRounded *rounded, bool by_product, const void *codes,
			  const FannMoments *moments, const uint16 *numbers, int count,
			  float *scores)
{
	int			dims = rounded->dims;
	FannMoments own = rounded->moments;
	int32		products[PRODUCTS_AT_ONCE];

	for (int done = 0; done < count; done += PRODUCTS_AT_ONCE)
	{
		int n = Min(count - done, PRODUCTS_AT_ONCE);

		for (int first = 0; first < n; first += BATCH)
		{
			const uint8 *levels[BATCH];
			Ints		 totals;

			/* Fill a partial batch by repeating its last code. */
			UNROLL
			for (int t = 0; t < BATCH; t++)
				levels[t] = fann_code_at(codes, dims,
										 numbers[done + Min(first + t, n - 1)])
								->levels;
			totals = multiply_batch(rounded->levels, levels, dims);
			memcpy(products + first, &totals, BATCH * sizeof(int32));
		}
		for (int i = 0; i < n; i++)
			scores[done + i] = score_product(&own, &moments[numbers[done + i]],
											 products[i], dims, by_product);
	}
}
