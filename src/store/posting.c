/*
 * posting.c
 *	  Find and decode postings.
 *
 * No error may be raised while a Roaring bitmap exists, since it is malloc'd:
 * memory is set aside first, and complaints come last.
 */
#include "postgres.h"

#include <roaring/roaring.h>

#include "utils/memutils.h"

#include "store/budget.h"
#include "store/fences.h"
#include "store/posting.h"

typedef struct CachedPosting
{
	FannDictionaryItem item;  /* its count is 0 if no row has the term */
	FannRowSet		   set;	  /* its universe is 0 until it is read */
	const uint64	  *cells; /* NULL likewise */
	char			   status;
} CachedPosting;

#define SH_PREFIX				postings
#define SH_ELEMENT_TYPE			CachedPosting
#define SH_KEY_TYPE				FannTerm
#define SH_KEY					item.term
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b)	((a) == (b))
#define SH_SCOPE				static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

void
fann_out_of_memory(void)
{
	ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
}

/* Fill rows or bits, whichever is given.  Returns false for nonsense. */
static bool
decode_posting(const char *bytes, const FannDictionaryItem *item, uint32 nrows,
			   uint32 *rows, uint64 *bits)
{
	roaring_bitmap_t *bitmap =
		roaring_bitmap_portable_deserialize_safe(bytes, item->size);
	const char *reason;
	bitset_t   *bitset;
	bool		converted;

	if (bitmap == NULL)
		return false;
	if (!roaring_bitmap_internal_validate(bitmap, &reason) ||
		roaring_bitmap_get_cardinality(bitmap) != item->count ||
		roaring_bitmap_maximum(bitmap) >= nrows)
	{
		roaring_bitmap_free(bitmap);
		return false;
	}
	if (rows)
	{
		roaring_bitmap_to_uint32_array(bitmap, rows);
		roaring_bitmap_free(bitmap);
		return true;
	}

	bitset = bitset_create();
	converted = bitset != NULL && roaring_bitmap_to_bitset(bitmap, bitset);
	if (converted)
		memcpy(bits, bitset->array,
			   Min(bitset->arraysize, fann_bit_words(nrows)) * sizeof(uint64));
	if (bitset)
		bitset_free(bitset);
	roaring_bitmap_free(bitmap);
	if (!converted)
		fann_out_of_memory();
	return true;
}

static bool
item_is_valid(const FannSegment *segment, const FannDictionaryItem *item)
{
	uint32 nrows = segment->trailer.nrows;

	if (item->count <= 1)
		return item->count == 1 && item->posting < nrows;
	if (fann_posting_is_plain(nrows, item->count))
		return item->count <= nrows && item->posting % sizeof(uint64) == 0;
	return item->count <= nrows && item->size <= fann_max_roaring_size(nrows);
}

static const uint64 *
read_plain_cells(const FannSegment *segment, const FannDictionaryItem *item)
{
	uint64 *cells = fann_new_bits(segment->trailer.ncells);

	fann_file_read(segment->file,
				   item->posting + fann_bits_size(segment->trailer.nrows),
				   fann_bits_size(segment->trailer.ncells), cells);
	return cells;
}

/* This and the next return false for nonsense. */
static bool
read_plain(const FannSegment *segment, const FannDictionaryItem *item,
		   FannRowSet *set)
{
	uint32		  nrows = segment->trailer.nrows;
	uint32		  ncells = segment->trailer.ncells;
	uint64		 *bits = palloc(fann_bits_size(nrows));
	const uint64 *stored = read_plain_cells(segment, item);
	uint64		 *cells;
	bool		  valid;

	fann_file_read(segment->file, item->posting, fann_bits_size(nrows), bits);
	*set = fann_rowset_from_bits(nrows, bits);
	cells = fann_rowset_cells(set, segment->cell_starts, ncells);
	valid = set->count == item->count &&
			bits[(nrows - 1) / 64] >> ((nrows - 1) % 64) <= 1 &&
			memcmp(cells, stored, fann_bits_size(ncells)) == 0;
	pfree(cells);
	pfree(unconstify(uint64 *, stored));
	return valid;
}

