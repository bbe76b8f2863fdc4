/*
 * pq.c
 *	  4-bit product quantization.
 *
 * The scan is the only hot loop, and signs_impl.h has that.  Here the codewords
 * of a slice lie side by side, which is all that a compiler needs for SIMD.
 */
#include "c.h"

#include <float.h>
#include <math.h>

#include "kernel/pq.h"

/* The widest scan takes this many slices at a time. */
#define SLICES_PER_STEP 8

/* Entries lie within 63 of this. */
#define ZERO_ENTRY 64

/* Unrolled first, a loop over the codewords would not be vectorized. */
#define KEEP_LOOP _Pragma("GCC unroll 1")

FannCodebook
fann_pq_shape(int length, int slice_dims)
{
	FannCodebook book = {0};

	book.slice_dims =
		Max(slice_dims, (length + FANN_MAX_SLICES - 1) / FANN_MAX_SLICES);
	book.nslices = (int) TYPEALIGN(
		SLICES_PER_STEP, (length + book.slice_dims - 1) / book.slice_dims);
	return book;
}

static inline int
nearest_word(const FannCodebook *book, const float *vector, int first)
{
	float squares[FANN_CODEWORDS] = {0};
	float least = INFINITY;
	int	  nearest = 0;

	for (int i = first; i < first + book->slice_dims; i++)
	{
		KEEP_LOOP
		for (int word = 0; word < FANN_CODEWORDS; word++)
		{
			float difference = vector[i] - book->words[i][word];

			squares[word] += difference * difference;
		}
	}
	for (int word = 0; word < FANN_CODEWORDS; word++)
	{
		nearest = squares[word] < least ? word : nearest;
		least = Min(squares[word], least);
	}
	return nearest;
}

void
fann_pq_encode(const FannCodebook *book, const float *vector, uint8 *code,
			   float *decoded)
{
	memset(code, 0, book->nslices / 2);
	for (int slice = 0; slice < book->nslices; slice++)
	{
		int first = slice * book->slice_dims;
		int word = nearest_word(book, vector, first);

		code[slice / 2] |= word << (slice % 2 * 4);
		for (int i = first; i < first + book->slice_dims; i++)
			decoded[i] = book->words[i][word];
	}
}

/* Returns the largest magnitude among the products. */
static float
multiply_words(const FannCodebook *book, const float *vector,
			   float (*restrict products)[FANN_CODEWORDS])
{
	float largest[FANN_CODEWORDS] = {0};

	for (int slice = 0; slice < book->nslices; slice++)
	{
		float *sums = products[slice];
		int	   first = slice * book->slice_dims;

		memset(sums, 0, sizeof(products[slice]));
		for (int i = first; i < first + book->slice_dims; i++)
		{
			KEEP_LOOP
			for (int word = 0; word < FANN_CODEWORDS; word++)
				sums[word] += vector[i] * book->words[i][word];
		}
		KEEP_LOOP
		for (int word = 0; word < FANN_CODEWORDS; word++)
			largest[word] = Max(fabsf(sums[word]), largest[word]);
	}
	for (int word = 1; word < FANN_CODEWORDS; word++)
		largest[0] = Max(largest[word], largest[0]);
	return largest[0];
}

void
fann_pq_fill_table(const FannCodebook *book, const float *vector,
				   FannSignTable *table)
{
	float products[FANN_MAX_SLICES][FANN_CODEWORDS];
	int	  nslices = book->nslices;
	float step = multiply_words(book, vector, products) / (ZERO_ENTRY - 1);
	float per_step = step >= FLT_MIN ? 1 / step : 0;

	table->bits = fann_pq_bits(book);
	table->step = step;
	table->offset = -step * (float) (ZERO_ENTRY * nslices);
	table->noise = step * sqrtf((float) nslices / 12);
	for (int slice = 0; slice < nslices; slice++)
	{
		uint8 *entries = &table->entries[slice % 2 * FANN_HIGH_ENTRIES +
										 slice / 2 * FANN_CODEWORDS];

		KEEP_LOOP
		for (int word = 0; word < FANN_CODEWORDS; word++)
			entries[word] = (uint8) (int) (products[slice][word] * per_step +
										   (ZERO_ENTRY + 0.5f));
	}
}
