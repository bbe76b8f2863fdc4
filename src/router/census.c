/*
 * census.c
 *	  Count labels and label sets from the segments' dictionaries.
 *
 * When there are too many, we count only those whose hash is below a limit.
 * That is a fair sample, the same in every segment, and it comes first in each
 * dictionary, so we need not read the rest.
 */
#include "postgres.h"

#include "router/census.h"
#include "store/rowset.h"
#include "store/stream.h"
#include "store/term.h"

#define MAX_COUNTED_LABELS 225000
#define MAX_COUNTED_SETS   50000

/* Past this many, dead rows are taken to be like the live ones. */
#define MAX_DEAD_ROWS_READ 10000

typedef struct TermCount
{
	FannTerm term;
	float	 rows;
	char	 status;
} TermCount;

#define SH_PREFIX				counts
#define SH_ELEMENT_TYPE			TermCount
#define SH_KEY_TYPE				FannTerm
#define SH_KEY					term
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b)	((a) == (b))
#define SH_SCOPE				static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* The terms of one kind. */
typedef struct Tally
{
	FannTerm	 first; /* those from here up to first + hash_limit count */
	uint64		 hash_limit;
	uint32		 max_terms;
	counts_hash *counts;
} Tally;

struct FannCensus
{
	int64  nrows;
	uint32 dead_rows_read;
	Tally  labels;
	Tally  sets;
};

static Tally
begin_tally(FannTermKind kind, uint32 max_terms)
{
	return (Tally) {(FannTerm) kind * FANN_TERM_HASHES, FANN_TERM_HASHES,
					max_terms, counts_create(CurrentMemoryContext, 256, NULL)};
}

static bool
is_counted(const Tally *tally, FannTerm term)
{
	return term - tally->first < tally->hash_limit;
}

static void
halve_tally(Tally *tally)
{
	counts_iterator iterator;
	TermCount	   *counted;

	tally->hash_limit /= 2;
	counts_start_iterate(tally->counts, &iterator);
	while ((counted = counts_iterate(tally->counts, &iterator)) != NULL)
	{
		if (!is_counted(tally, counted->term))
			counts_delete_item(tally->counts, counted);
	}
}

static void
count_term(Tally *tally, FannTerm term, float rows)
{
	TermCount *counted;
	bool	   found;

	if (!is_counted(tally, term))
		return;
	counted = counts_insert(tally->counts, term, &found);
	counted->rows = found ? counted->rows + rows : rows;
	while (tally->counts->members > tally->max_terms)
		halve_tally(tally);
}

static void
count_row(FannCensus *census, const FannEntry *entry, float rows)
{
	for (uint32 i = 0; i < entry->nterms; i++)
	{
		count_term(&census->labels, entry->terms[i], rows);
		count_term(&census->sets, entry->terms[i], rows);
	}
}

static void
count_dictionary(Tally *tally, const FannSegment *segment, float weight)
{
	uint64		nterms = segment->trailer.nterms;
	uint32		fence = fann_find_term(segment->fences,
									   (nterms + FANN_ITEMS_PER_FENCE - 1) /
										   FANN_ITEMS_PER_FENCE,
									   tally->first);
	uint64		start = (uint64) (Max(fence, 1) - 1) * FANN_ITEMS_PER_FENCE;
	FannStream *stream =
		fann_stream_open(segment->file, segment->trailer.dictionary +
											start * sizeof(FannDictionaryItem));

	for (uint64 i = start; i < nterms; i++)
	{
		FannDictionaryItem item;

		fann_stream_read(stream, &item, sizeof(item));
		if (item.term >= tally->first + tally->hash_limit)
			break;
		count_term(tally, item.term, weight * (float) item.count);
	}
	pfree(stream);
}

static void
discount_dead_rows(FannCensus *census, const FannSegment *segment)
{
	FannEntryStream *entries = fann_entries_open(segment);

	for (uint32 row = 0; row < segment->trailer.nrows; row++)
	{
		if (fann_test_bit(segment->dead, row))
			count_row(census, fann_read_terms(entries, row), -1);
	}
	census->dead_rows_read += segment->ref.ndead;
}

FannCensus *
fann_census_begin(void)
{
	FannCensus *census = palloc0_object(FannCensus);

	census->labels = begin_tally(FANN_TERM_LABEL, MAX_COUNTED_LABELS);
	census->sets = begin_tally(FANN_TERM_SET, MAX_COUNTED_SETS);
	return census;
}

void
fann_census_entry(FannCensus *census, const FannEntry *entry)
{
	census->nrows++;
	count_row(census, entry, 1);
}

void
fann_census_segment(FannCensus *census, const FannSegment *segment)
{
	const FannSegmentRef *ref = &segment->ref;
	bool  exactly = census->dead_rows_read + ref->ndead <= MAX_DEAD_ROWS_READ;
	float weight =
		exactly ? 1 : (float) fann_live_rows(ref) / (float) ref->nrows;

	census->nrows += fann_live_rows(ref);
	count_dictionary(&census->labels, segment, weight);
	count_dictionary(&census->sets, segment, weight);
	if (exactly && ref->ndead > 0)
		discount_dead_rows(census, segment);
}

/* Sums over distinct terms. */
typedef struct Totals
{
	double terms;
	double shares; /* of the rows */
	double entropy;
} Totals;

static void
add_terms(Totals *totals, double terms, double share)
{
	totals->terms += terms;
	totals->shares += terms * share;
	totals->entropy -= terms * share * log(share);
}

static void
add_tally(Totals *totals, const Tally *tally, int64 nrows)
{
	double terms = (double) FANN_TERM_HASHES / (double) tally->hash_limit;
	counts_iterator	 iterator;
	const TermCount *counted;

	counts_start_iterate(tally->counts, &iterator);
	while ((counted = counts_iterate(tally->counts, &iterator)) != NULL)
	{
		if (counted->rows > 0)
			add_terms(totals, terms, counted->rows / (double) nrows);
	}
}

int64
fann_census_end(FannCensus *census, const FannPoll *poll,
				FannStatistics *statistics)
{
	Totals labels = {0};
	Totals sets = {0};

	if (census->nrows == 0)
		return 0;

	for (int n = 0; n < INDEX_MAX_KEYS; n++)
		counts_delete(census->labels.counts, fann_pseudo_label(n));

	/* A frequent label weighs too much to be left to the luck of its hash. */
	if (census->labels.hash_limit < FANN_TERM_HASHES)
	{
		foreach_ptr(FannPolledLabel, label, poll->labels)
		{
			counts_delete(census->labels.counts, label->bearers->label);
			add_terms(&labels, 1, (double) label->count / poll->count);
		}
	}
	add_tally(&labels, &census->labels, census->nrows);
	add_tally(&sets, &census->sets, census->nrows);
	counts_destroy(census->labels.counts);
	counts_destroy(census->sets.counts);

	statistics->label_cardinality = (int64) labels.terms;
	statistics->label_entropy = (float) labels.entropy;
	statistics->labels_per_row = (float) labels.shares;
	statistics->label_sets = (int64) sets.terms;
	return census->nrows;
}
