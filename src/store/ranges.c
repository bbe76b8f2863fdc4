/*
 * ranges.c
 *	  Write a segment's rows in the order of their keys, and find those of a
 *	  range.
 *
 * All fields share one list of rows, so a range is a stretch of it.  The list
 * is cut into slices, and each ends with a bitmap of the rows that have been
 * listed an odd number of times so far.  No row is twice in one field, so the
 * rows between two cuts are the XOR of their bitmaps, however many they are.
 * Each end of a range then only costs flipping the rows up to the nearest cut.
 *
 * This reads straight from shared buffers: a cache would save no work.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "store/ranges.h"
#include "store/stream.h"
#include "store/term.h"

/* A field that all rows have gets this many slices, each a bit per row. */
#define SLICES_PER_FIELD 32
#define MIN_SLICE_ROWS	 256

/* A result is sorted, not made of bits, if at most this share of the rows. */
#define SORTED_SHARE 4096

/* Stored: a distinct key of a slice, and where its rows start there. */
typedef struct SliceKey
{
	uint32 high;
	uint32 low;
	uint32 start;
} SliceKey;

struct FannRangeWriter
{
	FannWriter	  *writer;
	uint32		   nrows;
	uint64		  *odd;
	FannTerm	   last_key;
	FannSlice	   slice; /* under way */
	StringInfoData keys;  /* its SliceKeys */
	StringInfoData slices;
};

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

static FannTerm
whole_key(SliceKey key)
{
	return (uint64) key.high << 32 | key.low;
}

static uint64
keys_offset(const FannSlice *slice)
{
	return slice->offset + (uint64) slice->nrows * sizeof(uint32);
}

static uint64
bitmap_offset(const FannSlice *slice)
{
	return TYPEALIGN64(sizeof(uint64),
					   keys_offset(slice) +
						   (uint64) slice->nkeys * sizeof(SliceKey));
}

static inline void
flip_bit(uint64 *bits, uint32 row)
{
	bits[row / 64] ^= UINT64CONST(1) << (row % 64);
}

FannRangeWriter *
fann_ranges_begin(FannWriter *writer, uint32 nrows)
{
	FannRangeWriter *state = palloc0_object(FannRangeWriter);

	state->writer = writer;
	state->nrows = nrows;
	state->odd = fann_new_bits(nrows);
	initStringInfo(&state->keys);
	initStringInfo(&state->slices);
	return state;
}

static void
end_slice(FannRangeWriter *state)
{
	static const char padding[sizeof(uint64)];
	FannWriter		 *writer = state->writer;
	FannSlice		 *slice = &state->slice;

	fann_write(writer, state->keys.data, state->keys.len);
	fann_write(writer, padding, bitmap_offset(slice) - writer->file.size);
	fann_write(writer, state->odd,
			   fann_bit_words(state->nrows) * sizeof(uint64));
	appendBinaryStringInfoNT(&state->slices, slice, sizeof(*slice));
	resetStringInfo(&state->keys);
	*slice = (FannSlice) {.start = slice->start + slice->nrows};
}

/* Cuts lie between keys, and gladly between fields, where open ranges end. */
static void
begin_key(FannRangeWriter *state, FannTerm key)
{
	FannSlice *slice = &state->slice;
	uint32	   enough = Max(state->nrows / SLICES_PER_FIELD, MIN_SLICE_ROWS);
	SliceKey   stored = {key >> 32, (uint32) key};

	if (slice->nrows >= enough ||
		(slice->nrows >= enough / 4 && fann_key_field(key) > state->last_key))
		end_slice(state);
	if (slice->nrows == 0)
	{
		slice->first_key = key;
		slice->offset = fann_writer_align(state->writer);
	}
	stored.start = slice->nrows;
	appendBinaryStringInfoNT(&state->keys, &stored, sizeof(stored));
	slice->nkeys++;
	state->last_key = key;
}

void
fann_ranges_add(FannRangeWriter *state, FannTerm key, uint32 row)
{
	if (key != state->last_key)
		begin_key(state, key);
	fann_write(state->writer, &row, sizeof(row));
	flip_bit(state->odd, row);
	state->slice.nrows++;
}

