/*
 * test_rotate.c
 *	  The rotation is orthogonal, spreads a vector out, and never changes.
 */
#include "c.h"

#include "unit.h"

static bool
is_flipped(int round, int position)
{
	uint64 bits = position / 64 * 4 + round + 1;

	for (int i = 0; i < 3; i++)
	{
		bits *= UINT64CONST(0x9E3779B97F4A7C15);
		bits ^= bits >> 32;
	}
	return bits >> position % 64 & 1;
}

static void
mix_pair(double *a, double *b)
{
	double sum = *a + *b;

	*b = (*a - *b) / sqrt(2);
	*a = sum / sqrt(2);
}

/* The definition, in double precision. */
static void
true_rotation(const float *vector, int dims, float *rotated)
{
	static double values[MAX_DIMS];
	int			  length = fann_rotated_dims(dims);
	int			  width = 1 << ilogb(length);

	for (int i = 0; i < length; i++)
		values[i] = i < dims ? vector[i] : 0;
	for (int round = 0; round < 4; round++)
	{
		double *part = round % 2 ? values + length - width : values;

		for (int i = 0; i < length; i++)
			values[i] *= is_flipped(round, i) ? -1 : 1;
		for (int bit = 1; bit < width; bit *= 2)
			for (int i = 0; i < width; i++)
				if (!(i & bit))
					mix_pair(&part[i], &part[i | bit]);
		for (int i = 0; width < length && i < length / 2; i++)
			mix_pair(&values[i], &values[i + length / 2]);
	}
	for (int i = 0; i < length; i++)
		rotated[i] = (float) values[i];
}

static void
test_rotation(int dims)
{
	static float other[MAX_DIMS];
	int			 length = fann_rotated_dims(dims);
	float		*vector = fenced_alloc(dims * sizeof(float));
	float		*rotated = fenced_alloc(length * sizeof(float));
	double		 square;

	fill_normal(vector, dims, 0.5, 1);
	square = true_dot(vector, vector, dims);
	fann_rotate(vector, dims, rotated);
	CHECK(fabs(true_dot(rotated, rotated, length) / square - 1) < 1e-5,
		  "%d dims", dims);

	true_rotation(vector, dims, other);
	CHECK(true_l2(rotated, other, length) < 1e-12 * square, "%d dims", dims);
	fann_scalar_kernels.rotate(vector, dims, other);
	CHECK(true_l2(rotated, other, length) < 1e-12 * square, "%d dims", dims);

	memcpy(other, vector, dims * sizeof(float));
	fann_rotate(other, dims, other);
	CHECK(true_l2(rotated, other, length) == 0, "in place, %d dims", dims);

	/* An axis is the worst case for signs.  It should come out Gaussian. */
	for (int trial = 0; trial < 8; trial++)
	{
		double sum = 0;

		memset(vector, 0, dims * sizeof(float));
		vector[(dims - 1) * trial / 7] = 1;
		fann_rotate(vector, dims, rotated);
		for (int i = 0; i < length; i++)
			sum += fabsf(rotated[i]);
		CHECK(fabs(sum / sqrt(length) - sqrt(M_2_PI)) < 0.08, "%d dims: %g",
			  dims, sum / sqrt(length));
	}

	fenced_free(vector, dims * sizeof(float));
	fenced_free(rotated, length * sizeof(float));
}

/* If this fails, existing indexes are unreadable: raise the format version. */
static void
test_stored_format(void)
{
	static const struct
	{
		int	   dims;
		double first;
		double last;
	} golden[] = {
		{3, 0.10156, 0.04687},
		{384, -3.30347, 3.88916},
		{1000, -2.04134, -0.48129},
		{MAX_DIMS, 0.19911, -0.13252},
	};
	static float vector[MAX_DIMS];

	for (size_t i = 0; i < lengthof(golden); i++)
	{
		int	   dims = golden[i].dims;
		float *last = &vector[fann_rotated_dims(dims) - 1];

		for (int j = 0; j < dims; j++)
			vector[j] = (float) (j % 7 - 2);
		fann_rotate(vector, dims, vector);
		CHECK(fabs(vector[0] - golden[i].first) < 1e-4 &&
				  fabs(*last - golden[i].last) < 1e-4,
			  "got {%d, %.5f, %.5f}", dims, vector[0], *last);
	}
}

static void
tests(void)
{
	for_many_dims(test_rotation);
	test_stored_format();
}

int
main(void)
{
	return run_with_all_kernels(tests);
}
