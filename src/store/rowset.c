/*
 * rowset.c
 *	  Combine sets of rows.
 *
 * Postings are Roaring bitmaps on disk, but CRoaring allocates with malloc()
 * and does not survive its failure.  Queries therefore work on plain arrays
 * and bitsets in memory contexts, which engines can also test in one load.
 */
#include "postgres.h"

#include "common/int.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "store/rowset.h"

/* A union is sorted, not made of bits, if at most this share of the rows. */
#define SORTED_UNION_SHARE 4096

static bool
is_full(const FannRowSet *set)
{
	return set->count == set->universe;
}

#define ST_SORT			 sort_rows
#define ST_ELEMENT_TYPE	 uint32
#define ST_COMPARE(a, b) pg_cmp_u32(*(a), *(b))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static int
compare_rows(const void *a, const void *b)
{
	return pg_cmp_u32(*(const uint32 *) a, *(const uint32 *) b);
}

/* Sort, drop repeats, and return how many remain. */
uint32
fann_sort_rows(uint32 *rows, uint32 count)
{
	sort_rows(rows, count);
	return qunique(rows, count, sizeof(uint32), compare_rows);
}

/* Bits past the universe must be clear. */
FannRowSet
fann_rowset_from_bits(uint32 universe, const uint64 *bits)
{
	int nbytes = (int) (fann_bit_words(universe) * sizeof(uint64));

	return (FannRowSet) {.universe = universe,
						 .count = pg_popcount((const char *) bits, nbytes),
						 .bits = bits};
}

static void
add_to_bits(FannRowSet set, uint64 *restrict bits)
{
	size_t nwords = fann_bit_words(set.universe);

	if (set.bits)
	{
		for (size_t i = 0; i < nwords; i++)
			bits[i] |= set.bits[i];
	}
	else if (is_full(&set))
	{
		memset(bits, 0xFF, nwords * sizeof(uint64));
		bits[nwords - 1] >>= -set.universe % 64;
	}
	else
	{
		for (uint32 i = 0; i < set.count; i++)
			fann_set_bit(bits, set.rows[i]);
	}
}

/* The set's bits, which are made if it has none. */
const uint64 *
fann_rowset_bits(FannRowSet *set)
{
	if (set->bits == NULL)
	{
		uint64 *bits = fann_new_bits(set->universe);

		add_to_bits(*set, bits);
		set->bits = bits;
	}
	return set->bits;
}

static uint32
first_not_below(const FannRowSet *set, uint32 row)
{
	uint32 low = 0;
	uint32 high = set->count;

	while (low < high)
	{
		uint32 middle = (low + high) / 2;

		if (set->rows[middle] < row)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* List members from *from up to end, and advance *from.  Returns how many. */
uint32
fann_rowset_read(const FannRowSet *set, uint32 *from, uint32 end, uint32 *rows,
				 uint32 max_rows)
{
	uint32 count = 0;

	Assert(end <= set->universe);
	if (set->count == 0)
		return 0;
	if (set->rows)
	{
		for (uint32 i = first_not_below(set, *from);
			 i < set->count && set->rows[i] < end && count < max_rows; i++)
			rows[count++] = set->rows[i];
	}
	else if (is_full(set))
	{
		for (uint32 row = *from; row < end && count < max_rows; row++)
			rows[count++] = row;
	}
	else
	{
		for (uint32 row = *from; row < end && count < max_rows;)
		{
			uint64 word = set->bits[row / 64] >> (row % 64);

			if (word == 0)
				row = (row | 63) + 1;
			else if ((row += pg_rightmost_one_pos64(word)) < end)
				rows[count++] = row++;
		}
	}
	*from = count < max_rows ? end : rows[count - 1] + 1;
	return count;
}

/* The members of a set with rows whose bit is as wanted. */
static FannRowSet
select_rows(const FannRowSet *set, const uint64 *bits, bool wanted)
{
	uint32 *rows = palloc_array(uint32, set->count);
	uint32	count = 0;

	for (uint32 i = 0; i < set->count; i++)
	{
		rows[count] = set->rows[i];
		count += fann_test_bit(bits, set->rows[i]) == wanted;
	}
	return (FannRowSet) {
		.universe = set->universe, .count = count, .rows = rows};
}

/* Likewise for any set. */
static FannRowSet
select_members(FannRowSet set, const uint64 *other, bool wanted)
{
	size_t		  nwords = fann_bit_words(set.universe);
	uint64		  flip = wanted ? 0 : PG_UINT64_MAX;
	const uint64 *own;
	uint64 *restrict bits;

	if (set.count == 0)
		return set;
	if (set.rows)
		return select_rows(&set, other, wanted);

	own = fann_rowset_bits(&set);
	bits = palloc_array(uint64, nwords);
	for (size_t i = 0; i < nwords; i++)
		bits[i] = own[i] & (other[i] ^ flip);
	return fann_rowset_from_bits(set.universe, bits);
}

static FannRowSet
intersect_rows(const FannRowSet *a, const FannRowSet *b)
{
	uint32 *rows = palloc_array(uint32, Min(a->count, b->count));
	uint32	count = 0;

	for (uint32 i = 0, j = 0; i < a->count && j < b->count;)
	{
		uint32 left = a->rows[i];
		uint32 right = b->rows[j];

		rows[count] = left;
		count += left == right;
		i += left <= right;
		j += right <= left;
	}
	return (FannRowSet) {.universe = a->universe, .count = count, .rows = rows};
}

FannRowSet
fann_rowset_intersect(FannRowSet a, FannRowSet b)
{
	if (a.count == 0 || is_full(&b))
		return a;
	if (b.count == 0 || is_full(&a))
		return b;
	if (a.rows && b.rows)
		return intersect_rows(&a, &b);
	return b.rows ? select_members(b, a.bits, true) :
					select_members(a, b.bits, true);
}

FannRowSet
fann_rowset_subtract(FannRowSet set, const uint64 *bits)
{
	return select_members(set, bits, false);
}

FannRowSet
fann_rowset_unite(uint32 universe, const FannRowSet *sets, int nsets)
{
	FannRowSet largest = fann_no_rows(universe);
	uint64	   total = 0;
	uint32	  *rows;
	uint32	   count = 0;

	for (int i = 0; i < nsets; i++)
	{
		total += sets[i].count;
		if (sets[i].count > largest.count)
			largest = sets[i];
	}
	if (total == largest.count || is_full(&largest))
		return largest;

	if (total > universe / SORTED_UNION_SHARE)
	{
		uint64 *bits = fann_new_bits(universe);

		for (int i = 0; i < nsets; i++)
		{
			CHECK_FOR_INTERRUPTS();
			add_to_bits(sets[i], bits);
		}
		return fann_rowset_from_bits(universe, bits);
	}

	rows = palloc_array(uint32, total);
	for (int i = 0; i < nsets; i++)
	{
		uint32 from = 0;

		count += fann_rowset_read(&sets[i], &from, universe, rows + count,
								  sets[i].count);
	}
	count = fann_sort_rows(rows, count);
	return (FannRowSet) {.universe = universe, .count = count, .rows = rows};
}

/* Only for a set that shares no memory. */
void
fann_rowset_free(FannRowSet *set)
{
	if (set->rows)
		pfree(unconstify(uint32 *, set->rows));
	if (set->bits)
		pfree(unconstify(uint64 *, set->bits));
}
