/*
 * avx512.c
 *	  The kernels for AVX-512 F, BW, DQ and VL.
 */
#include "c.h"

#include "kernel/kernels.h"

#ifdef FANN_X86_KERNELS

#include <immintrin.h>

#define KERNELS		 fann_avx512_kernels
#define KERNELS_NAME "avx512"
#define LANES		 16
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))

#include "kernel/lanes_impl.h"

INLINE __mmask16
lane_mask(int n)
{
	return (__mmask16) ((1U << n) - 1);
}

INLINE Floats
load(const float *from, int n)
{
	if (n == LANES)
		return _mm512_loadu_ps(from);
	return _mm512_maskz_loadu_ps(lane_mask(n), from);
}

INLINE void
store(float *to, Floats value, int n)
{
	if (n == LANES)
		_mm512_storeu_ps(to, value);
	else
		_mm512_mask_storeu_ps(to, lane_mask(n), value);
}

INLINE Floats
load_bytes(const uint8 *from, int n)
{
	if (n == LANES)
		return to_floats(
			(Ints) _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *) from)));
	return to_floats(
		(Ints) _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(lane_mask(n), from)));
}

INLINE void
store_bytes(uint8 *to, Ints value, int n)
{
	__m128i bytes = _mm512_cvtepi32_epi8((__m512i) value);

	if (n == LANES)
		_mm_storeu_si128((void *) to, bytes);
	else
		_mm_mask_storeu_epi8(to, lane_mask(n), bytes);
}

INLINE Floats
madd(Floats a, Floats b, Floats c)
{
	return _mm512_fmadd_ps(a, b, c);
}

INLINE Floats
larger(Floats a, Floats b)
{
	return _mm512_max_ps(a, b);
}

INLINE uint32
at_most(Floats a, Floats b)
{
	return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}

INLINE Floats
negate_some(Floats value, uint32 bits)
{
	return _mm512_mask_xor_ps(value, (__mmask16) bits, value, splat(-0.0f));
}

INLINE __m512i
look_up(const uint8 *entries, __m512i nibbles)
{
	return _mm512_shuffle_epi8(_mm512_loadu_si512(entries),
							   nibbles & _mm512_set1_epi8(15));
}

INLINE __m128i
add_quarters(__m512i words)
{
	__m256i half = _mm256_add_epi16(_mm512_castsi512_si256(words),
									_mm512_extracti64x4_epi64(words, 1));

	return _mm_add_epi16(_mm256_castsi256_si128(half),
						 _mm256_extracti128_si256(half, 1));
}

/* As in avx2.c, with four bytes of each code at a time. */
INLINE void
sum_entries(const uint8 *signs, const FannSignTable *table,
			Ints sums[FANN_BLOCK_ROWS / LANES])
{
	__m512i both = _mm512_setzero_si512();
	__m512i odd = _mm512_setzero_si512();
	__m128i even_rows;
	__m128i odd_rows;

	for (int at = 0; at < table->bits / 8 * FANN_BLOCK_ROWS;
		 at += sizeof(__m512i))
	{
		const uint8 *entries = table->entries + at;
		__m512i		 bytes = _mm512_loadu_si512(signs + at);
		__m512i		 low = look_up(entries, bytes);
		__m512i		 high =
			look_up(entries + FANN_HIGH_ENTRIES, _mm512_srli_epi16(bytes, 4));
		__m512i found = _mm512_add_epi8(low, high);

		both = _mm512_add_epi16(both, found);
		odd = _mm512_add_epi16(odd, _mm512_srli_epi16(found, 8));
	}
	odd_rows = add_quarters(odd);
	even_rows = _mm_sub_epi16(add_quarters(both), _mm_slli_epi16(odd_rows, 8));
	sums[0] = (Ints) _mm512_cvtepu16_epi32(
		_mm256_set_m128i(_mm_unpackhi_epi16(even_rows, odd_rows),
						 _mm_unpacklo_epi16(even_rows, odd_rows)));
}

INLINE Ints
add_products(Ints sums, const int16 *words, const uint8 *bytes, int n)
{
	__m256i narrow = n == 2 * LANES ?
						 _mm256_loadu_si256((const void *) bytes) :
						 _mm256_maskz_loadu_epi8((1U << n) - 1, bytes);

	return sums + (Ints) _mm512_madd_epi16(_mm512_loadu_si512(words),
										   _mm512_cvtepu8_epi16(narrow));
}

#include "kernel/kernels_impl.h"

#endif
