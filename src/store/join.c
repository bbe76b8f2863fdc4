/*
 * join.c
 *	  Intersect and unite postings.
 *
 * Plain postings are read in the buffers where they lie, and only where need
 * be.  Copies of them would outgrow any cache that a backend can afford.
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"

#include "store/join.h"
#include "store/posting.h"

/* Rows to look ahead, so that their cache misses overlap. */
#define PREFETCH_ROWS 16

#define ST_SORT			 sort_items
#define ST_ELEMENT_TYPE	 FannDictionaryItem
#define ST_COMPARE(a, b) pg_cmp_u32((a)->count, (b)->count)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

FannJoin *
fann_join(FannSegment *segment, bool any, const FannTerm *terms, int nterms)
{
	FannJoin *join =
		palloc(offsetof(FannJoin, items) + nterms * sizeof(FannDictionaryItem));

	*join = (FannJoin) {segment, any || nterms == 1, nterms};
	for (int i = 0; i < nterms; i++)
	{
		CHECK_FOR_INTERRUPTS();
		join->items[i] = fann_look_up_term(segment, terms[i]);
		join->nplain +=
			fann_posting_is_plain(segment->trailer.nrows, join->items[i].count);
	}
	/* Starting with the smallest keeps every step of an AND small. */
	sort_items(join->items, nterms);
	return join;
}

void
fann_join_add_range(FannJoin *join, FannRange range)
{
	Assert(!join->any || join->nitems == 1);
	join->any = false;
	join->spans = lappend(join->spans, fann_find_span(join->segment, range));
}

/* Is it best worked out as bits? */
bool
fann_join_is_dense(const FannJoin *join)
{
	foreach_ptr(FannSpan, span, join->spans)
	{
		if (fann_span_is_short(span))
			return false;
	}
	return (join->nplain > 0 || join->spans != NIL) &&
		   (join->any || join->nplain == join->nitems);
}

static bool
is_plain(const FannJoin *join, int position)
{
	return position >= join->nitems - join->nplain;
}

/* Combine words of a plain posting with the same of bits. */
static void
combine_words(FannFile *file, uint64 offset, size_t word, size_t end, bool any,
			  uint64 *restrict bits)
{
	FannReader reader = fann_reader(file);

	offset += word * sizeof(uint64);
	fann_file_read_ahead(file, offset, (end - word) * sizeof(uint64));
	while (word < end)
	{
		size_t count =
			Min(end - word, fann_rest_of_page(offset) / sizeof(uint64));
		const uint64 *words =
			fann_peek(&reader, offset, count * sizeof(uint64));

		for (size_t i = 0; i < count; i++)
			bits[word + i] =
				any ? bits[word + i] | words[i] : bits[word + i] & words[i];
		word += count;
		offset += count * sizeof(uint64);
	}
	fann_reader_release(&reader);
}

/* Of a bit per row of the segment, work out the words that hold a range. */
void
fann_join_fill(const FannJoin *join, uint32 from, uint32 end, uint64 *bits)
{
	FannSegment *segment = join->segment;
	size_t		 first_word = from / 64;
	size_t		 end_word = fann_bit_words(end);

	Assert(join->any || join->nplain == join->nitems);
	if (from >= end)
		return;
	end = Min(end_word * 64, segment->trailer.nrows);
	memset(bits + first_word, join->any ? 0 : 0xFF,
		   (end_word - first_word) * sizeof(uint64));
	for (int i = 0; i < join->nitems; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (is_plain(join, i))
			combine_words(segment->file, join->items[i].posting, first_word,
						  end_word, join->any, bits);
		else
			fann_rowset_add_to_bits(fann_posting(segment, join->items[i].term),
									first_word * 64, end, bits);
	}
	foreach_ptr(FannSpan, span, join->spans)
		fann_span_restrict(span, first_word, end_word, bits);
	bits[end_word - 1] &= fann_bit_range((end_word - 1) * 64, end);
}

/*
 * A bit for each cell that may have rows of the join.  Any past the last may be
 * set.
 */