uint64
fann_ranges_end(FannRangeWriter *state)
{
	uint64 nslices;
	uint64 offset;

	if (state->slice.nrows > 0)
		end_slice(state);
	nslices = state->slices.len / sizeof(FannSlice);
	offset = fann_write_section(state->writer, &nslices, sizeof(nslices));
	fann_write(state->writer, state->slices.data, state->slices.len);
	pfree(state->odd);
	pfree(state->keys.data);
	pfree(state->slices.data);
	pfree(state);
	return offset;
}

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
			slice->offset > file->size || bitmap_offset(slice) > file->size)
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
		uint32			middle = low + (high - low) / 2;
		const SliceKey *stored = fann_peek(
			reader, keys_offset(position.slice) + middle * sizeof(SliceKey),
			sizeof(SliceKey));

		if (whole_key(*stored) < key)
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
	*count = Min(*count,
				 (FANN_PAYLOAD_SIZE - offset % FANN_PAYLOAD_SIZE) / item_size);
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

static void
flip_rows(const FannSegment *segment, FannReader *reader, Stretch stretch,
		  uint64 *bits)
{
	uint32		  last = segment->trailer.nrows - 1;
	const uint32 *rows;
	size_t		  count;

	while ((rows = next_rows(reader, &stretch, &count)) != NULL)
	{
		for (size_t i = 0; i < count; i++)
			flip_bit(bits, Min(rows[i], last));
	}
}

