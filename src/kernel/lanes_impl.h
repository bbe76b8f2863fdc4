/*
 * lanes_impl.h
 *	  The SIMD types and operations in which the kernels are written.
 *
 * The including file defines LANES, the number of floats in a register, and
 * TARGET, the function attribute that enables its instruction set.
 */
#include <float.h>
#include <math.h>

#include "kernel/signs.h"

#define KERNEL static TARGET
#define INLINE static pg_attribute_always_inline TARGET

/* Arrays of registers stay out of memory only if their loops are unrolled. */
#define UNROLL _Pragma("GCC unroll 16")

typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32 Ints __attribute__((vector_size(LANES * sizeof(int32))));

/*
 * The primitives that each instruction set supplies.  Loads and stores touch n
 * elements, from 1 to LANES, and loads zero the remaining lanes.
 */
INLINE Floats load(const float *from, int n);
INLINE void store(float *to, Floats value, int n);
INLINE Floats load_bytes(const uint8 *from, int n);
INLINE void store_bytes(uint8 *to, Ints value, int n);

/* a * b + c, fused or not */
INLINE Floats madd(Floats a, Floats b, Floats c);
INLINE Floats larger(Floats a, Floats b);

/* Bit i is set if a[i] <= b[i]. */
INLINE uint32 at_most(Floats a, Floats b);

/* Negate lane i if bit i is set. */
INLINE Floats negate_some(Floats value, uint32 bits);

/* For each row of a block, add up the table entries that its code selects. */
INLINE void sum_entries(const uint8 *signs, const FannSignTable *table,
						Ints sums[FANN_BLOCK_ROWS / LANES]);

/*
 * Add the products of n words and n bytes to any lanes.  n is at most twice
 * LANES, and the words go on to that many, as zeroes.
 */
INLINE Ints add_products(Ints sums, const int16 *words, const uint8 *bytes,
						 int n);

INLINE Floats
splat(float value)
{
	/* Unlike adding zero, this preserves -0 and so costs nothing. */
	return value - (Floats) {0};
}

INLINE Ints
lane_numbers(void)
{
	static const int32 numbers[] = {0, 1, 2,  3,  4,  5,  6,  7,
									8, 9, 10, 11, 12, 13, 14, 15};
	Ints			   result;

	memcpy(&result, numbers, sizeof(result));
	return result;
}

INLINE Floats
to_floats(Ints value)
{
	return __builtin_convertvector(value, Floats);
}

/* Rounds toward zero. */
INLINE Ints
to_ints(Floats value)
{
	return __builtin_convertvector(value, Ints);
}

INLINE Floats
magnitudes(Floats value)
{
	return (Floats) ((Ints) value & PG_INT32_MAX);
}

/* The first n lanes of value, and the remaining lanes of rest. */
INLINE Floats
first_lanes(Floats value, int n, Floats rest)
{
	Ints wanted = lane_numbers() < n;

	if (n == LANES)
		return value;
	return (Floats) (((Ints) value & wanted) | ((Ints) rest & ~wanted));
}

/* Exchange each lane i with lane i ^ distance. */
INLINE Floats
swap_lanes(Floats value, int distance)
{
#ifdef __clang__
	Floats result = value;

	UNROLL
	for (int i = 0; i < LANES; i++)
		result[i] = value[i ^ distance];
	return result;
#else
	return __builtin_shuffle(value, lane_numbers() ^ distance);
#endif
}

INLINE float
sum_lanes(Floats value)
{
	UNROLL
	for (int distance = LANES / 2; distance > 0; distance /= 2)
		value += swap_lanes(value, distance);
	return value[0];
}

INLINE float
largest_lane(Floats value)
{
	UNROLL
	for (int distance = LANES / 2; distance > 0; distance /= 2)
		value = larger(value, swap_lanes(value, distance));
	return value[0];
}