uint64 *
fann_join_cells(const FannJoin *join)
{
	size_t	nwords = fann_bit_words(join->segment->trailer.ncells);
	uint64 *cells = palloc_array(uint64, nwords);

	memset(cells, join->any ? 0 : 0xFF, nwords * sizeof(uint64));
	for (int i = 0; i < join->nitems; i++)
	{
		const uint64 *own =
			fann_posting_cells(join->segment, join->items[i].term);

		for (size_t word = 0; word < nwords; word++)
			cells[word] =
				join->any ? cells[word] | own[word] : cells[word] & own[word];
	}
	return cells;
}

/* The members of a set with rows that are in a plain posting. */
static FannRowSet
probe_rows(FannFile *file, uint64 offset, FannRowSet set)
{
	FannReader reader = fann_reader(file);
	uint32	  *rows = palloc_array(uint32, set.count);
	uint32	   count = 0;
	/* The CPU sees for itself that close rows are coming. */
	bool	   far_apart = set.count < set.universe / 1024;

	for (uint32 i = 0, ahead = 0; i < set.count; i++)
	{
		uint32		  row = rows[count] = set.rows[i];
		const uint64 *word;

		for (; far_apart && ahead < Min(i + PREFETCH_ROWS, set.count); ahead++)
			fann_file_prefetch(file,
							   offset + set.rows[ahead] / 64 * sizeof(uint64),
							   sizeof(uint64));
		word = fann_peek(&reader, offset + row / 64 * sizeof(uint64),
						 sizeof(uint64));
		count += fann_test_bit(word, row % 64);
	}
	fann_reader_release(&reader);
	return (FannRowSet) {
		.universe = set.universe, .count = count, .rows = rows};
}

/* Likewise for any set, and the join's items from the first plain one on. */
static FannRowSet
intersect_words(const FannJoin *join, int first, FannRowSet set)
{
	uint64 *bits = fann_new_bits(set.universe);

	fann_rowset_add_to_bits(set, 0, set.universe, bits);
	for (int i = first; i < join->nitems; i++)
		combine_words(join->segment->file, join->items[i].posting, 0,
					  fann_bit_words(set.universe), false, bits);
	return fann_rowset_from_bits(set.universe, bits);
}

static FannRowSet
intersect_terms(const FannJoin *join, FannRowSet set)
{
	Assert(!join->any || join->nitems == 1);
	for (int i = 0; i < join->nitems && set.count > 0; i++)
	{
		const FannDictionaryItem *item = &join->items[i];

		CHECK_FOR_INTERRUPTS();
		if (!is_plain(join, i))
			set = fann_rowset_intersect(
				set, fann_posting(join->segment, item->term));
		else if (set.rows)
			set = probe_rows(join->segment->file, item->posting, set);
		else
			return intersect_words(join, i, set);
	}
	return set;
}

/* The members of a set that have all the terms, and are in all the ranges. */
FannRowSet
fann_join_intersect(const FannJoin *join, FannRowSet set)
{
	foreach_ptr(FannSpan, span, join->spans)
	{
		if (fann_span_is_short(span))
			set = fann_span_intersect(span, set);
	}
	set = intersect_terms(join, set);
	foreach_ptr(FannSpan, span, join->spans)
	{
		if (!fann_span_is_short(span))
			set = fann_span_intersect(span, set);
	}
	return set;
}

/* The result may share memory with cached postings. */
FannRowSet
fann_join_rows(const FannJoin *join)
{
	uint32		nrows = join->segment->trailer.nrows;
	FannRowSet *sets;

	if (fann_join_is_dense(join))
	{
		uint64 *bits = palloc_array(uint64, fann_bit_words(nrows));

		fann_join_fill(join, 0, nrows, bits);
		return fann_rowset_from_bits(nrows, bits);
	}
	if (!join->any)
		return fann_join_intersect(join, fann_all_rows(nrows));

	sets = palloc_array(FannRowSet, join->nitems);
	for (int i = 0; i < join->nitems; i++)
	{
		CHECK_FOR_INTERRUPTS();
		sets[i] = fann_posting(join->segment, join->items[i].term);
	}
	return fann_rowset_unite(nrows, sets, join->nitems);
}
