/*
 * distance_impl.h
 *	  Kernels for distances and inner products.
 *
 * One loop serves them all, specialized by constant arguments.  It adds in the
 * same order however many targets it is given, so batching changes no result.
 */

/* Targets measured at once, sharing the loads of the vector. */
#define BATCH 4

/* Vectors that cross_l2() measures against a batch, as registers allow. */
#define TILE_ROWS (LANES == 16 ? 4 : 2)

typedef enum Measure
{
	MEASURE_L2,
	MEASURE_DOT,
} Measure;

/* What a vector is measured against: floats, or a code. */
typedef union Target
{
	const float	   *floats;
	const FannCode *code;
} Target;

INLINE Floats
accumulate(Measure measure, Floats a, Floats b, Floats sum)
{
	if (measure == MEASURE_L2)
		return madd(a - b, a - b, sum);
	return madd(a, b, sum);
}

INLINE void
measure_lanes(Measure measure, const float *vector, bool coded,
			  const Target *targets, int count, int at, int n, Floats *sums)
{
	Floats value = load(vector + at, n);

	UNROLL
	for (int t = 0; t < count; t++)
	{
		Floats other = coded ? first_lanes(decode_lanes(targets[t].code, at, n),
										   n, splat(0)) :
							   load(targets[t].floats + at, n);

		sums[t] = accumulate(measure, value, other, sums[t]);
	}
}

INLINE void
measure_targets(Measure measure, const float *vector, bool coded,
				const Target *targets, int count, int dims, float *results)
{
	/* Two sums per target hide the latency of an addition. */
	Floats even[BATCH] = {{0}};
	Floats odd[BATCH] = {{0}};
	int	   i = 0;

	for (; i + 2 * LANES <= dims; i += 2 * LANES)
	{
		measure_lanes(measure, vector, coded, targets, count, i, LANES, even);
		measure_lanes(measure, vector, coded, targets, count, i + LANES, LANES,
					  odd);
	}
	if (i + LANES <= dims)
	{
		measure_lanes(measure, vector, coded, targets, count, i, LANES, even);
		i += LANES;
	}
	if (i < dims)
		measure_lanes(measure, vector, coded, targets, count, i, dims - i, odd);

	UNROLL
	for (int t = 0; t < count; t++)
		results[t] = sum_lanes(even[t] + odd[t]);
}

INLINE float
measure_floats(Measure measure, const float *a, const float *b, int dims)
{
	Target target = {.floats = b};
	float  result;

	measure_targets(measure, a, false, &target, 1, dims, &result);
	return result;
}

INLINE float
measure_code(Measure measure, const float *vector, const FannCode *code,
			 int dims)
{
	Target target = {.code = code};
	float  result;

	measure_targets(measure, vector, true, &target, 1, dims, &result);
	return result;
}

KERNEL float
l2(const float *a, const float *b, int dims)
{
	return measure_floats(MEASURE_L2, a, b, dims);
}

KERNEL float
dot(const float *a, const float *b, int dims)
{
	return measure_floats(MEASURE_DOT, a, b, dims);
}

KERNEL float
code_l2(const float *vector, const FannCode *code, int dims)
{
	return measure_code(MEASURE_L2, vector, code, dims);
}

KERNEL float
code_dot(const float *vector, const FannCode *code, int dims)
{
	return measure_code(MEASURE_DOT, vector, code, dims);
}

KERNEL void
codes_l2(const float *vector, const FannCode *const *codes, int count, int dims,
		 float *results)
{
	int i = 0;

	for (; i + BATCH <= count; i += BATCH)
	{
		Target targets[BATCH];

		UNROLL
		for (int t = 0; t < BATCH; t++)
			targets[t].code = codes[i + t];
		measure_targets(MEASURE_L2, vector, true, targets, BATCH, dims,
						results + i);
	}
	for (; i < count; i++)
		results[i] = measure_code(MEASURE_L2, vector, codes[i], dims);
}

/* Measure TILE_ROWS vectors against BATCH, or as many of each as there are. */
INLINE void
measure_tile(const float *const *a, int na, const float *const *b, int nb,
			 int dims, float *results, size_t stride)
{
	const float *rows[TILE_ROWS];
	Target		 targets[BATCH];
	Floats		 sums[TILE_ROWS][BATCH] = {{{0}}};
	int			 i = 0;

	/* Fill a partial tile by repeating its last vector. */
	UNROLL
	for (int r = 0; r < TILE_ROWS; r++)
		rows[r] = a[Min(r, na - 1)];
	UNROLL
	for (int t = 0; t < BATCH; t++)
		targets[t].floats = b[Min(t, nb - 1)];

	for (; i + LANES <= dims; i += LANES)
	{
		UNROLL
		for (int r = 0; r < TILE_ROWS; r++)
			measure_lanes(MEASURE_L2, rows[r], false, targets, BATCH, i, LANES,
						  sums[r]);
	}
	UNROLL
	for (int r = 0; r < TILE_ROWS; r++)
	{
		if (i < dims)
			measure_lanes(MEASURE_L2, rows[r], false, targets, BATCH, i,
						  dims - i, sums[r]);
		UNROLL
		for (int t = 0; t < BATCH; t++)
			if (r < na && t < nb)
				results[r * stride + t] = sum_lanes(sums[r][t]);
	}
}

/* Reads b once and a many times, so a should be the smaller. */
KERNEL void
cross_l2(const float *const *a, int na, const float *const *b, int nb, int dims,
		 float *results)
{
	for (int j = 0; j < nb; j += BATCH)
		for (int i = 0; i < na; i += TILE_ROWS)
			measure_tile(a + i, na - i, b + j, nb - j, dims,
						 results + (size_t) i * nb + j, nb);
}

KERNEL void
add_scaled(const float *a, float weight, const float *b, int dims,
		   float *result)
{
	int i = 0;

	for (; i + LANES <= dims; i += LANES)
		store(result + i,
			  madd(splat(weight), load(b + i, LANES), load(a + i, LANES)),
			  LANES);
	for (; i < dims; i++)
		result[i] = a[i] + weight * b[i];
}
