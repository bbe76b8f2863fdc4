/*
 * rowset.c
 *	  Combine sets of rows.
 *
 * Most postings are Roaring bitmaps on disk, but CRoaring allocates with
 * malloc() and does not survive its failure.  Queries therefore work on plain
 * arrays and bitsets in memory contexts, which engines can also test in one
 * load.
 */
#include "postgres.h"

#include "common/int.h"
#include "lib/qunique.h"
#include "miscadmin.h"

#include "store/rowset.h"

/* A union is sorted, not made of bits, if at most this share of the rows. */
#define SORTED_UNION_SHARE 4096

/* Looking a row up costs about as much as testing this many. */
#define GALLOP_RATIO 16

/* So many bits stay in the nearest cache. */
#define WINDOW_ROWS (1 << 17)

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

static uint32
first_not_below(const uint32 *rows, uint32 count, uint32 row)
{
	const uint32 *low = rows;

	if (count == 0)
		return 0;
	for (; count > 1; count -= count / 2)
		low += low[count / 2 - 1] < row ? count / 2 : 0;
	return (uint32) (low - rows) + (*low < row);
}

/* The rows must be ascending. */
bool
fann_has_row(const uint32 *rows, uint32 count, uint32 row)
{
	uint32 position = first_not_below(rows, count, row);

	return position < count && rows[position] == row;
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

/*
 * Set the bits of the members from a row up to end, and maybe their words'
 * others.
 */
void
fann_rowset_add_to_bits(FannRowSet set, uint32 from, uint32 end,
						uint64 *restrict bits)
{
	if (set.bits)
	{
		for (size_t i = from / 64; i < fann_bit_words(end); i++)
			bits[i] |= set.bits[i];
	}
	else if (is_full(&set))
	{
		for (uint32 row = from; row < end; row = (row | 63) + 1)
			bits[row / 64] |= fann_bit_range(row, end);
	}
	else
	{
		for (uint32 i = from == 0 ? 0 :
									first_not_below(set.rows, set.count, from);
			 i < set.count && set.rows[i] < end; i++)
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

		fann_rowset_add_to_bits(*set, 0, set->universe, bits);
		set->bits = bits;
	}
	return set->bits;
}

/* List members from *from up to end, and advance *from.  Returns how many. */
uint32
fann_rowset_read(const FannRowSet *set, uint32 *from, uint32 end, uint32 *rows,
				 uint32 max_rows)
{
	uint32 count = 0;

	Assert(end <= set->universe);
	if (set->rows)
	{
		for (uint32 i = first_not_below(set->rows, set->count, *from);
			 i < set->count && set->rows[i] < end && count < max_rows; i++)
			rows[count++] = set->rows[i];
	}
	else if (is_full(set))
	{
		for (uint32 row = *from; row < end && count < max_rows; row++)
			rows[count++] = row;
	}
	else if (set->bits)
	{
		for (uint32 row = *from;
			 count < max_rows &&
			 (row = fann_next_bit(set->bits, row, end)) < end;
			 row++)
			rows[count++] = row;
	}
	*from = count == 0 || count < max_rows ? end : rows[count - 1] + 1;
	return count;
}

/* Count members from a row up to end, but maybe no further than enough. */
uint32
fann_rowset_count(const FannRowSet *set, uint32 from, uint32 end, uint32 enough)
{
	uint32 count = 0;

	if (set->bits)
	{
		for (uint32 row = from; row < end && count < enough;
			 row = (row | 63) + 1)
			count +=
				pg_popcount64(set->bits[row / 64] & fann_bit_range(row, end));
	}
	else if (is_full(set))
		count = end - from;
	else if (set->count > 0)
	{
		uint32 first = first_not_below(set->rows, set->count, from);

		count = first_not_below(
			set->rows + first, Min(set->count - first, Min(end - from, enough)),
			end);
	}
	return count;
}

/* A bit per cell, which is set if the cell has a member. */
uint64 *
fann_rowset_cells(const FannRowSet *set, const uint32 *starts, uint32 ncells)
{
	uint64 *cells = fann_new_bits(ncells);
	uint32	cell = 0;

	if (set->count == 0)
		return cells;
	if (set->rows)
	{
		for (uint32 i = 0; i < set->count && set->rows[i] < starts[ncells]; i++)
		{
			/* Four at a time, since a branch per cell would be mispredicted. */
			while (cell + 4 <= ncells && starts[cell + 4] <= set->rows[i])
				cell += 4;
			for (int step = 0; step < 3; step++)
				cell += starts[cell + 1] <= set->rows[i];
			fann_set_bit(cells, cell);
		}
		return cells;
	}
	for (; cell < ncells; cell++)
	{
		uint32 first = is_full(set) ? starts[cell] :
									  fann_next_bit(set->bits, starts[cell],
													starts[cell + 1]);

		cells[cell / 64] |= (uint64) (first < starts[cell + 1]) << (cell % 64);
	}
	return cells;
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

/* Look up each of few rows, in steps that double. */
static FannRowSet
gallop(const FannRowSet *few, const FannRowSet *many)
{
	uint32 *rows = palloc_array(uint32, few->count);
	uint32	count = 0;
	uint32	low = 0;

	for (uint32 i = 0; i < few->count && low < many->count; i++)
	{
		uint32 row = rows[count] = few->rows[i];
		uint32 step = 16;

		for (; step < many->count - low && many->rows[low + step] < row;
			 step *= 2)
			low += step;
		low += first_not_below(many->rows + low, Min(step, many->count - low),
							   row);
		count += low < many->count && many->rows[low] == row;
	}
	return (FannRowSet) {
		.universe = few->universe, .count = count, .rows = rows};
}

/*
 * Mark one set's rows in a window of bits, and test the other's there.  Unlike
 * the steps of a merge, these do not wait for each other.
 */
static FannRowSet
intersect_rows(const FannRowSet *few, const FannRowSet *many)
{
	uint32 *rows;
	uint32	count = 0;
	uint64	window[WINDOW_ROWS / 64];

	if (few->count < many->count / GALLOP_RATIO + few->universe / WINDOW_ROWS)
		return gallop(few, many);
	rows = palloc_array(uint32, few->count + 1);
	for (uint32 i = 0, j = 0; i < few->count;)
	{
		uint32 start = few->rows[i];
		uint32 end = Min(start + WINDOW_ROWS, few->universe);

		memset(window, 0, fann_bit_words(end - start) * sizeof(uint64));
		for (; i < few->count && few->rows[i] < end; i++)
			fann_set_bit(window, few->rows[i] - start);
		j += first_not_below(many->rows + j, many->count - j, start);
		for (; j < many->count && many->rows[j] < end; j++)
		{
			rows[count] = many->rows[j];
			count += fann_test_bit(window, many->rows[j] - start);
		}
	}
	return (FannRowSet) {
		.universe = few->universe, .count = count, .rows = rows};
}

FannRowSet
fann_rowset_intersect(FannRowSet a, FannRowSet b)
{
	if (a.count == 0 || is_full(&b))
		return a;
	if (b.count == 0 || is_full(&a))
		return b;
	if (a.rows && b.rows)
		return a.count < b.count ? intersect_rows(&a, &b) :
								   intersect_rows(&b, &a);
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
			fann_rowset_add_to_bits(sets[i], 0, universe, bits);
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
