/*
 * neon.c
 *	  The kernels for 64-bit Arm, which always has NEON.
 */
#include "c.h"

#include "kernel/kernels.h"

#ifdef FANN_NEON_KERNELS

#include <arm_neon.h>

#define KERNELS		 fann_neon_kernels
#define KERNELS_NAME "neon"
#define LANES		 4
#define TARGET

#include "kernel/lanes_impl.h"
#include "kernel/quad_impl.h"

/* One table lookup widens all four, where moves would take two steps. */
INLINE Floats
load_bytes(const uint8 *from, int n)
{
	const Ints spread = lane_numbers() | ~0xFF;

	return vcvtq_f32_u32(vreinterpretq_u32_u8(
		vqtbl1q_u8(vreinterpretq_u8_u32(vdupq_n_u32(load_word(from, n))),
				   (uint8x16_t) spread)));
}

INLINE void
store_bytes(uint8 *to, Ints value, int n)
{
	uint8x16_t bytes =
		vqtbl1q_u8((uint8x16_t) value, (uint8x16_t) {0, 4, 8, 12});

	memcpy(to, &bytes, n);
}

INLINE Floats
madd(Floats a, Floats b, Floats c)
{
	return vfmaq_f32(c, a, b);
}

/* As on x86, b if either is NaN, or if both are zeroes. */
INLINE Floats
larger(Floats a, Floats b)
{
	return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE uint32
at_most(Floats a, Floats b)
{
	return vaddvq_s32((a <= b) & (1 << lane_numbers()));
}

INLINE Floats
negate_some(Floats value, uint32 bits)
{
	Ints at_top = (Ints) vshlq_u32(vdupq_n_u32(bits), 31 - lane_numbers());

	return (Floats) ((Ints) value ^ (at_top & PG_INT32_MIN));
}

/* A register holds one byte of each row's code, and a table fills another. */
INLINE void
sum_entries(const uint8 *signs, const FannSignTable *table,
			Ints sums[FANN_BLOCK_ROWS / LANES])
{
	uint16x8_t first_rows = {0};
	uint16x8_t last_rows = {0};

	for (int at = 0; at < table->bits / 8 * FANN_BLOCK_ROWS;
		 at += FANN_BLOCK_ROWS)
	{
		const uint8 *entries = table->entries + at;
		uint8x16_t	 bytes = vld1q_u8(signs + at);
		uint8x16_t	 found =
			vqtbl1q_u8(vld1q_u8(entries), bytes & 15) +
			vqtbl1q_u8(vld1q_u8(entries + FANN_HIGH_ENTRIES), bytes >> 4);

		first_rows = vaddw_u8(first_rows, vget_low_u8(found));
		last_rows = vaddw_high_u8(last_rows, found);
	}
	sums[0] = (Ints) vmovl_u16(vget_low_u16(first_rows));
	sums[1] = (Ints) vmovl_high_u16(first_rows);
	sums[2] = (Ints) vmovl_u16(vget_low_u16(last_rows));
	sums[3] = (Ints) vmovl_high_u16(last_rows);
}

INLINE Ints
add_products(Ints sums, const int16 *words, const uint8 *bytes, int n)
{
	int16x8_t weights = vld1q_s16(words);
	uint8x8_t narrow = {0};
	int16x8_t wide;

	memcpy(&narrow, bytes, n);
	wide = vreinterpretq_s16_u16(vmovl_u8(narrow));
	return vmlal_high_s16(
		vmlal_s16(sums, vget_low_s16(weights), vget_low_s16(wide)), weights,
		wide);
}

#include "kernel/kernels_impl.h"

#endif
