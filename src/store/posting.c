/*
 * posting.c
 *	  Write, find and decode postings.
 *
 * No error may be raised while a Roaring bitmap exists, since it is malloc'd:
 * memory is set aside first, and complaints come last.
 */
#include "postgres.h"

#include <roaring/roaring.h>

#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "store/posting.h"
#include "store/term.h"

#define MAX_POSTING_BYTES ((Size) 32 * 1024 * 1024)

typedef struct CachedPosting
{
	FannTerm   term;
	FannRowSet set;
	char	   status;
} CachedPosting;

#define SH_PREFIX				postings
#define SH_ELEMENT_TYPE			CachedPosting
#define SH_KEY_TYPE				FannTerm
#define SH_KEY					term
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b)	((a) == (b))
#define SH_SCOPE				static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Writing: the term under way, and where its predecessors went. */
typedef struct PostingWriter
{
	FannWriter		  *writer;
	FannDictionaryItem item;
	uint32			  *rows;
	char			  *bytes;
	FannSpool		  *items;
} PostingWriter;

static void
out_of_memory(void)
{
	ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
}

/* Each 65536 rows take at most a bitset and a container's header. */
static size_t
max_posting_size(uint32 nrows)
{
	return ((size_t) nrows / 65536 + 1) * (8192 + 16) + 16;
}

/* Note a row under each of its terms, in a sorted spool. */
void
fann_spool_postings(FannSpool *pairs, const FannEntry *entry, uint32 row)
{
	uint32 sortable = pg_hton32(row);

	for (uint32 i = 0; i < entry->nterms; i++)
		fann_spool_put(pairs, entry->terms[i], &sortable, sizeof(sortable));
}

static void
write_posting(PostingWriter *state)
{
	FannDictionaryItem *item = &state->item;

	if (item->count == 1)
		item->posting = state->rows[0];
	else
	{
		roaring_bitmap_t *bitmap = roaring_bitmap_create();

		if (bitmap == NULL)
			out_of_memory();
		roaring_bitmap_add_many(bitmap, item->count, state->rows);
		roaring_bitmap_run_optimize(bitmap);
		item->size = roaring_bitmap_portable_serialize(bitmap, state->bytes);
		roaring_bitmap_free(bitmap);
		item->posting = state->writer->file.size;
		fann_write(state->writer, state->bytes, item->size);
	}
	fann_spool_put(state->items, item->term, item, sizeof(*item));
	memset(item, 0, sizeof(*item));
}

/* Write the postings, the dictionary and its fences. */
void
fann_write_postings(FannWriter *writer, FannSpool *pairs, int kilobytes,
					FannSegmentTrailer *trailer)
{
	PostingWriter  state = {.writer = writer};
	FannRecord	   record;
	StringInfoData fences;

	state.rows = palloc_array(uint32, trailer->nrows);
	state.bytes = palloc(max_posting_size(trailer->nrows));
	state.items = fann_spool_begin(FANN_SPOOL_ARRIVAL, kilobytes);
	fann_spool_rewind(pairs);
	while (fann_spool_get(pairs, &record))
	{
		uint32 row = pg_ntoh32(*(const uint32 *) record.data);

		if (state.item.count > 0 && record.key != state.item.term)
			write_posting(&state);
		state.item.term = record.key;
		if (state.item.count == 0 || state.rows[state.item.count - 1] != row)
			state.rows[state.item.count++] = row;
	}
	if (state.item.count > 0)
		write_posting(&state);
	pfree(state.rows);
	pfree(state.bytes);

	initStringInfo(&fences);
	trailer->dictionary = fann_writer_align(writer);
	fann_spool_rewind(state.items);
	while (fann_spool_get(state.items, &record))
	{
		if (trailer->nterms++ % FANN_ITEMS_PER_FENCE == 0)
			appendBinaryStringInfoNT(&fences, &record.key, sizeof(FannTerm));
		fann_write(writer, record.data, record.length);
	}
	trailer->fences = fann_write_section(writer, fences.data, fences.len);
	fann_spool_end(state.items);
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
		out_of_memory();
	return true;
}

