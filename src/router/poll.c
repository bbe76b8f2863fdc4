/*
 * poll.c
 *	  Sample an index's rows, reading no others.
 *
 * We take one row at random from each stretch of equal length.  Segments are in
 * cell order, so every part of the space gets its share.
 */
#include "postgres.h"

#include "common/int.h"

#include "router/poll.h"
#include "store/rowset.h"
#include "store/stream.h"
#include "store/term.h"

#define MAX_ROWS	   10000
#define MAX_CODE_BYTES ((size_t) 8 * 1024 * 1024)
#define MAX_BEARERS	   (1 << 18)

#define ST_SORT			 sort_bearers
#define ST_ELEMENT_TYPE	 FannBearer
#define ST_COMPARE(a, b) pg_cmp_u64((a)->label, (b)->label)
#define ST_SCOPE		 static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
draw_next(FannPoll *poll)
{
	uint64 start = (uint64) (poll->drawn * poll->step);
	uint64 end = (uint64) (++poll->drawn * poll->step);

	poll->next = pg_prng_uint64_range(&poll->random, start, end - 1);
}

/* The tail's entries must come first, then the segments. */
FannPoll *
fann_poll_begin(const FannMeta *meta)
{
	FannPoll *poll = palloc0_object(FannPoll);
	int		  dims = meta->space.dims;
	double	  most_rows = (double) (meta->tail_last - meta->tail_first + 1) *
						  FANN_PAYLOAD_SIZE / (double) fann_entry_size(dims, 0);

	for (uint32 i = 0; i < meta->nsegments; i++)
		most_rows += meta->segments[i].nrows;
	poll->dims = dims;
	poll->capacity = Min(MAX_ROWS, MAX_CODE_BYTES / fann_code_size(dims));
	poll->codes = palloc(poll->capacity * fann_code_size(dims));
	poll->step = Max(most_rows / poll->capacity, 1);
	poll->bearers = palloc_array(FannBearer, MAX_BEARERS);
	poll->hash_limit = FANN_TERM_HASHES;
	pg_prng_seed(&poll->random, 0);
	draw_next(poll);
	return poll;
}

/* Forget half the labels, so that those that remain have all their rows. */
static void
thin_out_labels(FannPoll *poll)
{
	uint32 kept = 0;

	poll->hash_limit /= 2;
	for (uint32 i = 0; i < poll->nbearers; i++)
	{
		if (fann_term_hash(poll->bearers[i].label) < poll->hash_limit)
			poll->bearers[kept++] = poll->bearers[i];
	}
	poll->nbearers = kept;
}

static void
take_row(FannPoll *poll, const FannEntry *entry)
{
	const FannRow *row = fann_entry_row(entry);

	if (row->kind != FANN_ROW_RANKED || poll->count == poll->capacity)
		return;
	for (uint32 i = 0; i < entry->nterms; i++)
	{
		FannTerm term = entry->terms[i];

		if (fann_term_kind(term) == FANN_TERM_LABEL &&
			fann_term_hash(term) < poll->hash_limit)
			poll->bearers[poll->nbearers++] = (FannBearer) {term, poll->count};
		while (poll->nbearers == MAX_BEARERS)
			thin_out_labels(poll);
	}
	memcpy(fann_polled_code(poll, poll->count++), fann_row_code(row),
		   fann_code_size(poll->dims));
}

void
fann_poll_entry(FannPoll *poll, const FannEntry *entry)
{
	if (poll->next == poll->passed++)
	{
		take_row(poll, entry);
		draw_next(poll);
	}
}

void
fann_poll_segment(FannPoll *poll, const FannSegment *segment)
{
	FannEntryStream *entries = fann_entries_open(segment);

	for (; poll->next < poll->passed + segment->trailer.nrows; draw_next(poll))
	{
		uint32 row = poll->next - poll->passed;

		if (segment->dead == NULL || !fann_test_bit(segment->dead, row))
			take_row(poll, fann_read_entry(entries, row));
	}
	poll->passed += segment->trailer.nrows;
}

static bool
is_pseudo_label(FannTerm label)
{
	for (int n = 0; n < INDEX_MAX_KEYS; n++)
	{
		if (label == fann_pseudo_label(n))
			return true;
	}
	return false;
}

void
fann_poll_end(FannPoll *poll)
{
	const FannBearer *bearers = poll->bearers;

	sort_bearers(poll->bearers, poll->nbearers);
	for (uint32 start = 0, end = 0; start < poll->nbearers; start = end)
	{
		while (end < poll->nbearers &&
			   bearers[end].label == bearers[start].label)
			end++;
		if (end - start > FANN_POLL_NEIGHBOURS &&
			!is_pseudo_label(bearers[start].label))
		{
			FannPolledLabel *label = palloc_object(FannPolledLabel);

			*label = (FannPolledLabel) {&bearers[start], end - start};
			poll->labels = lappend(poll->labels, label);
		}
	}
}
