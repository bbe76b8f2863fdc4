/*
 * rotate_impl.h
 *	  The pseudorandom rotation, which is part of the storage format.
 *
 * Each of four rounds flips signs and applies a Walsh-Hadamard transform.  That
 * needs a power of two, so for other lengths the rounds alternate between the
 * leading and the trailing coordinates, and then mix the two halves.
 */

#define ROTATION_ROUNDS 4

/* Coordinates that share a word of flips, and are transformed in registers. */
#define SPAN		   64
#define SPAN_REGISTERS (SPAN / LANES)

/* Bit i says whether a round negates coordinate at + i.  Never change this. */
INLINE uint64
span_flips(int round, int at)
{
	uint64 bits = at / SPAN * ROTATION_ROUNDS + round + 1;

	for (int i = 0; i < 3; i++)
	{
		bits *= UINT64CONST(0x9E3779B97F4A7C15);
		bits ^= bits >> 32;
	}
	return bits;
}

/* The stages of the transform that stay within a register. */
INLINE Floats
transform_lanes(Floats value)
{
	UNROLL
	for (int distance = 1; distance < LANES; distance *= 2)
	{
		Floats signs = to_floats(((lane_numbers() & distance) != 0) | 1);

		value = madd(value, signs, swap_lanes(value, distance));
	}
	return value;
}

/* Flip a span, and optionally apply the stages that stay within it. */
INLINE void
start_span(float *span, uint64 flips, bool transform, float scale)
{
	Floats values[SPAN_REGISTERS];

	UNROLL
	for (int i = 0; i < SPAN_REGISTERS; i++)
		values[i] = negate_some(load(span + i * LANES, LANES),
								(uint32) (flips >> (i * LANES)));

	if (transform)
	{
		UNROLL
		for (int i = 0; i < SPAN_REGISTERS; i++)
			values[i] = transform_lanes(values[i] * scale);
		UNROLL
		for (int distance = 1; distance < SPAN_REGISTERS; distance *= 2)
		{
			UNROLL
			for (int i = 0; i < SPAN_REGISTERS; i++)
			{
				if ((i & distance) == 0)
				{
					Floats a = values[i];
					Floats b = values[i | distance];

					values[i] = a + b;
					values[i | distance] = a - b;
				}
			}
		}
	}

	UNROLL
	for (int i = 0; i < SPAN_REGISTERS; i++)
		store(span + i * LANES, values[i], LANES);
}

/* Replace two adjacent runs by their scaled sum and difference. */
INLINE void
butterfly(float *values, int run, float scale)
{
	for (int i = 0; i < run; i += LANES)
	{
		Floats a = load(values + i, LANES);
		Floats b = load(values + run + i, LANES);

		store(values + i, (a + b) * scale, LANES);
		store(values + run + i, (a - b) * scale, LANES);
	}
}

KERNEL void
rotate(const float *vector, int dims, float *rotated)
{
	int	  length = fann_rotated_dims(dims);
	int	  width = SPAN;
	float scale;

	while (width * 2 <= length)
		width *= 2;
	scale = 1 / sqrtf((float) width);

	memmove(rotated, vector, dims * sizeof(float));
	memset(rotated + dims, 0, (length - dims) * sizeof(float));

	for (int round = 0; round < ROTATION_ROUNDS; round++)
	{
		int start = round % 2 == 0 ? 0 : length - width;
		int end = start + width;

		for (int at = 0; at < length; at += SPAN)
			start_span(rotated + at, span_flips(round, at),
					   at >= start && at < end, scale);
		for (int run = SPAN; run < width; run *= 2)
			for (int at = start; at < end; at += 2 * run)
				butterfly(rotated + at, run, 1);
		if (width < length)
			butterfly(rotated, length / 2, (float) M_SQRT1_2);
	}
}
