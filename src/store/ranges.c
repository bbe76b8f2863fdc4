/*
 * ranges.c
 *	  Find a segment's rows whose keys are in a range.
 *
 * All fields share one list of rows, so a range is a stretch of it.  The list
 * is cut into slices, and each ends with a bitmap of the rows that have been
 * listed an odd number of times so far.  No row is twice in one field, so the
 * rows between two cuts are the XOR of their bitmaps, however many they are.
 * Each end of a range then only costs flipping the rows up to the nearest cut.
 *
 * The bitmaps are read in the buffers where they lie, and only where need be.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "store/ranges.h"
#include "store/slice.h"
#include "store/term.h"

/* Words that are worked out at a time. */
#define WINDOW_WORDS 1024

/* A span is sorted, not made of bits, if at most this share of the rows. */
#define SHORT_SHARE 4096

/* A place in the list. */
typedef struct Position
{
	const FannSlice *slice;
	uint32			 row; /* up to the slice's nrows */
} Position;

/* Rows from one position up to another. */
typedef struct Stretch
{
	Position from;
	Position to;
} Stretch;

/* Once opened, its rows are the XOR of flips and of the cuts' bitmaps. */
struct FannSpan
{
	const FannSegment *segment;
	Stretch			   keyed;	/* the rows with a key in the range */
	Stretch			   unknown; /* those with the bare field */
	uint32			   count;
	uint64			  *flips;
	int				   ncuts;
	uint64			   cuts[4]; /* offsets: one for each end of a stretch */
};

/*
 * Kept between queries.  malloc() gives a large segment's flips back to the
 * kernel, and faulting them in again would cost more than the whole search.
 */
static struct
{
	uint64 *words;
	Size	size;
	bool	lent;
} spare_bits;

/* Read the slices' directory, into the current context. */
void
fann_load_ranges(FannSegment *segment)
{
	FannFile  *file = segment->file;
	uint64	   nslices;
	uint64	   start = 0;
	FannSlice *slices;

	fann_file_read(file, segment->trailer.ranges, sizeof(nslices), &nslices);
	slices = fann_file_load(file, segment->trailer.ranges + sizeof(nslices),
							nslices, sizeof(FannSlice));
	if (slices == NULL)
		return;
	for (const FannSlice *slice = slices; slice < slices + nslices; slice++)
	{
		if (slice->start != start || slice->offset % sizeof(uint64) != 0 ||
			slice->offset > file->size || fann_slice_bitmap(slice) > file->size)
		{
			fann_file_damaged(file, "an invalid slice of keys");
			return;
		}
		start += slice->nrows;
	}
	segment->slices = slices;
	segment->nslices = nslices;
}

/* Where the rows of the first key that is not less start. */
static Position
find_key(const FannSegment *segment, FannReader *reader, FannTerm key)
{
	Position position = {segment->slices, 0};
	uint32	 low = 0;
	uint32	 high;

	for (uint64 count = segment->nslices; count > 1; count -= count / 2)
	{
		if (position.slice[count / 2].first_key <= key)
			position.slice += count / 2;
	}
	if (key <= position.slice->first_key)
		return position;

	position.row = position.slice->nrows;
	for (high = position.slice->nkeys; low < high;)
	{
		uint32				middle = low + (high - low) / 2;
		const FannSliceKey *stored = fann_peek(
			reader,
			fann_slice_keys(position.slice) + middle * sizeof(FannSliceKey),
			sizeof(FannSliceKey));

		if (fann_whole_key(*stored) < key)
			low = middle + 1;
		else
		{
			high = middle;
			position.row = Min(stored->start, position.row);
		}
	}
	return position;
}

static uint64
stretch_length(Stretch stretch)
{
	uint64 from = stretch.from.slice->start + stretch.from.row;
	uint64 to = stretch.to.slice->start + stretch.to.row;

	return to - Min(from, to);
}

/* Look at as many of some items as lie on one page, and say how many. */
static const void *
peek_items(FannReader *reader, uint64 offset, size_t item_size, size_t *count)
{
	*count = Min(*count, fann_rest_of_page(offset) / item_size);
	return fann_peek(reader, offset, *count * item_size);
}

