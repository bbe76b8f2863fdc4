/*
 * features.c
 *	  Count the rows behind a filter, and behind each of its labels.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "router/features.h"
#include "store/term.h"

typedef struct Counts
{
	const FannFilter *filter;
	List			 *labels; /* a filter for each */
	const FannFilter *all_labels;

	int64  rows;
	int64  matches;
	int64  with_all;
	int64 *with_each;
} Counts;

static void
gather_terms(const FannFilter *filter, StringInfo terms)
{
	check_stack_depth();
	for (int i = 0; i < filter->nterms; i++)
	{
		/* A set counts as its labels, where they are known. */
		if (fann_term_kind(filter->terms[i]) != FANN_TERM_SET ||
			filter->sets == NIL)
			appendBinaryStringInfoNT(terms, &filter->terms[i],
									 sizeof(FannTerm));
	}
	foreach_ptr(FannFilter, set, filter->sets)
		gather_terms(set, terms);
	foreach_ptr(FannFilter, child, filter->children)
		gather_terms(child, terms);
}

static Counts
begin_counts(const FannFilter *filter)
{
	Counts		   counts = {.filter = filter};
	StringInfoData gathered;
	FannTerm	  *terms;
	int			   nterms;

	initStringInfo(&gathered);
	gather_terms(filter, &gathered);
	terms = (FannTerm *) gathered.data;
	nterms = fann_sort_terms(terms, gathered.len / (int) sizeof(FannTerm));
	for (int i = 0; i < nterms; i++)
		counts.labels = lappend(counts.labels, fann_filter_of_term(terms[i]));
	counts.all_labels = fann_filter_combine(FANN_FILTER_AND, counts.labels);
	counts.with_each = palloc0_array(int64, list_length(counts.labels));
	return counts;
}

static void
count_segment(Counts *counts, FannSegment *segment)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute features", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	counts->rows += fann_live_rows(&segment->ref);
	counts->matches += fann_filter_matches(counts->filter, segment).count;
	counts->with_all += fann_filter_matches(counts->all_labels, segment).count;
	foreach_ptr(FannFilter, label, counts->labels)
	{
		MemoryContextReset(scratch);
		counts->with_each[foreach_current_index(label)] +=
			fann_filter_matches(label, segment).count;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static bool
count_tail_entry(const FannEntry *entry, void *arg)
{
	Counts *counts = arg;

	counts->rows++;
	counts->matches += fann_filter_passes(counts->filter, entry);
	counts->with_all += fann_filter_passes(counts->all_labels, entry);
	foreach_ptr(FannFilter, label, counts->labels)
		counts->with_each[foreach_current_index(label)] +=
			fann_filter_passes(label, entry);
	return false;
}

static float
share(const Counts *counts, int64 rows)
{
	return counts->rows > 0 ? (float) rows / (float) counts->rows : NAN;
}

static FannQueryFeatures
summarize(const Counts *counts)
{
	FannQueryFeatures features = {
		.predicate = fann_filter_predicate(counts->filter),
		.labels = list_length(counts->labels),
		.selectivity = share(counts, counts->matches),
		.min_frequency = NAN,
		.max_frequency = NAN,
		.mean_frequency = NAN,
		.cooccurrence = share(counts, counts->with_all)};
	int64 sum = 0;

	for (int i = 0; i < features.labels; i++)
	{
		float frequency = share(counts, counts->with_each[i]);

		features.min_frequency = fminf(features.min_frequency, frequency);
		features.max_frequency = fmaxf(features.max_frequency, frequency);
		sum += counts->with_each[i];
	}
	if (features.labels > 0)
		features.mean_frequency = share(counts, sum) / (float) features.labels;
	return features;
}

FannQueryFeatures
fann_segment_features(const FannFilter *filter, FannSegment *segment)
{
	Counts counts = begin_counts(filter);

	count_segment(&counts, segment);
	return summarize(&counts);
}

bool
fann_store_features(const FannFilter *filter, FannStore *store,
					FannQueryFeatures *features)
{
	Counts			counts = begin_counts(filter);
	FannTailVisitor visitor = {.entry = count_tail_entry, .arg = &counts};
	FannTailWalk	walk =
		fann_tail_walk(store->index, store->meta, FANN_TAIL_SEARCH, visitor);

	fann_tail_run(&walk);
	for (int i = 0; i < store->nsegments && !fann_store_overtaken(store); i++)
		count_segment(&counts, store->segments[i]);
	*features = summarize(&counts);
	return !walk.overtaken && !fann_store_overtaken(store);
}
