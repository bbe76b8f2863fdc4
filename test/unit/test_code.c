/*
 * test_code.c
 *	  8-bit codes keep their error bound, and halves widen exactly.
 */
#include "c.h"

#include "unit.h"

/* The bound must hold wherever the code is read, and in exact arithmetic. */
static void
check_bound(const float *vector, const FannCode *code, int dims)
{
	const FannKernels *sets[FANN_MAX_KERNEL_SETS];
	int				   count = fann_usable_kernels(sets);
	float			  *decoded = fenced_alloc(dims * sizeof(float));
	double			   squares = 0;

	for (int i = 0; i < count; i++)
	{
		sets[i]->decode(code, dims, decoded);
		CHECK(sqrt(true_l2(vector, decoded, dims)) <= code->error,
			  "%d dims from %g, decoded by %s", dims, vector[0], sets[i]->name);
	}
	for (int i = 0; i < dims; i++)
		squares += pow((double) vector[i] - code->offset -
						   (double) code->step * code->levels[i],
					   2);
	CHECK(sqrt(squares) <= code->error, "%d dims from %g", dims, vector[0]);
	fenced_free(decoded, dims * sizeof(float));
}

static void
check_encoding(int dims, double mean, double deviation)
{
	size_t	  size = fann_code_size(dims);
	float	 *vector = fenced_alloc(dims * sizeof(float));
	FannCode *code = fenced_alloc(size);
	FannCode *scalar = fenced_alloc(size);
	double	  low = INFINITY;
	double	  high = -INFINITY;
	double	  worst;

	fill_normal(vector, dims, mean, deviation);
	fann_encode(vector, dims, code);
	check_bound(vector, code, dims);

	fann_scalar_kernels.encode(vector, dims, scalar);
	CHECK(code->offset == scalar->offset && code->step == scalar->step,
		  "%d dims", dims);
	for (int i = 0; i < dims; i++)
	{
		CHECK(abs(code->levels[i] - scalar->levels[i]) <= 1, "%d dims", dims);
		low = Min(low, vector[i]);
		high = Max(high, vector[i]);
	}
	for (size_t i = offsetof(FannCode, levels) + dims; i < size; i++)
		CHECK(((uint8 *) code)[i] == 0, "padding at %d dims", dims);

	/* The bound must also be of use. */
	worst =
		(high - low) / 500 + 2 * FLT_EPSILON * Max(-low, high) + 300 * FLT_MIN;
	CHECK(code->error <= (low == high ? 0 : sqrt(dims) * worst),
		  "%d dims, mean %g, deviation %g", dims, mean, deviation);

	fenced_free(vector, dims * sizeof(float));
	fenced_free(code, size);
	fenced_free(scalar, size);
}

static void
test_encoding(int dims)
{
	static const double means[] = {0, 1e-42, -1e-30, 1, -3e4, 9e14};
	static const double deviations[] = {0,	  1e-45, 1e-39, 1e-36, 1e-25,
										1e-7, 0.01,	 1,		1e8,   1e13};

	for (size_t i = 0; i < lengthof(means); i++)
		for (size_t j = 0; j < lengthof(deviations); j++)
			check_encoding(dims, means[i], deviations[j]);
}

static double
true_half(int half)
{
	int	   exponent = half >> 10 & 31;
	int	   fraction = half & 1023;
	double sign = half >> 15 ? -1 : 1;

	if (exponent == 31)
		return fraction ? NAN : sign * INFINITY;
	if (exponent == 0)
		return sign * ldexp(fraction, -24);
	return sign * ldexp(1024 + fraction, exponent - 25);
}

static void
test_every_half(void)
{
	const int run = 77;
	uint16	 *halves = fenced_alloc(run * sizeof(uint16));
	float	 *floats = fenced_alloc(run * sizeof(float));

	for (int first = 0; first <= PG_UINT16_MAX; first += run)
	{
		for (int i = 0; i < run; i++)
			halves[i] = (uint16) (first + i);
		fann_widen_halves(halves, run, floats);
		for (int i = 0; i < run; i++)
		{
			double expected = true_half(halves[i]);

			CHECK(isnan(expected) ? isnan(floats[i]) : floats[i] == expected,
				  "half %#x", halves[i]);
		}
	}
	fenced_free(halves, run * sizeof(uint16));
	fenced_free(floats, run * sizeof(float));
}

static void
tests(void)
{
	for_many_dims(test_encoding);
	test_every_half();
}

int
main(void)
{
	return run_with_all_kernels(tests);
}
