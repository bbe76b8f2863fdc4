/*
 * subset.c
 *	  Find the rows that have as many of some labels as they have labels.
 *
 * We count in binary, with a bitset per digit, and so for 64 rows at a time.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/posting.h"
#include "store/subset.h"
#include "store/term.h"

typedef struct Counts
{
	uint32	nrows;
	int		ndigits; /* that any row has needed */
	uint64 *digits[sizeof(int) * BITS_PER_BYTE];
} Counts;

/* Add one for some rows of a word. */
static inline void
increment(Counts *counts, size_t word, uint64 carry)
{
	for (int i = 0; carry != 0; i++)
	{
		if (unlikely(i == counts->ndigits))
			counts->digits[counts->ndigits++] = fann_new_bits(counts->nrows);
		counts->digits[i][word] ^= carry;
		carry &= ~counts->digits[i][word];
	}
}

/* Those of some rows of a word that have a count. */
static inline uint64
having(const Counts *counts, size_t word, uint64 rows, int count)
{
	for (int i = 0; i < counts->ndigits; i++)
		rows &= counts->digits[i][word] ^ ((uint64) (count >> i & 1) - 1);
	return rows;
}

static void
count_rows(Counts *counts, FannRowSet set)
{
	if (set.rows || set.count == 0)
	{
		for (uint32 i = 0; i < set.count; i++)
			increment(counts, set.rows[i] / 64,
					  UINT64CONST(1) << (set.rows[i] % 64));
	}
	else
	{
		const uint64 *bits = fann_rowset_bits(&set);

		for (size_t i = 0; i < fann_bit_words(set.universe); i++)
			increment(counts, i, bits[i]);
	}
}

static void
add_rows_having(const Counts *counts, FannRowSet set, int count, uint64 *result)
{
	if (set.rows || set.count == 0)
	{
		for (uint32 i = 0; i < set.count; i++)
			result[set.rows[i] / 64] |=
				having(counts, set.rows[i] / 64,
					   UINT64CONST(1) << (set.rows[i] % 64), count);
	}
	else
	{
		const uint64 *bits = fann_rowset_bits(&set);

		for (size_t i = 0; i < fann_bit_words(set.universe); i++)
			result[i] |= having(counts, i, bits[i], count);
	}
}

FannRowSet
fann_subset_rows(FannSegment *segment, int column, const FannTerm *labels,
				 int nlabels)
{
	Counts	counts = {segment->trailer.nrows};
	uint64 *result = fann_new_bits(counts.nrows);

	for (int i = 0; i < nlabels; i++)
	{
		CHECK_FOR_INTERRUPTS();
		count_rows(&counts, fann_posting(segment, labels[i]));
	}
	for (int size = 0; size <= nlabels && size >> counts.ndigits == 0; size++)
	{
		CHECK_FOR_INTERRUPTS();
		add_rows_having(&counts,
						fann_posting(segment, fann_size_term(column, size)),
						size, result);
	}
	for (int i = 0; i < counts.ndigits; i++)
		pfree(counts.digits[i]);
	return fann_rowset_from_bits(counts.nrows, result);
}
