/*
 * posting_build.c
 *	  Write a segment's postings, its ranges, its dictionary and the fences.
 *
 * No error may be raised while a Roaring bitmap exists, since it is malloc'd.
 */
#include "postgres.h"

#include <roaring/roaring.h>

#include "lib/stringinfo.h"

#include "store/budget.h"
#include "store/posting.h"
#include "store/ranges.h"
#include "store/spool.h"
#include "store/term.h"

/* The term under way, and where its predecessors went. */
typedef struct PostingWriter
{
	FannWriter				 *writer;
	const FannSegmentTrailer *trailer;
	const uint32			 *cell_starts;
	FannDictionaryItem		  item;
	uint32					 *rows;	 /* its first, until they make it plain */
	uint64					 *bits;	 /* the others */
	char					 *bytes; /* for serializing it */
	FannSpool				 *items;
} PostingWriter;

static void
add_row(PostingWriter *state, uint32 row)
{
	if (state->item.count < fann_most_roaring_rows(state->trailer->nrows))
		state->rows[state->item.count] = row;
	else
		fann_set_bit(state->bits, row);
	state->item.count++;
}

static void
write_plain(PostingWriter *state)
{
	uint32	   nrows = state->trailer->nrows;
	uint32	   ncells = state->trailer->ncells;
	FannRowSet first = {nrows, fann_most_roaring_rows(nrows), state->rows};
	FannRowSet all = {nrows, state->item.count, .bits = state->bits};
	uint64	  *cells;

	fann_rowset_add_to_bits(first, 0, nrows, state->bits);
	cells = fann_rowset_cells(&all, state->cell_starts, ncells);
	state->item.posting =
		fann_write_section(state->writer, state->bits, fann_bits_size(nrows));
	fann_write(state->writer, cells, fann_bits_size(ncells));
	memset(state->bits, 0, fann_bits_size(nrows));
	pfree(cells);
}

static void
write_roaring(PostingWriter *state)
{
	FannDictionaryItem *item = &state->item;
	roaring_bitmap_t   *bitmap = roaring_bitmap_create();

	if (bitmap == NULL)
		fann_out_of_memory();
	roaring_bitmap_add_many(bitmap, item->count, state->rows);
	roaring_bitmap_run_optimize(bitmap);
	item->size = roaring_bitmap_portable_serialize(bitmap, state->bytes);
	roaring_bitmap_free(bitmap);
	item->posting = state->writer->file.size;
	fann_write(state->writer, state->bytes, item->size);
}

static void
write_posting(PostingWriter *state)
{
	FannDictionaryItem *item = &state->item;

	if (item->count == 1)
		item->posting = state->rows[0];
	else if (fann_posting_is_plain(state->trailer->nrows, item->count))
		write_plain(state);
	else
		write_roaring(state);
	fann_spool_put(state->items, item->term, item, sizeof(*item));
	memset(item, 0, sizeof(*item));
}

static void
write_dictionary(FannWriter *writer, FannSpool *items,
				 FannSegmentTrailer *trailer)
{
	FannRecord	   record;
	StringInfoData fences;

	initStringInfo(&fences);
	trailer->dictionary = fann_writer_align(writer);
	fann_spool_rewind(items);
	while (fann_spool_get(items, &record))
	{
		if (trailer->nterms++ % FANN_ITEMS_PER_FENCE == 0)
			appendBinaryStringInfoNT(&fences, &record.key, sizeof(FannTerm));
		fann_write(writer, record.data, record.length);
	}
	trailer->fences = fann_write_section(writer, fences.data, fences.len);
	pfree(fences.data);
}

/* The pairs must be distinct, and the inverter finished. */
void
fann_write_postings(FannWriter *writer, FannInverter *inverter,
					FannSegmentTrailer *trailer)
{
	uint32		  nrows = trailer->nrows;
	PostingWriter state = {
		.writer = writer,
		.trailer = trailer,
		.cell_starts = fann_file_load(&writer->file, trailer->cell_starts,
									  trailer->ncells + 1, sizeof(uint32)),
		.rows = palloc_array(uint32, fann_most_roaring_rows(nrows)),
		.bits = fann_new_bits(nrows),
		.bytes = palloc(fann_max_roaring_size(nrows)),
		.items = fann_spool_begin(FANN_SPOOL_ARRIVAL, fann_spool_share(1))};
	FannRangeWriter *ranges;
	FannPair		 pair;
	bool			 more;

	while ((more = fann_inverter_next(inverter, &pair)) &&
		   !fann_term_is_key(pair.term))
	{
		if (state.item.count > 0 && pair.term != state.item.term)
			write_posting(&state);
		state.item.term = pair.term;
		add_row(&state, pair.row);
	}
	if (state.item.count > 0)
		write_posting(&state);
	pfree(state.rows);
	pfree(state.bits);
	pfree(state.bytes);

	ranges = fann_ranges_begin(writer, nrows);
	for (; more; more = fann_inverter_next(inverter, &pair))
		fann_ranges_add(ranges, pair.term, pair.row);
	trailer->ranges = fann_ranges_end(ranges);

	write_dictionary(writer, state.items, trailer);
	fann_spool_end(state.items);
}
