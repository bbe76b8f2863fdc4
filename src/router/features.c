/*
 * features.c
 *	  Count the rows behind a filter, and behind each of its labels.
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "router/features.h"
#include "store/term.h"

typedef struct Counts
{
	const FannFilter *filter;
	const FannFilter *as_written; /* without its branch for opaque rows */
	List			 *labels;	  /* a filter for each */
	const FannFilter *all_labels;

	int64  rows;
	int64  matches;
	int64  with_all;
	int64 *with_each;
} Counts;

/* A range counts as one label, and a set as its labels, if they are known. */
static void
gather_labels(const FannFilter *filter, List **labels)
{
	check_stack_depth();
	if (filter->kind == FANN_FILTER_RANGE)
		*labels = lappend(*labels, fann_filter_of_range(filter->range));
	for (int i = 0; i < filter->nterms; i++)
	{
		if (fann_term_kind(filter->terms[i]) != FANN_TERM_SET ||
			filter->sets == NIL)
			*labels = lappend(*labels, fann_filter_of_term(filter->terms[i]));
	}
	foreach_ptr(FannFilter, set, filter->sets)
		gather_labels(set, labels);
	foreach_ptr(FannFilter, child, filter->children)
		gather_labels(child, labels);
}

static FannRange
terms_spanned(const FannFilter *label)
{
	return label->kind == FANN_FILTER_RANGE ?
			   label->range :
			   (FannRange) {label->terms[0], label->terms[0]};
}

static int
compare_labels(const ListCell *a, const ListCell *b)
{
	FannRange first = terms_spanned(lfirst(a));
	FannRange second = terms_spanned(lfirst(b));

	return first.low != second.low ? pg_cmp_u64(first.low, second.low) :
									 pg_cmp_u64(first.high, second.high);
}

static Counts
begin_counts(const FannFilter *filter)
{
	Counts counts = {.filter = filter,
					 .as_written = filter->plain ? filter->plain : filter};
	List  *labels = NIL;

	gather_labels(counts.as_written, &labels);
	list_sort(labels, compare_labels);
	for (int i = 0; i < list_length(labels); i++)
	{
		if (i == 0 || compare_labels(list_nth_cell(labels, i - 1),
									 list_nth_cell(labels, i)) != 0)
			counts.labels = lappend(counts.labels, list_nth(labels, i));
	}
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
		.predicate = fann_filter_predicate(counts->as_written),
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
