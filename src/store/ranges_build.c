/*
 * ranges_build.c
 *	  Write a segment's rows in the order of their keys, cut into slices.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "store/ranges.h"
#include "store/slice.h"

/* Each slice costs a bit per row, so large segments get only a few more. */
#define FEWEST_SLICES_PER_FIELD 32
#define MOST_SLICES_PER_FIELD	64
#define MIN_SLICE_ROWS			256
#define AMPLE_SLICE_ROWS		32768

struct FannRangeWriter
{
	FannWriter	  *writer;
	uint32		   nrows;
	uint32		   slice_rows; /* enough for a cut */
	uint64		  *odd;
	FannTerm	   last_key;
	FannSlice	   slice; /* under way */
	StringInfoData keys;  /* its FannSliceKeys */
	StringInfoData slices;
};

FannRangeWriter *
fann_ranges_begin(FannWriter *writer, uint32 nrows)
{
	FannRangeWriter *state = palloc0_object(FannRangeWriter);

	state->writer = writer;
	state->nrows = nrows;
	state->slice_rows =
		Min(nrows / FEWEST_SLICES_PER_FIELD,
			Max(nrows / MOST_SLICES_PER_FIELD, AMPLE_SLICE_ROWS));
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
	fann_write(writer, padding, fann_slice_bitmap(slice) - writer->file.size);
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
	FannSlice	*slice = &state->slice;
	uint32		 enough = Max(state->slice_rows, MIN_SLICE_ROWS);
	FannSliceKey stored = {key >> 32, (uint32) key};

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
	fann_flip_bit(state->odd, row);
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