/* Take rows, which may be any numbers, from the front.  NULL at the end. */
static const uint32 *
next_rows(FannReader *reader, Stretch *stretch, size_t *count)
{
	Position	 *from = &stretch->from;
	const uint32 *rows;

	if (stretch_length(*stretch) == 0)
		return NULL;
	while (from->row == from->slice->nrows)
		*from = (Position) {from->slice + 1, 0};
	*count = Min(stretch_length(*stretch), from->slice->nrows - from->row);
	rows = peek_items(reader, from->slice->offset + from->row * sizeof(uint32),
					  sizeof(uint32), count);
	from->row += *count;
	return rows;
}

FannSpan *
fann_find_span(const FannSegment *segment, FannRange range)
{
	static const FannSlice no_slice;
	FannSpan			  *span = palloc0_object(FannSpan);
	FannReader			   reader = fann_reader(segment->file);
	FannTerm			   field = fann_key_field(range.low);

	span->segment = segment;
	span->keyed = span->unknown = (Stretch) {{&no_slice}, {&no_slice}};
	if (segment->nslices == 0)
		return span;
	span->keyed.from = find_key(segment, &reader, range.low);
	span->keyed.to = find_key(segment, &reader, range.high + 1);

	/* Only in a JSON document can a field have many values. */
	if (fann_term_kind(field) == FANN_TERM_PATH_KEY)
	{
		span->unknown.from = find_key(segment, &reader, field);
		span->unknown.to = find_key(segment, &reader, field + 1);
	}
	fann_reader_release(&reader);
	span->count =
		Min(stretch_length(span->keyed) + stretch_length(span->unknown),
			segment->trailer.nrows);
	return span;
}

uint32
fann_span_count(const FannSpan *span)
{
	return span->count;
}

/* Is it quicker to list its rows than to look at any bits? */
bool
fann_span_is_short(const FannSpan *span)
{
	return span->count <= span->segment->trailer.nrows / SHORT_SHARE;
}

static FannRowSet
list_short_span(const FannSpan *span)
{
	uint32		  nrows = span->segment->trailer.nrows;
	Stretch		  stretches[] = {span->keyed, span->unknown};
	FannReader	  reader = fann_reader(span->segment->file);
	uint32		 *result = palloc_array(uint32, span->count);
	uint32		  length = 0;
	const uint32 *rows;
	size_t		  count;

	for (int i = 0; i < lengthof(stretches); i++)
	{
		while ((rows = next_rows(&reader, &stretches[i], &count)) != NULL)
		{
			for (size_t j = 0; j < count; j++)
				result[length++] = Min(rows[j], nrows - 1);
		}
	}
	fann_reader_release(&reader);
	length = fann_sort_rows(result, length);
	return (FannRowSet) {.universe = nrows, .count = length, .rows = result};
}

static void
flip_rows(FannSpan *span, Stretch stretch)
{
	uint32		  last = span->segment->trailer.nrows - 1;
	FannReader	  reader = fann_reader(span->segment->file);
	uint64		 *flips = span->flips;
	const uint32 *rows;
	size_t		  count;

	while ((rows = next_rows(&reader, &stretch, &count)) != NULL)
	{
		for (size_t i = 0; i < count; i++)
			fann_flip_bit(flips, Min(rows[i], last));
	}
	fann_reader_release(&reader);
}

/* The rows between a position and the nearest cut. */
static Stretch
margin_of(Position position)
{
	const FannSlice *slice = position.slice;

	return position.row > slice->nrows / 2 ?
			   (Stretch) {position, {slice, slice->nrows}} :
			   (Stretch) {{slice, 0}, position};
}

/* Flip all the rows before a position. */
static void
flip_before(FannSpan *span, Position position)
{
	Stretch margin = margin_of(position);

	if (margin.from.row > 0)
		span->cuts[span->ncuts++] = fann_slice_bitmap(position.slice);
	else if (position.slice > span->segment->slices)
		span->cuts[span->ncuts++] = fann_slice_bitmap(position.slice - 1);
	flip_rows(span, margin);
}

static void
flip_stretch(FannSpan *span, Stretch stretch)
{
	if (stretch_length(stretch) <= stretch_length(margin_of(stretch.from)) +
									   stretch_length(margin_of(stretch.to)))
		flip_rows(span, stretch);
	else
	{
		flip_before(span, stretch.from);
		flip_before(span, stretch.to);
	}
}

