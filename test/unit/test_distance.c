/*
 * test_distance.c
 *	  Distances agree with double precision, and batching changes nothing.
 */
#include "c.h"

#include <float.h>

#include "unit.h"

#include "kernel/distance.h"

/* Enough for a full batch and each size of remainder. */
#define NTARGETS 7

#define TOLERANCE 1e-5

typedef struct Vectors
{
	int		  dims;
	float	 *query;
	float	 *floats[NTARGETS]; /* the codes, decoded */
	FannCode *codes[NTARGETS];
} Vectors;

static void
check_singles(const Vectors *v, int target)
{
	int			 dims = v->dims;
	const float *other = v->floats[target];
	double		 l2 = true_l2(v->query, other, dims);
	double		 dot = true_dot(v->query, other, dims);
	double		 norms =
		sqrt(true_dot(v->query, v->query, dims) * true_dot(other, other, dims));
	float got_l2 = fann_l2(v->query, other, dims);
	float got_dot = fann_dot(v->query, other, dims);

	CHECK(fabs(got_l2 - l2) <= TOLERANCE * l2, "%d dims", dims);
	CHECK(fabs(got_dot - dot) <= TOLERANCE * norms, "%d dims", dims);
	CHECK(fabsf(got_l2 - fann_scalar_kernels.l2(v->query, other, dims)) <=
			  TOLERANCE * l2,
		  "%d dims", dims);
	CHECK(fabsf(got_dot - fann_scalar_kernels.dot(v->query, other, dims)) <=
			  TOLERANCE * norms,
		  "%d dims", dims);
	CHECK(fann_code_l2(v->query, v->codes[target], dims) == got_l2, "%d dims",
		  dims);
	CHECK(fann_code_dot(v->query, v->codes[target], dims) == got_dot, "%d dims",
		  dims);
}

static void
check_batches(const Vectors *v, int count)
{
	const FannCode *const *codes = (const FannCode *const *) v->codes;
	float				  *results = fenced_alloc(count * sizeof(float));

	fann_codes_l2(v->query, codes, count, v->dims, results);
	for (int i = 0; i < count; i++)
		CHECK(results[i] == fann_code_l2(v->query, codes[i], v->dims),
			  "%d dims, code %d of %d", v->dims, i, count);
	fenced_free(results, count * sizeof(float));
}

static void
check_cross(const Vectors *v, int na, int nb)
{
	const float *const *floats = (const float *const *) v->floats;
	float			   *results = fenced_alloc(sizeof(float) * na * nb);

	fann_kernels->cross_l2(floats, na, floats, nb, v->dims, results);
	for (int i = 0; i < na * nb; i++)
	{
		double l2 = true_l2(floats[i / nb], floats[i % nb], v->dims);

		CHECK(fabs(results[i] - l2) <= TOLERANCE * l2, "%d dims, %d by %d",
			  v->dims, na, nb);
	}
	fenced_free(results, sizeof(float) * na * nb);
}

/* Each score is that of a query within the rounding of the true one. */
static void
check_rounded(const Vectors *v, int count)
{
	int			 dims = v->dims;
	FannRounded *rounded = fenced_alloc(fann_rounded_size(dims));
	void		*codes = fenced_alloc(NTARGETS * fann_code_size(dims));
	FannMoments	 moments[NTARGETS];
	uint16		 numbers[NTARGETS];
	float		*scores = fenced_alloc(count * sizeof(float));
	double		 moved;

	fann_round(v->query, dims, rounded);
	moved = 0.51 * rounded->moments.step * sqrt(dims);
	for (int i = 0; i < NTARGETS; i++)
	{
		memcpy(fann_code_at(codes, dims, i), v->codes[i], fann_code_size(dims));
		moments[i] = fann_code_moments(v->codes[i], dims);
		numbers[i] = NTARGETS - 1 - i;
	}
	for (int by_product = 0; by_product <= 1; by_product++)
	{
		fann_score_rounded(rounded, by_product, codes, moments, numbers, count,
						   scores);
		for (int i = 0; i < count; i++)
		{
			const float *other = v->floats[numbers[i]];
			double		 norm = sqrt(true_dot(other, other, dims));
			/* Decoding to floats rounds too. */
			double		 slack =
				moved + 2 * FLT_EPSILON *
							(norm + sqrt(true_dot(v->query, v->query, dims)));

			if (by_product)
				CHECK(fabs(scores[i] + true_dot(v->query, other, dims)) <=
						  slack * norm,
					  "%d dims, code %d of %d", dims, i, count);
			else
				CHECK(fabs(sqrt((double) scores[i]) -
						   sqrt(true_l2(v->query, other, dims))) <= slack,
					  "%d dims, code %d of %d", dims, i, count);
		}
	}
	fenced_free(scores, count * sizeof(float));
	fenced_free(codes, NTARGETS * fann_code_size(dims));
	fenced_free(rounded, fann_rounded_size(dims));
}

static void
check_distances(int dims, double mean)
{
	Vectors v = {.dims = dims, .query = fenced_alloc(dims * sizeof(float))};

	fill_normal(v.query, dims, mean, 1);
	for (int i = 0; i < NTARGETS; i++)
	{
		v.floats[i] = fenced_alloc(dims * sizeof(float));
		v.codes[i] = fenced_alloc(fann_code_size(dims));
		fill_normal(v.floats[i], dims, mean, 1);
		fann_encode(v.floats[i], dims, v.codes[i]);
		fann_decode(v.codes[i], dims, v.floats[i]);
		check_singles(&v, i);
	}
	for (int count = 0; count <= NTARGETS; count++)
	{
		check_batches(&v, count);
		check_rounded(&v, count);
		check_cross(&v, count, NTARGETS - count);
	}

	for (int i = 0; i < NTARGETS; i++)
	{
		fenced_free(v.floats[i], dims * sizeof(float));
		fenced_free(v.codes[i], fann_code_size(dims));
	}
	fenced_free(v.query, dims * sizeof(float));
}

static void
test_distances(int dims)
{
	check_distances(dims, 0);
	/* Expanding the square would cancel every digit here. */
	check_distances(dims, 1e4);
}

static void
tests(void)
{
	for_many_dims(test_distances);
}

int
main(void)
{
	return run_with_all_kernels(tests);
}
