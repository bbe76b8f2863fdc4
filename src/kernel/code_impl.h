/*
 * code_impl.h
 *	  Kernels that convert vectors to and from their stored forms.
 */
#include "kernel/code.h"

/* Every kernel decodes through this.  Lanes past n hold the offset. */
INLINE Floats
decode_lanes(const FannCode *code, int at, int n)
{
	return madd(load_bytes(code->levels + at, n), splat(code->step),
				splat(code->offset));
}

INLINE void
find_range(const float *vector, int dims, float *low, float *high)
{
	Floats first = splat(vector[0]);
	Floats highs = first;
	Floats negated_lows = -first;

	for (int i = 0; i < dims; i += LANES)
	{
		int	   n = Min(LANES, dims - i);
		Floats value = first_lanes(load(vector + i, n), n, first);

		highs = larger(highs, value);
		negated_lows = larger(negated_lows, -value);
	}
	*low = -largest_lane(negated_lows);
	*high = largest_lane(highs);
}

/*
 * Set the levels, and return the norm of the residual.  That is summed in units
 * of the step, where its square can neither overflow nor vanish.
 */
INLINE double
quantize(const float *vector, int dims, FannCode *code)
{
	Floats offset = splat(code->offset);
	Floats step = splat(code->step);
	Floats per_step = splat(1 / code->step);
	Floats squares = {0};

	for (int i = 0; i < dims; i += LANES)
	{
		int	   n = Min(LANES, dims - i);
		Floats value = first_lanes(load(vector + i, n), n, offset);
		Ints   levels = to_ints(madd(value - offset, per_step, splat(0.5f)));
		Floats residual =
			(value - madd(to_floats(levels), step, offset)) * per_step;

		store_bytes(code->levels + i, levels, n);
		squares = madd(residual, residual, squares);
	}
	return sqrt((double) sum_lanes(squares)) * code->step;
}

KERNEL void
encode(const float *vector, int dims, FannCode *code)
{
	float  low;
	float  high;
	double range;
	double bound;

	find_range(vector, dims, &low, &high);
	range = (double) high - low;

	memset(code, 0, fann_code_size(dims));
	code->offset = low;
	if (range < PG_UINT8_MAX * (double) FLT_MIN)
	{
		/* The step would have no reciprocal, so call the vector constant. */
		bound = sqrt(dims) * range;
	}
	else
	{
		/*
		 * Another instruction set may decode differently: by one rounding of
		 * the product, and by one of the sum on each side.
		 */
		double rounding = FLT_EPSILON * (range / 2 + Max(-low, high));

		code->step = (float) (range / PG_UINT8_MAX);
		bound = quantize(vector, dims, code) + sqrt(dims) * rounding;
	}

	/* Allow for the rounding of up to 16,000 additions, and round up. */
	bound *= 1.001;
	code->error = (float) bound;
	if (code->error < bound)
		code->error += Max(code->error * FLT_EPSILON, FLT_MIN);
}

KERNEL void
decode(const FannCode *code, int dims, float *vector)
{
	int i = 0;

	for (; i + LANES <= dims; i += LANES)
		store(vector + i, decode_lanes(code, i, LANES), LANES);
	if (i < dims)
		store(vector + i, decode_lanes(code, i, dims - i), dims - i);
}

/* Masks stand in for branches, so that the loop vectorizes. */
KERNEL void
widen_halves(const uint16 *halves, int dims, float *vector)
{
	const uint32 rebias = (127 - 15) << 23;

	for (int i = 0; i < dims; i++)
	{
		int32  magnitude = halves[i] & 0x7FFF;
		uint32 is_subnormal = -(uint32) (magnitude < 0x0400);
		uint32 is_special = -(uint32) (magnitude >= 0x7C00);
		uint32 normal = (magnitude << 13) + rebias + (rebias & is_special);
		float  subnormal = (float) magnitude * 0x1p-24f;
		uint32 bits;

		memcpy(&bits, &subnormal, sizeof(bits));
		bits = (bits & is_subnormal) | (normal & ~is_subnormal);
		bits |= (uint32) (halves[i] & 0x8000) << 16;
		memcpy(&vector[i], &bits, sizeof(bits));
	}
}
