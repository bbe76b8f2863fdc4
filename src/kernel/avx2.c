/*
 * avx2.c
 *	  The kernels for AVX2 with FMA.
 */
#include "c.h"

#include "kernel/kernels.h"

#ifdef FANN_X86_KERNELS

#include <immintrin.h>

#define KERNELS		 fann_avx2_kernels
#define KERNELS_NAME "avx2"
#define LANES		 8
#define TARGET		 __attribute__((target("avx2,fma")))

#include "kernel/lanes_impl.h"

INLINE Floats
load(const float *from, int n)
{
	if (n == LANES)
		return _mm256_loadu_ps(from);
	return _mm256_maskload_ps(from, (__m256i) (lane_numbers() < n));
}

INLINE void
store(float *to, Floats value, int n)
{
	if (n == LANES)
		_mm256_storeu_ps(to, value);
	else
		_mm256_maskstore_ps(to, (__m256i) (lane_numbers() < n), value);
}

INLINE Floats
load_bytes(const uint8 *from, int n)
{
	uint64 bytes = 0;

	if (n == LANES)
		return to_floats(
			(Ints) _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *) from)));
	while (n-- > 0)
		bytes = bytes << 8 | from[n];
	return to_floats(
		(Ints) _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64) bytes)));
}

INLINE void
store_bytes(uint8 *to, Ints value, int n)
{
	__m128i words =
		_mm_packs_epi32(_mm256_castsi256_si128((__m256i) value),
						_mm256_extracti128_si256((__m256i) value, 1));
	int64 bytes = _mm_cvtsi128_si64(_mm_packus_epi16(words, words));

	if (n == LANES)
		memcpy(to, &bytes, LANES);
	else
		for (int i = 0; i < n; i++)
			to[i] = (uint8) (bytes >> (i * 8));
}

INLINE Floats
madd(Floats a, Floats b, Floats c)
{
	return _mm256_fmadd_ps(a, b, c);
}

INLINE Floats
larger(Floats a, Floats b)
{
	return _mm256_max_ps(a, b);
}

INLINE uint32
at_most(Floats a, Floats b)
{
	return _mm256_movemask_ps((Floats) (a <= b));
}

INLINE Floats
negate_some(Floats value, uint32 bits)
{
	Ints at_top = (Ints) _mm256_sllv_epi32(_mm256_set1_epi32((int32) bits),
										   (__m256i) (31 - lane_numbers()));

	return (Floats) ((Ints) value ^ (at_top & PG_INT32_MIN));
}

INLINE __m256i
look_up(const uint8 *entries, __m256i nibbles)
{
	return _mm256_shuffle_epi8(_mm256_loadu_si256((const void *) entries),
							   nibbles & _mm256_set1_epi8(15));
}

INLINE __m128i
add_halves(__m256i words)
{
	return _mm_add_epi16(_mm256_castsi256_si128(words),
						 _mm256_extracti128_si256(words, 1));
}

/*
 * A 16-bit lane holds an even and an odd row.  Widening is slow, so add up the
 * lanes as they are and the odd rows alone, and subtract at the end.
 */
INLINE void
sum_entries(const uint8 *signs, const FannSignTable *table,
			Ints sums[FANN_BLOCK_ROWS / LANES])
{
	__m256i both = _mm256_setzero_si256();
	__m256i odd = _mm256_setzero_si256();
	__m128i even_rows;
	__m128i odd_rows;

	for (int at = 0; at < table->bits / 8 * FANN_BLOCK_ROWS;
		 at += sizeof(__m256i))
	{
		const uint8 *entries = table->entries + at;
		__m256i		 bytes = _mm256_loadu_si256((const void *) (signs + at));
		__m256i		 low = look_up(entries, bytes);
		__m256i		 high =
			look_up(entries + FANN_HIGH_ENTRIES, _mm256_srli_epi16(bytes, 4));
		__m256i found = _mm256_add_epi8(low, high);

		both = _mm256_add_epi16(both, found);
		odd = _mm256_add_epi16(odd, _mm256_srli_epi16(found, 8));
	}
	odd_rows = add_halves(odd);
	even_rows = _mm_sub_epi16(add_halves(both), _mm_slli_epi16(odd_rows, 8));
	sums[0] =
		(Ints) _mm256_cvtepu16_epi32(_mm_unpacklo_epi16(even_rows, odd_rows));
	sums[1] =
		(Ints) _mm256_cvtepu16_epi32(_mm_unpackhi_epi16(even_rows, odd_rows));
}

INLINE Ints
add_products(Ints sums, const int16 *words, const uint8 *bytes, int n)
{
	__m128i narrow = _mm_setzero_si128();

	memcpy(&narrow, bytes, n);
	return sums +
		   (Ints) _mm256_madd_epi16(_mm256_loadu_si256((const void *) words),
									_mm256_cvtepu8_epi16(narrow));
}

#include "kernel/kernels_impl.h"

#endif