/* The rows of a dictionary item, dead ones included, in new memory. */
FannRowSet
fann_read_posting(const FannSegment *segment, const FannDictionaryItem *item)
{
	uint32	   nrows = segment->trailer.nrows;
	FannRowSet set = {.universe = nrows, .count = item->count};
	bool	   valid = item->count > 0 && item->count <= nrows &&
					   item->size <= max_posting_size(nrows);

	if (valid && item->count == 1)
	{
		uint32 *rows = palloc_object(uint32);

		*rows = item->posting;
		set.rows = rows;
		valid = item->posting < nrows;
	}
	else if (valid)
	{
		FannReader reader = fann_reader(segment->file);
		char	  *bytes = palloc(item->size);
		uint32	  *rows = NULL;
		uint64	  *bits = NULL;

		if (fann_rowset_is_dense(nrows, item->count))
			set.bits = bits = fann_new_bits(nrows);
		else
			set.rows = rows = palloc_array(uint32, item->count);
		fann_reader_copy(&reader, item->posting, item->size, bytes, true);
		fann_reader_release(&reader);
		valid = decode_posting(bytes, item, nrows, rows, bits);
		pfree(bytes);
	}
	if (valid)
		return set;
	fann_file_damaged(segment->file, "an invalid posting");
	return fann_no_rows(nrows);
}

static bool
find_item(const FannSegment *segment, FannTerm term, FannDictionaryItem *item)
{
	uint64 nterms = segment->trailer.nterms;
	uint32 nfences = (nterms + FANN_ITEMS_PER_FENCE - 1) / FANN_ITEMS_PER_FENCE;
	uint64 high = (uint64) fann_find_term(segment->fences, nfences, term + 1) *
				  FANN_ITEMS_PER_FENCE;
	uint64 low = high - Min(high, FANN_ITEMS_PER_FENCE);
	FannReader reader = fann_reader(segment->file);
	bool	   found = false;

	high = Min(high, nterms);
	while (low < high && !found)
	{
		uint64 middle = (low + high) / 2;

		fann_reader_copy(&reader,
						 segment->trailer.dictionary + middle * sizeof(*item),
						 sizeof(*item), item, true);
		found = item->term == term;
		if (item->term < term)
			low = middle + 1;
		else
			high = middle;
	}
	fann_reader_release(&reader);
	return found;
}

/* The rows of a term, dead ones included, until fann_limit_postings(). */
FannRowSet
fann_posting(FannSegment *segment, FannTerm term)
{
	FannRowSet		   set = fann_no_rows(segment->trailer.nrows);
	FannDictionaryItem item;
	CachedPosting	  *cached;
	bool			   found;

	if (segment->posting_context == NULL)
		segment->posting_context = AllocSetContextCreate(
			segment->context, "fannroute postings", ALLOCSET_START_SMALL_SIZES);
	if (segment->postings == NULL)
		segment->postings = postings_create(segment->posting_context, 16, NULL);
	if ((cached = postings_lookup(segment->postings, term)) != NULL)
		return cached->set;

	if (find_item(segment, term, &item))
	{
		MemoryContext caller = MemoryContextSwitchTo(segment->posting_context);

		set = fann_read_posting(segment, &item);
		MemoryContextSwitchTo(caller);
	}
	postings_insert(segment->postings, term, &found)->set = set;
	return set;
}

/* Forget the postings if they have grown large. */
void
fann_limit_postings(FannSegment *segment)
{
	if (segment->posting_context &&
		MemoryContextMemAllocated(segment->posting_context, false) >
			MAX_POSTING_BYTES)
	{
		segment->postings = NULL;
		MemoryContextReset(segment->posting_context);
	}
}
