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
#include "kernel/quad_impl.h"

/* Shifting lanes by different amounts is slow, so scale after converting. */
INLINE Floats
load_bytes(const uint8 *from, int n)
{
	const Floats scales = {1, 0x1p-8f, 0x1p-16f, 0x1p-24f};
	const Ints	 masks = {0xFF, 0xFF00, 0xFF0000, ~0xFFFFFF};
	uint32		 word = load_word(from, n);

	/* Converting is signed, so the top byte goes through it less 128. */
	return to_floats((int32) (word ^ 0x80000000) & masks) * scales +
		   (Floats) {0, 0, 0, 128};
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
	for (int row = 0; row < FANN_BLOCK_ROWS; row += LANES)
	{
		int32 totals[LANES] = {0};

		for (int at = 0; at < table->bits / 8 * FANN_BLOCK_ROWS;
			 at += FANN_BLOCK_ROWS)
		{
			const uint8 *low = table->entries + at;
			const uint8 *high = low + FANN_HIGH_ENTRIES;
			const uint8 *bytes = signs + at + row;

			for (int i = 0; i < LANES; i++)
				totals[i] += low[bytes[i] & 15] + high[bytes[i] >> 4];
		}
		memcpy(&sums[row / LANES], totals, sizeof(totals));
	}
}

INLINE Ints
add_products(Ints sums, const int16 *words, const uint8 *bytes, int n)
{
	int32 sum = 0;

	for (int i = 0; i < n; i++)
		sum += words[i] * bytes[i];
	return sums + (Ints) {sum};
}

#include "kernel/kernels_impl.h"