static void
flip_bitmap(const FannSegment *segment, FannReader *reader,
			const FannSlice *slice, uint64 *restrict bits)
{
	size_t nwords = fann_bit_words(segment->trailer.nrows);

	for (size_t done = 0, count; done < nwords; done += count)
	{
		const uint64 *words;

		count = nwords - done;
		words = peek_items(reader, bitmap_offset(slice) + done * sizeof(uint64),
						   sizeof(uint64), &count);
		for (size_t i = 0; i < count; i++)
			bits[done + i] ^= words[i];
	}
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
flip_before(const FannSegment *segment, FannReader *reader, Position position,
			uint64 *bits)
{
	Stretch margin = margin_of(position);

	if (margin.from.row > 0)
		flip_bitmap(segment, reader, position.slice, bits);
	else if (position.slice > segment->slices)
		flip_bitmap(segment, reader, position.slice - 1, bits);
	flip_rows(segment, reader, margin, bits);
}

static void
flip_stretch(const FannSegment *segment, FannReader *reader, Stretch stretch,
			 uint64 *bits)
{
	if (stretch_length(stretch) <= stretch_length(margin_of(stretch.from)) +
									   stretch_length(margin_of(stretch.to)) +
									   fann_bit_words(segment->trailer.nrows))
		flip_rows(segment, reader, stretch, bits);
	else
	{
		flip_before(segment, reader, stretch.from, bits);
		flip_before(segment, reader, stretch.to, bits);
	}
}

static FannRowSet
stretch_as_bits(const FannSegment *segment, FannReader *reader, Stretch stretch)
{
	uint32	nrows = segment->trailer.nrows;
	uint64 *bits = fann_new_bits(nrows);

	flip_stretch(segment, reader, stretch, bits);
	bits[fann_bit_words(nrows) - 1] &= PG_UINT64_MAX >> (-nrows % 64);
	return fann_rowset_from_bits(nrows, bits);
}

static FannRowSet
stretch_as_rows(const FannSegment *segment, FannReader *reader, Stretch stretch)
{
	uint32		  nrows = segment->trailer.nrows;
	uint32		 *result = palloc_array(uint32, stretch_length(stretch));
	uint32		  length = 0;
	const uint32 *rows;
	size_t		  count;

	while ((rows = next_rows(reader, &stretch, &count)) != NULL)
	{
		for (size_t i = 0; i < count; i++)
			result[length++] = Min(rows[i], nrows - 1);
	}
	fann_reader_release(reader);
	length = fann_sort_rows(result, length);
	return (FannRowSet) {.universe = nrows, .count = length, .rows = result};
}

static FannRowSet
rows_of_keys(const FannSegment *segment, FannTerm low, FannTerm high)
{
	FannReader reader = fann_reader(segment->file);
	Stretch	   stretch = {find_key(segment, &reader, low),
						  find_key(segment, &reader, high + 1)};
	FannRowSet set = fann_no_rows(segment->trailer.nrows);

	if (stretch_length(stretch) > set.universe / SORTED_SHARE)
		set = stretch_as_bits(segment, &reader, stretch);
	else if (stretch_length(stretch) > 0)
		set = stretch_as_rows(segment, &reader, stretch);
	fann_reader_release(&reader);
	return set;
}

/* Dead rows are included. */
FannRowSet
fann_range_rows(const FannSegment *segment, FannRange range)
{
	FannTerm   field = fann_key_field(range.low);
	FannRowSet sets[2];

	if (segment->nslices == 0)
		return fann_no_rows(segment->trailer.nrows);
	sets[0] = rows_of_keys(segment, range.low, range.high);

	/* Only in a JSON document can a field have many values. */
	if (fann_term_kind(field) == FANN_TERM_COLUMN_KEY)
		return sets[0];
	sets[1] = rows_of_keys(segment, field, field);
	return fann_rowset_unite(segment->trailer.nrows, sets, lengthof(sets));
}

typedef struct Verifier
{
	const FannSegment *segment;
	FannStream		  *rows;
	FannStream		  *keys;
	uint64			  *odd;
	FannTerm		   key;
	uint64			   sum;
	uint64 (*hash)(FannTerm key, uint32 row);
} Verifier;

/* Go on through a slice's rows, up to an end that must lie ahead. */
static bool
verify_rows(Verifier *verifier, Position *position, uint32 end)
{
	if (end <= position->row || end > position->slice->nrows)
		return false;
	for (; position->row < end; position->row++)
	{
		uint32 row;

		fann_stream_read(verifier->rows, &row, sizeof(row));
		if (row >= verifier->segment->trailer.nrows)
			return false;
		flip_bit(verifier->odd, row);
		verifier->sum += verifier->hash(verifier->key, row);
	}
	return true;
}

static bool
verify_slice(Verifier *verifier, const FannSlice *slice)
{
	size_t	 nwords = fann_bit_words(verifier->segment->trailer.nrows);
	Position position = {slice, 0};
	bool	 valid = slice->nkeys > 0;

	verifier->rows->offset = slice->offset;
	verifier->keys->offset = keys_offset(slice);
	for (uint32 i = 0; i < slice->nkeys && valid; i++)
	{
		SliceKey stored;

		fann_stream_read(verifier->keys, &stored, sizeof(stored));
		valid = whole_key(stored) > verifier->key &&
				(i > 0 ? verify_rows(verifier, &position, stored.start) :
						 stored.start == 0 &&
							 whole_key(stored) == slice->first_key);
		verifier->key = whole_key(stored);
	}
	valid = valid && verify_rows(verifier, &position, slice->nrows);

	verifier->keys->offset = bitmap_offset(slice);
	for (size_t i = 0; i < nwords && valid; i++)
	{
		uint64 word;

		fann_stream_read(verifier->keys, &word, sizeof(word));
		valid = word == verifier->odd[i];
	}
	return valid;
}

uint64
fann_verify_ranges(const FannSegment *segment,
				   uint64 (*hash)(FannTerm key, uint32 row))
{
	Verifier verifier = {.segment = segment,
						 .rows = fann_stream_open(segment->file, 0),
						 .keys = fann_stream_open(segment->file, 0),
						 .odd = fann_new_bits(segment->trailer.nrows),
						 .hash = hash};

	for (uint64 i = 0; i < segment->nslices; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!verify_slice(&verifier, &segment->slices[i]))
			fann_file_damaged(segment->file, "keys out of order");
	}
	pfree(verifier.odd);
	return verifier.sum;
}
