/*
 * sample.c
 *	  Make up filters like those that users will send.
 *
 * Labels are drawn from random rows, so those of an AND occur together, and
 * each filter is filed under the band that it turns out to be in.  A range runs
 * between keys of those rows, and counts as the OR of the values in it.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "engine/engine.h"
#include "router/sample.h"
#include "store/posting.h"
#include "store/stream.h"
#include "store/term.h"

#define SAMPLED_ROWS		   1024
#define ATTEMPTS_PER_PREDICATE 1024
#define FILTERS_PER_GROUP	   64
#define MAX_AND_LABELS		   3
#define MAX_OR_LABELS		   16

/* Of a row with many labels, this many are enough to draw from. */
#define MAX_KEPT_LABELS 16

typedef struct SampledRow
{
	FannTerm set; /* or 0 */
	FannTerm key; /* likewise */
	int		 nlabels;
	FannTerm labels[MAX_KEPT_LABELS];
} SampledRow;

typedef struct Sampler
{
	pg_prng_state *random;
	SampledRow	  *rows;
	int			   nrows;
	FannTerm	  *keys; /* the rows', distinct and ascending */
	int			   nkeys;
} Sampler;

static uint32
draw(Sampler *sampler, uint32 count)
{
	return pg_prng_uint64_range(sampler->random, 0, count - 1);
}

static void
sample_row(Sampler *sampler, const FannEntry *entry)
{
	SampledRow *row = &sampler->rows[sampler->nrows];
	uint32		nsets = 0;
	uint32		nkeys = 0;
	uint32		nlabels = 0;

	for (uint32 i = 0; i < entry->nterms; i++)
	{
		FannTerm term = entry->terms[i];

		if (fann_term_kind(term) == FANN_TERM_SET &&
			draw(sampler, ++nsets) == 0)
			row->set = term;
		else if (fann_term_is_key(term) && term != fann_key_field(term) &&
				 draw(sampler, ++nkeys) == 0)
			row->key = term;
		else if (fann_term_kind(term) == FANN_TERM_LABEL)
		{
			uint32 slot = ++nlabels <= MAX_KEPT_LABELS ? nlabels - 1 :
														 draw(sampler, nlabels);

			if (slot < MAX_KEPT_LABELS)
				row->labels[slot] = term;
		}
	}
	row->nlabels = (int) Min(nlabels, MAX_KEPT_LABELS);
	if (row->key != 0)
		sampler->keys[sampler->nkeys++] = row->key;
	sampler->nrows += nlabels > 0 || nkeys > 0;
}

/* A range around a sampled key, as likely to be narrow as wide. */
static FannFilter *
draw_range(Sampler *sampler, FannTerm key)
{
	const FannTerm *keys = sampler->keys;
	uint32			nkeys = sampler->nkeys;
	uint32			first = fann_find_term(keys, nkeys, fann_key_field(key));
	uint32			own = fann_find_term(keys, nkeys, key);
	uint32 reach = nkeys >> draw(sampler, pg_leftmost_one_pos32(nkeys) + 1);
	uint32 before = draw(sampler, reach);
	uint32 high = own + draw(sampler, reach);

	while (high >= nkeys || fann_key_field(keys[high]) > key)
		high--;
	return fann_filter_of_range(
		(FannRange) {keys[own - Min(before, own - first)], keys[high]});
}

/* A row's range, alone or with one of its labels.  NULL if it has none. */
static FannFilter *
draw_range_filter(Sampler *sampler, FannPredicate predicate)
{
	const SampledRow *row = &sampler->rows[draw(sampler, sampler->nrows)];
	FannFilter		 *label;

	if (row->key == 0)
		return NULL;
	if (predicate == FANN_PREDICATE_OR)
		return draw_range(sampler, row->key);
	if (predicate != FANN_PREDICATE_AND || row->nlabels == 0)
		return NULL;
	label = fann_filter_of_term(row->labels[draw(sampler, row->nlabels)]);
	return fann_filter_combine(
		FANN_FILTER_AND, list_make2(label, draw_range(sampler, row->key)));
}

/* NULL if the rows drawn cannot make one. */
static FannFilter *
draw_filter(Sampler *sampler, FannPredicate predicate)
{
	const SampledRow *row = &sampler->rows[draw(sampler, sampler->nrows)];
	FannTerm		 *terms = palloc_array(FannTerm, MAX_OR_LABELS);
	int				  count = 1;
	FannFilter		 *filter;

	if (predicate == FANN_PREDICATE_EQUALITY)
		return row->set ? fann_filter_of_term(row->set) : NULL;
	if (predicate == FANN_PREDICATE_AND)
		count = 2 + (int) draw(sampler, MAX_AND_LABELS - 1);
	else if (predicate == FANN_PREDICATE_OR)
		count = 2 + (int) draw(sampler, 1 + draw(sampler, MAX_OR_LABELS - 1));

	for (int i = 0; i < count; i++)
	{
		if (row->nlabels == 0)
			return NULL;
		terms[i] = row->labels[draw(sampler, row->nlabels)];
		if (predicate == FANN_PREDICATE_OR)
			row = &sampler->rows[draw(sampler, sampler->nrows)];
	}
	filter = fann_filter_of_terms(
		predicate == FANN_PREDICATE_OR ? FANN_FILTER_OR : FANN_FILTER_AND, 0,
		terms, fann_sort_terms(terms, count));
	return fann_filter_predicate(filter) == predicate ? filter : NULL;
}