static void
return_spare_bits(void *arg)
{
	spare_bits.lent = false;
}

/* Zeroes, until a context is reset. */
static uint64 *
borrow_bits(MemoryContext context, Size size)
{
	MemoryContextCallback *callback;

	if (spare_bits.lent)
		return MemoryContextAllocZero(context, size);
	if (spare_bits.size < size)
	{
		spare_bits.words = spare_bits.words ?
							   repalloc(spare_bits.words, size) :
							   MemoryContextAlloc(TopMemoryContext, size);
		spare_bits.size = size;
	}
	callback = MemoryContextAllocZero(context, sizeof(*callback));
	callback->func = return_spare_bits;
	MemoryContextRegisterResetCallback(context, callback);
	spare_bits.lent = true;
	return memset(spare_bits.words, 0, size);
}

static void
open_span(FannSpan *span)
{
	if (span->flips != NULL)
		return;
	CHECK_FOR_INTERRUPTS();
	span->flips = borrow_bits(GetMemoryChunkContext(span),
							  fann_bit_words(span->segment->trailer.nrows) *
								  sizeof(uint64));
	flip_stretch(span, span->keyed);
	flip_stretch(span, span->unknown);
}

static void
flip_words(FannFile *file, uint64 offset, size_t nwords, uint64 *restrict bits)
{
	FannReader reader = fann_reader(file);

	for (size_t done = 0, count; done < nwords; done += count)
	{
		const uint64 *words;

		count = nwords - done;
		words = peek_items(&reader, offset + done * sizeof(uint64),
						   sizeof(uint64), &count);
		for (size_t i = 0; i < count; i++)
			bits[done + i] ^= words[i];
	}
	fann_reader_release(&reader);
}

/* In some words of a bit per row, clear those of rows outside the span. */
void
fann_span_restrict(FannSpan *span, size_t word, size_t end,
				   uint64 *restrict bits)
{
	open_span(span);
	for (; word < end; word += WINDOW_WORDS)
	{
		size_t count = Min(end - word, WINDOW_WORDS);
		uint64 own[WINDOW_WORDS];

		memcpy(own, span->flips + word, count * sizeof(uint64));
		for (int i = 0; i < span->ncuts; i++)
			flip_words(span->segment->file,
					   span->cuts[i] + word * sizeof(uint64), count, own);
		for (size_t i = 0; i < count; i++)
			bits[word + i] &= own[i];
	}
}

/* The members of a set with rows that are in the span. */
static FannRowSet
probe_rows(FannSpan *span, FannRowSet set)
{
	FannReader reader = fann_reader(span->segment->file);
	bool	  *inside = palloc_array(bool, set.count);
	uint32	  *rows = palloc_array(uint32, set.count);
	uint32	   count = 0;

	open_span(span);
	for (uint32 i = 0; i < set.count; i++)
		inside[i] = fann_test_bit(span->flips, set.rows[i]);
	for (int cut = 0; cut < span->ncuts; cut++)
	{
		for (uint32 i = 0; i < set.count; i++)
			inside[i] ^= fann_test_bit(
				fann_peek(&reader,
						  span->cuts[cut] + set.rows[i] / 64 * sizeof(uint64),
						  sizeof(uint64)),
				set.rows[i] % 64);
	}
	fann_reader_release(&reader);
	for (uint32 i = 0; i < set.count; i++)
	{
		rows[count] = set.rows[i];
		count += inside[i];
	}
	pfree(inside);
	return (FannRowSet) {
		.universe = set.universe, .count = count, .rows = rows};
}

FannRowSet
fann_span_intersect(FannSpan *span, FannRowSet set)
{
	uint64 *bits;

	if (set.count == 0)
		return set;
	if (fann_span_is_short(span))
		return fann_rowset_intersect(set, list_short_span(span));
	if (set.rows)
		return probe_rows(span, set);
	bits = fann_new_bits(set.universe);
	fann_rowset_add_to_bits(set, 0, set.universe, bits);
	fann_span_restrict(span, 0, fann_bit_words(set.universe), bits);
	return fann_rowset_from_bits(set.universe, bits);
}
