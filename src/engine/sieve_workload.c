/*
 * sieve_workload.c
 *	  Flatten filters, and tally them.
 */
#include "postgres.h"

#include "engine/sieve_workload.h"

#define TALLY_CAPACITY (2 * FANN_MAX_TALLIED)

/* The past counts for at most so many queries, so that a change shows. */
#define HISTORY_WINDOW 10000

static bool
append_group(FannFlatFilter *flat, const FannTerm *terms, int count)
{
	if (count == 0 || count > FANN_MAX_FLAT_TERMS - flat->nterms)
		return false;
	memcpy(flat->terms + flat->nterms, terms, count * sizeof(FannTerm));
	flat->nterms += count;
	flat->group_ends |= 1U << (flat->nterms - 1);
	return true;
}

/*
 * The result passes every row that the filter does: an AND loses the parts that
 * do not fit.  Returns false if nothing is left.
 */
bool
fann_flatten_filter(const FannFilter *filter, FannFlatFilter *flat)
{
	bool whole = true;

	if (filter->kind == FANN_FILTER_SUBSET)
		return false;
	*flat = (FannFlatFilter) {.kind = filter->kind};
	for (int i = 0; i < filter->nterms && whole; i++)
		whole = append_group(flat, &filter->terms[i], 1);
	foreach_ptr(FannFilter, child, filter->children)
		whole &= child->kind != FANN_FILTER_SUBSET && child->children == NIL &&
				 append_group(flat, child->terms, child->nterms);
	if (flat->nterms == 1)
		flat->kind = FANN_FILTER_AND;
	return flat->nterms > 0 && (whole || filter->kind == FANN_FILTER_AND);
}

bool
fann_flat_filter_is_valid(const FannFlatFilter *flat)
{
	return (flat->kind == FANN_FILTER_AND || flat->kind == FANN_FILTER_OR) &&
		   flat->nterms > 0 && flat->nterms <= FANN_MAX_FLAT_TERMS &&
		   flat->group_ends >> (flat->nterms - 1) == 1;
}

FannFilter *
fann_unflatten_filter(const FannFlatFilter *flat)
{
	FannFilterKind inner =
		flat->kind == FANN_FILTER_AND ? FANN_FILTER_OR : FANN_FILTER_AND;
	List *groups = NIL;
	List *terms = NIL;

	for (int i = 0; i < flat->nterms; i++)
	{
		terms = lappend(terms, fann_filter_of_term(flat->terms[i]));
		if (flat->group_ends & 1U << i)
		{
			groups = lappend(groups, fann_filter_combine(inner, terms));
			terms = NIL;
		}
	}
	return fann_filter_combine(flat->kind, groups);
}

static int
compare_filters(const void *a, const void *b)
{
	return memcmp(&((const FannTallied *) a)->filter,
				  &((const FannTallied *) b)->filter, sizeof(FannFlatFilter));
}

static int
compare_weights(const void *a, const void *b)
{
	double left = ((const FannTallied *) a)->weight;
	double right = ((const FannTallied *) b)->weight;

	return left > right ? -1 : left < right ? 1 : compare_filters(a, b);
}

/* Add up repeats, and keep the FANN_MAX_TALLIED heaviest, heaviest first. */
void
fann_tally_finish(FannTally *tally)
{
	FannTallied *items = tally->items;
	uint32		 kept = 1;

	if (tally->count == 0)
		return;
	qsort(items, tally->count, sizeof(FannTallied), compare_filters);
	for (uint32 i = 1; i < tally->count; i++)
	{
		if (compare_filters(&items[i], &items[kept - 1]) == 0)
			items[kept - 1].weight += items[i].weight;
		else
			items[kept++] = items[i];
	}
	qsort(items, kept, sizeof(FannTallied), compare_weights);
	tally->count = Min(kept, FANN_MAX_TALLIED);
}

/* The tally must have begun as zeroes. */
void
fann_tally_add(FannTally *tally, const FannFlatFilter *filter, double weight)
{
	if (tally->items == NULL)
		tally->items = palloc_array(FannTallied, TALLY_CAPACITY);
	if (tally->count == TALLY_CAPACITY)
		fann_tally_finish(tally);
	tally->items[tally->count++] = (FannTallied) {*filter, weight};
}

double
fann_tally_total(const FannTally *tally)
{
	double total = 0;

	for (uint32 i = 0; i < tally->count; i++)
		total += tally->items[i].weight;
	return total;
}

/* Add another tally's filters, with their weights scaled to some total. */
void
fann_tally_add_all(FannTally *tally, const FannTally *other, double total)
{
	double own_total = fann_tally_total(other);

	for (uint32 i = 0; i < other->count; i++)
	{
		double weight = other->items[i].weight * (total / own_total);

		if (weight > 0)
			fann_tally_add(tally, &other->items[i].filter, weight);
	}
}

FannTally
fann_extend_history(const FannTally *history, const FannTally *recent)
{
	FannTally result = {0};

	if (recent->count == 0)
		return *history;
	fann_tally_add_all(&result, history,
					   Min(fann_tally_total(history), HISTORY_WINDOW));
	fann_tally_add_all(&result, recent, fann_tally_total(recent));
	fann_tally_finish(&result);
	return result;
}
