/*
 * ranges_verify.c
 *	  Check the order of a segment's keys, and the bitmaps of its slices.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/ranges.h"
#include "store/slice.h"
#include "store/stream.h"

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

/* Go on through a slice's rows from *next, up to an end that must lie ahead. */
static bool
verify_rows(Verifier *verifier, const FannSlice *slice, uint32 *next,
			uint32 end)
{
	if (end <= *next || end > slice->nrows)
		return false;
	for (; *next < end; (*next)++)
	{
		uint32 row;

		fann_stream_read(verifier->rows, &row, sizeof(row));
		if (row >= verifier->segment->trailer.nrows)
			return false;
		fann_flip_bit(verifier->odd, row);
		verifier->sum += verifier->hash(verifier->key, row);
	}
	return true;
}

static bool
verify_slice(Verifier *verifier, const FannSlice *slice)
{
	size_t nwords = fann_bit_words(verifier->segment->trailer.nrows);
	uint32 next = 0;
	bool   valid = slice->nkeys > 0;

	verifier->rows->offset = slice->offset;
	verifier->keys->offset = fann_slice_keys(slice);
	for (uint32 i = 0; i < slice->nkeys && valid; i++)
	{
		FannSliceKey stored;

		fann_stream_read(verifier->keys, &stored, sizeof(stored));
		valid = fann_whole_key(stored) > verifier->key &&
				(i > 0 ? verify_rows(verifier, slice, &next, stored.start) :
						 stored.start == 0 &&
							 fann_whole_key(stored) == slice->first_key);
		verifier->key = fann_whole_key(stored);
	}
	valid = valid && verify_rows(verifier, slice, &next, slice->nrows);

	verifier->keys->offset = fann_slice_bitmap(slice);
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
