/*
 * signs_impl.h
 *	  Kernels that make and score 1-bit codes.
 */

/* Signs handled at a time: a whole number of both bytes and registers. */
#define WORD_BITS 32

/* A table has an entry for each pattern of four signs. */
#define PATTERNS 16

/*
 * Entries lie within 63 of this.  Opposite patterns then round in opposite
 * directions, so rounding adds no bias.
 */
#define ZERO_ENTRY 64

KERNEL float
take_signs(const float *rotated, int bits, uint8 *signs)
{
	Floats sums[WORD_BITS / LANES] = {{0}};

	for (int at = 0; at < bits; at += WORD_BITS)
	{
		uint32 word = 0;

		UNROLL
		for (int i = 0; i < WORD_BITS / LANES; i++)
		{
			Floats value = load(rotated + at + i * LANES, LANES);

			word |= at_most(splat(0), value) << (i * LANES);
			sums[i] += magnitudes(value);
		}
		for (int i = 0; i < WORD_BITS / 8; i++)
			*signs++ = (uint8) (word >> (i * 8));
	}
	for (int i = 1; i < WORD_BITS / LANES; i++)
		sums[0] += sums[i];
	return sum_lanes(sums[0]);
}

KERNEL float
signs_dot(const uint8 *signs, const float *rotated, int bits)
{
	Floats sums[WORD_BITS / LANES] = {{0}};

	for (int at = 0; at < bits; at += WORD_BITS)
	{
		uint32 word = 0;

		for (int i = 0; i < WORD_BITS / 8; i++)
			word |= (uint32) *signs++ << (i * 8);
		UNROLL
		for (int i = 0; i < WORD_BITS / LANES; i++)
			sums[i] -= negate_some(load(rotated + at + i * LANES, LANES),
								   word >> (i * LANES));
	}
	for (int i = 1; i < WORD_BITS / LANES; i++)
		sums[0] += sums[i];
	return sum_lanes(sums[0]);
}

/* The largest inner product of any four coordinates with any pattern. */
INLINE float
largest_product(const float *rotated, int bits)
{
	Floats largest = {0};

	for (int i = 0; i < bits; i += LANES)
	{
		Floats sums = magnitudes(load(rotated + i, LANES));

		sums += swap_lanes(sums, 1);
		sums += swap_lanes(sums, 2);
		largest = larger(largest, sums);
	}
	return largest_lane(largest);
}

KERNEL void
fill_sign_table(const float *rotated, int bits, FannSignTable *table)
{
	int	   nibbles = bits / 4;
	float  step = largest_product(rotated, bits) / (ZERO_ENTRY - 1);
	float  per_step = step >= FLT_MIN ? 1 / step : 0;
	Floats weights[PATTERNS / LANES][4];

	table->bits = bits;
	table->step = step;
	table->offset = -step * (float) (ZERO_ENTRY * nibbles);
	table->noise = step * sqrtf((float) nibbles / 12);

	/* A pattern's weight for a coordinate is its sign, in units of the step. */
	for (int part = 0; part < PATTERNS / LANES; part++)
	{
		Ints patterns = lane_numbers() + part * LANES;

		for (int i = 0; i < 4; i++)
			weights[part][i] =
				to_floats((patterns >> i & 1) * 2 - 1) * per_step;
	}

	for (int nibble = 0; nibble < nibbles; nibble++)
	{
		const float *four = rotated + nibble * 4;
		uint8		*entries = table->entries + nibble % 2 * FANN_HIGH_ENTRIES +
							   nibble / 2 * PATTERNS;

		UNROLL
		for (int part = 0; part < PATTERNS / LANES; part++)
		{
			Floats sums = splat(ZERO_ENTRY + 0.5f);

			UNROLL
			for (int i = 0; i < 4; i++)
				sums = madd(weights[part][i], splat(four[i]), sums);
			store_bytes(entries + part * LANES, to_ints(sums), LANES);
		}
	}
}

INLINE bool
has_one_cell(const FannSignBlock *block)
{
	uint64 words[FANN_BLOCK_ROWS / 4];
	uint64 first = block->cells[0] * UINT64CONST(0x0001000100010001);
	uint64 differences = 0;

	memcpy(words, block->cells, sizeof(words));
	for (size_t i = 0; i < lengthof(words); i++)
		differences |= words[i] ^ first;
	return differences == 0;
}

KERNEL uint32
score_signs(const FannSignBlock *block, const FannSignTable *table,
			const FannCellTerms *cells, uint32 cell_mask, float limit,
			FannSignScores *scores)
{
	bool   one_cell = has_one_cell(block);
	Ints   sums[FANN_BLOCK_ROWS / LANES];
	uint32 passed = 0;

	sum_entries(block->signs, table, sums);

	UNROLL
	for (int row = 0; row < FANN_BLOCK_ROWS; row += LANES)
	{
		const FannCellTerms *terms = &cells[block->cells[row] & cell_mask];
		Floats				 base = splat(terms->base);
		Floats				 spread = splat(terms->spread);
		Floats				 scale = load(block->scale + row, LANES);
		Floats product = madd(to_floats(sums[row / LANES]), splat(table->step),
							  splat(table->offset));
		Floats estimate;
		Floats lower;

		if (!one_cell)
		{
			UNROLL
			for (int i = 1; i < LANES; i++)
			{
				terms = &cells[block->cells[row + i] & cell_mask];
				base[i] = terms->base;
				spread[i] = terms->spread;
			}
		}
		estimate = madd(scale, product, base + load(block->bias + row, LANES));
		lower = madd(-magnitudes(scale), spread, estimate);

		store(scores->estimate + row, estimate, LANES);
		store(scores->lower + row, lower, LANES);
		passed |= at_most(lower, splat(limit)) << row;
	}
	return passed;
}

KERNEL uint32
rows_within(const FannSignScores *scores, float limit)
{
	uint32 passed = 0;

	UNROLL
	for (int row = 0; row < FANN_BLOCK_ROWS; row += LANES)
		passed |= at_most(load(scores->lower + row, LANES), splat(limit))
				  << row;
	return passed;
}
