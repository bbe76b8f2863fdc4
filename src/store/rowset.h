/*
 * rowset.h
 *	  Sets of a segment's rows, in the forms that are quickest to combine.
 */
#ifndef FANN_ROWSET_H
#define FANN_ROWSET_H

#include "port/pg_bitutils.h"

/*
 * Sets are immutable values, so results may share memory with arguments.
 * Unless a set is empty or full, it has rows, bits or both.
 */
typedef struct FannRowSet
{
	uint32		  universe; /* rows of the segment */
	uint32		  count;
	const uint32 *rows; /* ascending */
	const uint64 *bits;
} FannRowSet;

static inline size_t
fann_bit_words(uint32 nbits)
{
	return ((size_t) nbits + 63) / 64;
}

static inline bool
fann_test_bit(const uint64 *bits, uint32 position)
{
	return (bits[position / 64] >> (position % 64)) & 1;
}

static inline void
fann_set_bit(uint64 *bits, uint32 position)
{
	bits[position / 64] |= UINT64CONST(1) << (position % 64);
}

static inline void
fann_flip_bit(uint64 *bits, uint32 position)
{
	bits[position / 64] ^= UINT64CONST(1) << (position % 64);
}

static inline void
fann_clear_bit(uint64 *bits, uint32 position)
{
	bits[position / 64] &= ~(UINT64CONST(1) << (position % 64));
}

/* The bits of from's word that lie from there up to end. */
static inline uint64
fann_bit_range(uint32 from, uint32 end)
{
	return PG_UINT64_MAX >> (64 - Min(end - from, 64)) << (from % 64);
}

/* The first bit that is set from there on; if none is, end or more. */
static inline uint32
fann_next_bit(const uint64 *bits, uint32 from, uint32 end)
{
	for (; from < end; from = (from | 63) + 1)
	{
		uint64 word = bits[from / 64] >> (from % 64);

		if (word != 0)
			return from + pg_rightmost_one_pos64(word);
	}
	return from;
}

static inline uint64 *
fann_new_bits(uint32 nbits)
{
	return palloc0_array(uint64, fann_bit_words(nbits));
}

static inline FannRowSet
fann_no_rows(uint32 universe)
{
	return (FannRowSet) {.universe = universe};
}

static inline FannRowSet
fann_all_rows(uint32 universe)
{
	return (FannRowSet) {.universe = universe, .count = universe};
}

/* Is a set of this size better kept as bits? */
static inline bool
fann_rowset_is_dense(uint32 universe, uint64 count)
{
	return count > universe / 64;
}

extern uint32 fann_sort_rows(uint32 *rows, uint32 count);
extern bool fann_has_row(const uint32 *rows, uint32 count, uint32 row);

extern FannRowSet fann_rowset_from_bits(uint32 universe, const uint64 *bits);
extern void fann_rowset_free(FannRowSet *set);
extern const uint64 *fann_rowset_bits(FannRowSet *set);
extern uint32 fann_rowset_read(const FannRowSet *set, uint32 *from, uint32 end,
							   uint32 *rows, uint32 max_rows);

extern uint32 fann_rowset_count(const FannRowSet *set, uint32 from, uint32 end,
								uint32 enough);
extern void fann_rowset_add_to_bits(FannRowSet set, uint32 from, uint32 end,
									uint64 *restrict bits);
extern uint64 *fann_rowset_cells(const FannRowSet *set, const uint32 *starts,
								 uint32 ncells);

extern FannRowSet fann_rowset_intersect(FannRowSet a, FannRowSet b);
extern FannRowSet fann_rowset_subtract(FannRowSet set, const uint64 *bits);
extern FannRowSet fann_rowset_unite(uint32 universe, const FannRowSet *sets,
									int nsets);

#endif