/* Is it a label and a range that takes nothing away, as on the same column? */
static bool
range_is_idle(FannSegment *segment, const FannFilter *filter, uint32 nmatches)
{
	return filter->nterms == 1 && list_length(filter->children) == 1 &&
		   ((FannFilter *) linitial(filter->children))->kind ==
			   FANN_FILTER_RANGE &&
		   fann_filter_matches(fann_filter_of_term(filter->terms[0]), segment)
				   .count == nmatches;
}

/* File a filter under its band, if it has a ranked match and there is room. */
static void
file_filter(FannFilterSample *sample, FannSegment *segment, FannFilter *filter,
			MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	FannRowSet	  matches = fann_filter_matches(filter, segment);
	List		**group = &sample->filters[fann_filter_predicate(filter)]
										  [fann_band(segment, matches.count)];
	uint32		  from = 0;
	uint32		  row;
	bool wanted = list_length(*group) < FILTERS_PER_GROUP &&
				  fann_rowset_read(&matches, &from, segment->trailer.nranked,
								   &row, 1) > 0 &&
				  !range_is_idle(segment, filter, matches.count);

	MemoryContextSwitchTo(caller);
	if (wanted)
		*group = lappend(*group, filter);
	MemoryContextReset(scratch);
	fann_limit_postings(segment);
}

/* Take from each list in turn, going round the shorter one again. */
static List *
interleave(List *a, List *b)
{
	List *result = NIL;

	if (a == NIL || b == NIL)
		return list_concat(a, b);
	for (int i = 0; i < Max(list_length(a), list_length(b)); i++)
	{
		result = lappend(result, list_nth(a, i % list_length(a)));
		result = lappend(result, list_nth(b, i % list_length(b)));
	}
	return result;
}

/* Give the filters that engines were built for half of their groups. */
static void
add_favored_filters(FannFilterSample *sample, FannSegment *segment,
					MemoryContext scratch)
{
	FannFilterSample favored = {0};

	for (int id = 0; id < fann_nengines; id++)
	{
		const FannEngine *engine = fann_engines[id];

		if (engine->favored_filters == NULL ||
			segment->trailer.engines[id] == 0)
			continue;
		foreach_ptr(FannFilter, filter,
					engine->favored_filters(fann_engine_state(engine, segment)))
			file_filter(&favored, segment, filter, scratch);
	}
	for (int predicate = 0; predicate < FANN_NPREDICATES; predicate++)
	{
		for (int band = 0; band < FANN_NBANDS; band++)
			sample->filters[predicate][band] =
				interleave(sample->filters[predicate][band],
						   favored.filters[predicate][band]);
	}
}

FannFilterSample *
fann_sample_filters(FannSegment *segment, pg_prng_state *random)
{
	FannFilterSample *sample = palloc0_object(FannFilterSample);
	MemoryContext	  scratch =
		AllocSetContextCreate(CurrentMemoryContext, "fannroute filter sample",
							  ALLOCSET_DEFAULT_SIZES);
	FannEntryStream *entries = fann_entries_open(segment);
	uint32			 nranked = segment->trailer.nranked;
	uint32			 nsamples = Min(nranked, SAMPLED_ROWS);
	Sampler			 sampler = {random, palloc0_array(SampledRow, nsamples)};

	sampler.keys = palloc_array(FannTerm, nsamples);
	for (uint32 i = 0; i < nsamples; i++)
		sample_row(&sampler,
				   fann_read_terms(entries, (uint64) i * nranked / nsamples));
	sampler.nkeys = fann_sort_terms(sampler.keys, sampler.nkeys);

	file_filter(sample, segment, fann_filter_combine(FANN_FILTER_AND, NIL),
				scratch);
	for (FannPredicate predicate = FANN_PREDICATE_LABEL;
		 predicate < FANN_NPREDICATES; predicate++)
	{
		for (int i = 0; i < Min(ATTEMPTS_PER_PREDICATE, sampler.nrows); i++)
		{
			FannFilter *filter = NULL;

			if (i % 2 == 1 && sampler.nkeys > 0)
				filter = draw_range_filter(&sampler, predicate);
			if (filter == NULL)
				filter = draw_filter(&sampler, predicate);
			fann_pause();
			if (filter)
				file_filter(sample, segment, filter, scratch);
		}
	}
	add_favored_filters(sample, segment, scratch);
	MemoryContextDelete(scratch);
	return sample;
}
