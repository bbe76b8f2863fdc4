/*
 * scalar.c
 *	  The kernels for any CPU.
 *
 * The compiler maps four lanes onto whatever SIMD the platform always has.
 */
#include "c.h"

#define KERNELS		 fann_scalar_kernels
#define KERNELS_NAME "scalar"
#define LANES		 4
#define TARGET

#include "kernel/lanes_impl.h"

INLINE Floats
load(const float *from, int n)
{
	Floats value = {0};

	if (n == LANES)
		memcpy(&value, from, sizeof(value));
	else
		value = (Floats) {from[0], n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
	return value;
}

INLINE void
store(float *to, Floats value, int n)
{
	memcpy(to, &value, n * sizeof(float));
}

INLINE Ints
load_bytes(const uint8 *from, int n)
{
	Ints value = {0};

	for (int i = 0; i < n; i++)
		value[i] = from[i];
	return value;
}

INLINE void
store_bytes(uint8 *to, Ints value, int n)
{
	for (int i = 0; i < n; i++)
		to[i] = (uint8) value[i];
}

INLINE Floats
madd(Floats a, Floats b, Floats c)
{
	return a * b + c;
}

INLINE Floats
larger(Floats a, Floats b)
{
	Ints take_a = a > b;

	return (Floats) (((Ints) a & take_a) | ((Ints) b & ~take_a));
}

INLINE uint32
at_most(Floats a, Floats b)
{
	Ints bits = (a <= b) & (1 << lane_numbers());

	return bits[0] | bits[1] | bits[2] | bits[3];
}

INLINE Floats
negate_some(Floats value, uint32 bits)
{
	Ints chosen = ((int32) bits & (1 << lane_numbers())) != 0;

	return (Floats) ((Ints) value ^ (chosen & PG_INT32_MIN));
}

INLINE void
sum_entries(const uint8 *signs, const FannSignTable *table,
			Ints sums[FANN_BLOCK_ROWS / LANES])
{
	for (int row = 0; row < FANN_BLOCK_ROWS; row++)
	{
		int32 sum = 0;

		for (int at = 0; at < table->bits / 8 * FANN_BLOCK_ROWS;
			 at += FANN_BLOCK_ROWS)
		{
			const uint8 *entries = table->entries + at;
			uint8		 byte = signs[at + row];

			sum +=
				entries[byte & 15] + entries[FANN_HIGH_ENTRIES + (byte >> 4)];
		}
		sums[row / LANES][row % LANES] = sum;
	}
}

#include "kernel/kernels_impl.h"