static bool
read_roaring(const FannSegment *segment, const FannDictionaryItem *item,
			 FannRowSet *set)
{
	char   *bytes = palloc(item->size);
	uint32 *rows = NULL;
	uint64 *bits = NULL;
	bool	valid;

	if (fann_rowset_is_dense(set->universe, item->count))
		set->bits = bits = fann_new_bits(set->universe);
	else
		set->rows = rows = palloc_array(uint32, item->count);
	fann_file_read(segment->file, item->posting, item->size, bytes);
	valid = decode_posting(bytes, item, set->universe, rows, bits);
	pfree(bytes);
	return valid;
}

/* The rows of a dictionary item, dead ones included, in new memory. */
FannRowSet
fann_read_posting(const FannSegment *segment, const FannDictionaryItem *item)
{
	uint32	   nrows = segment->trailer.nrows;
	FannRowSet set = {.universe = nrows, .count = item->count};
	bool	   valid = item_is_valid(segment, item);

	if (valid && item->count == 1)
	{
		uint32 *rows = palloc_object(uint32);

		*rows = item->posting;
		set.rows = rows;
	}
	else if (valid && fann_posting_is_plain(nrows, item->count))
		valid = read_plain(segment, item, &set);
	else if (valid)
		valid = read_roaring(segment, item, &set);
	if (valid)
		return set;
	fann_file_damaged(segment->file, "an invalid posting");
	return fann_no_rows(nrows);
}

/* Valid until the next call. */
static CachedPosting *
find_posting(FannSegment *segment, FannTerm term)
{
	FannTermTable dictionary = {segment->trailer.dictionary,
								segment->trailer.nterms,
								sizeof(FannDictionaryItem), segment->fences};
	FannDictionaryItem item;
	CachedPosting	  *cached;
	bool			   found;

	if (segment->posting_context == NULL)
		segment->posting_context = AllocSetContextCreate(
			segment->context, "fannroute postings", ALLOCSET_START_SMALL_SIZES);
	if (segment->postings == NULL)
		segment->postings = postings_create(segment->posting_context, 16, NULL);
	if ((cached = postings_lookup(segment->postings, term)) != NULL)
		return cached;

	found = fann_find_item(segment->file, dictionary, term, &item);
	if (found && !(found = item_is_valid(segment, &item)))
		fann_file_damaged(segment->file, "an invalid posting");
	if (!found)
		item = (FannDictionaryItem) {.term = term};
	cached = postings_insert(segment->postings, term, &found);
	cached->item = item;
	cached->set = fann_no_rows(item.count == 0 ? segment->trailer.nrows : 0);
	cached->cells = NULL;
	return cached;
}

/* The count includes dead rows, and is 0 if the term is not there. */
FannDictionaryItem
fann_look_up_term(FannSegment *segment, FannTerm term)
{
	return find_posting(segment, term)->item;
}

/* The rows of a term, dead ones included. */
FannRowSet
fann_posting(FannSegment *segment, FannTerm term)
{
	CachedPosting *cached = find_posting(segment, term);

	if (cached->set.universe == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(segment->posting_context);

		cached->set = fann_read_posting(segment, &cached->item);
		MemoryContextSwitchTo(caller);
	}
	return cached->set;
}

/*
 * A bit for each cell that has some of those rows.  Any past the last may be
 * set.
 */
const uint64 *
fann_posting_cells(FannSegment *segment, FannTerm term)
{
	CachedPosting *cached = find_posting(segment, term);

	if (cached->cells == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(segment->posting_context);

		if (fann_posting_is_plain(segment->trailer.nrows, cached->item.count))
			cached->cells = read_plain_cells(segment, &cached->item);
		else
		{
			FannRowSet set = fann_posting(segment, term);

			cached->cells = fann_rowset_cells(&set, segment->cell_starts,
											  segment->trailer.ncells);
		}
		MemoryContextSwitchTo(caller);
	}
	return cached->cells;
}

Size
fann_cached_posting_bytes(const FannSegment *segment)
{
	return segment->posting_context ?
			   MemoryContextMemAllocated(segment->posting_context, false) :
			   0;
}

void
fann_forget_postings(FannSegment *segment)
{
	segment->postings = NULL;
	if (segment->posting_context)
		MemoryContextReset(segment->posting_context);
}

/* For maintenance: forget them if they have grown large. */
void
fann_limit_postings(FannSegment *segment)
{
	if (fann_cached_posting_bytes(segment) > fann_planned_share(3))
		fann_forget_postings(segment);
}
