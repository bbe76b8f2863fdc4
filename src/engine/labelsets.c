/*
 * labelsets.c
 *	  The labels of each ranked row of a segment, in memory, for builds.
 *
 * Labels are the terms of kind FANN_TERM_LABEL, of all columns alike.  They
 * come from the postings, so those that are left out cost next to nothing.
 *
 * This takes 8 bytes a row, 4 for each label of a row, and 32 a label.
 */
#include "postgres.h"

#include "common/int.h"

#include "engine/labelsets.h"
#include "store/posting.h"
#include "store/stream.h"
#include "store/term.h"

/* A label's ranked rows, in new memory.  Counts them. */
static uint32 *
read_rows(const FannSegment *segment, FannLabel *label)
{
	FannRowSet set = fann_read_posting(segment, &label->item);
	uint32	  *rows = palloc_array(uint32, set.count);
	uint32	   from = 0;

	label->nrows = fann_rowset_read(&set, &from, segment->trailer.nranked, rows,
									set.count);
	fann_rowset_free(&set);
	fann_pause();
	return rows;
}

/* List the terms with enough rows, of the kinds up to the last. */
static void
choose_labels(FannLabelSets *sets, FannTermKind last_kind, uint32 min_rows)
{
	const FannSegment *segment = sets->segment;
	FannStream		  *dictionary =
		fann_stream_open(segment->file, segment->trailer.dictionary);
	size_t capacity = 64;

	sets->labels = palloc_array(FannLabel, capacity);
	for (uint64 i = 0; i < segment->trailer.nterms; i++)
	{
		FannLabel label;

		fann_stream_read(dictionary, &label.item, sizeof(label.item));
		if (fann_term_kind(label.item.term) > last_kind)
			break;
		if (label.item.count < min_rows)
			continue;
		pfree(read_rows(segment, &label));
		if (label.nrows < min_rows)
			continue;
		if (sets->nlabels == capacity)
		{
			capacity *= 2;
			sets->labels =
				repalloc_huge(sets->labels, capacity * sizeof(FannLabel));
		}
		sets->labels[sets->nlabels++] = label;
	}
	pfree(dictionary);
}

static int
compare_labels(const void *a, const void *b)
{
	const FannLabel *first = a;
	const FannLabel *second = b;

	if (first->nrows != second->nrows)
		return pg_cmp_u32(second->nrows, first->nrows);
	return pg_cmp_u64(first->item.term, second->item.term);
}

static void
drop_commonest(FannLabelSets *sets, uint64 max_pairs)
{
	uint32 first = sets->nlabels;

	while (first > 0 && sets->labels[first - 1].nrows <= max_pairs)
		max_pairs -= sets->labels[--first].nrows;
	sets->labels += first;
	sets->nlabels -= first;
}

static FannLabelSets *
load_sets(const FannSegment *segment, FannTermKind last_kind, uint32 min_rows,
		  uint64 max_pairs)
{
	FannLabelSets *sets = palloc0_object(FannLabelSets);
	uint32		   nrows = segment->trailer.nranked;

	sets->segment = segment;
	choose_labels(sets, last_kind, Max(min_rows, 1));
	qsort(sets->labels, sets->nlabels, sizeof(FannLabel), compare_labels);
	drop_commonest(sets, max_pairs);

	sets->starts = palloc0_array(uint64, nrows + 1);
	for (uint32 label = 0; label < sets->nlabels; label++)
	{
		uint32 *rows = fann_label_rows(sets, label);

		for (uint32 i = 0; i < sets->labels[label].nrows; i++)
			sets->starts[rows[i]]++;
		pfree(rows);
	}

	/* Fill each row's ids from their end, which moves back to their start. */
	for (uint32 row = 0; row < nrows; row++)
		sets->starts[row + 1] += sets->starts[row];
	sets->ids =
		palloc_extended(sets->starts[nrows] * sizeof(uint32), MCXT_ALLOC_HUGE);
	for (uint32 label = sets->nlabels; label-- > 0;)
	{
		uint32 *rows = fann_label_rows(sets, label);

		for (uint32 i = 0; i < sets->labels[label].nrows; i++)
			sets->ids[--sets->starts[rows[i]]] = label;
		pfree(rows);
	}
	return sets;
}

/* Load the labels that are on at least min_rows ranked rows, and on some. */
FannLabelSets *
fann_load_label_sets(const FannSegment *segment, uint32 min_rows)
{
	return load_sets(segment, FANN_TERM_LABEL, min_rows, PG_UINT64_MAX);
}

/*
 * Likewise, but an array's whole set counts as a label too, and the commonest
 * are left out until the rows have at most max_pairs labels in all.
 */
FannLabelSets *
fann_load_term_sets(const FannSegment *segment, uint32 min_rows,
					uint64 max_pairs)
{
	return load_sets(segment, FANN_TERM_SET, min_rows, max_pairs);
}

/* A label's ranked rows, ascending, in new memory. */
uint32 *
fann_label_rows(const FannLabelSets *sets, uint32 label)
{
	FannLabel copy = sets->labels[label];

	return read_rows(sets->segment, &copy);
}
