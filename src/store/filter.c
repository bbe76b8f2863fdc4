/*
 * filter.c
 *	  Simplify filters, and apply them to entries and to segments.
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "store/filter.h"
#include "store/posting.h"
#include "store/subset.h"
#include "store/term.h"

/* An OR of more children than this keeps only one's rows at a time. */
#define MAX_UNITED_SETS 8

static FannRowSet match(const FannFilter *filter, FannSegment *segment);

FannFilter *
fann_filter_of_terms(FannFilterKind kind, int column, FannTerm *terms,
					 int nterms)
{
	FannFilter *filter = palloc_object(FannFilter);

	*filter = (FannFilter) {kind, column, nterms, terms, NIL};
	return filter;
}

FannFilter *
fann_filter_of_term(FannTerm term)
{
	FannTerm *terms = palloc_object(FannTerm);

	*terms = term;
	return fann_filter_of_terms(FANN_FILTER_AND, 0, terms, 1);
}

/* The labels must be distinct and ascending. */
FannFilter *
fann_filter_of_set(int column, FannTerm *labels, int count)
{
	FannFilter *filter =
		fann_filter_of_term(fann_set_term(column, labels, count));

	filter->sets = list_make1(
		fann_filter_of_terms(FANN_FILTER_SUBSET, column, labels, count));
	return filter;
}

FannFilter *
fann_filter_of_range(FannRange range)
{
	FannFilter *filter = fann_filter_of_terms(FANN_FILTER_RANGE, 0, NULL, 0);

	filter->range = range;
	return filter;
}

FannFilter *
fann_constant_filter(bool passes)
{
	return fann_filter_of_terms(passes ? FANN_FILTER_AND : FANN_FILTER_OR, 0,
								NULL, 0);
}

static uint32
count_common_terms(const FannTerm *a, uint32 na, const FannTerm *b, uint32 nb)
{
	uint32 count = 0;

	if (na > nb)
		return count_common_terms(b, nb, a, na);
	for (uint32 i = 0; i < na; i++)
		count += fann_has_term(b, nb, a[i]);
	return count;
}

/* In an AND, replace "contains x, and is contained by x" with x's set term. */
static void
fold_set_equalities(FannFilter *filter)
{
	foreach_ptr(FannFilter, child, filter->children)
	{
		int kept = 0;

		if (child->kind != FANN_FILTER_SUBSET || child->nterms == 0 ||
			count_common_terms(child->terms, child->nterms, filter->terms,
							   filter->nterms) < (uint32) child->nterms)
			continue;
		for (int i = 0; i < filter->nterms; i++)
		{
			if (!fann_has_term(child->terms, child->nterms, filter->terms[i]))
				filter->terms[kept++] = filter->terms[i];
		}
		filter->terms[kept++] =
			fann_set_term(child->column, child->terms, child->nterms);
		filter->nterms = fann_sort_terms(filter->terms, kept);
		filter->sets = lappend(filter->sets, child);
		filter->children = foreach_delete_current(filter->children, child);
	}
}

static int
compare_ranges(const ListCell *a, const ListCell *b)
{
	return pg_cmp_u64(((const FannFilter *) lfirst(a))->range.low,
					  ((const FannFilter *) lfirst(b))->range.low);
}

/* Make one of a field's ranges in an AND, and of those that touch in an OR. */
static void
fold_ranges(FannFilter *filter)
{
	List	  *ranges = NIL;
	List	  *others = NIL;
	FannRange *last = NULL;

	foreach_ptr(FannFilter, child, filter->children)
	{
		if (child->kind == FANN_FILTER_RANGE)
			ranges = lappend(ranges, child);
		else
			others = lappend(others, child);
	}
	list_sort(ranges, compare_ranges);
	foreach_ptr(FannFilter, child, ranges)
	{
		FannRange next = child->range;
		bool	  same_field = last && last->low >= fann_key_field(next.low);

		if (same_field && filter->kind == FANN_FILTER_AND)
			*last = (FannRange) {next.low, Min(last->high, next.high)};
		else if (same_field && next.low <= last->high + 1)
			last->high = Max(last->high, next.high);
		else
		{
			others = lappend(others, fann_filter_of_range(next));
			last = &((FannFilter *) llast(others))->range;
		}
	}
	filter->children = others;
}

/* The AND or OR of filters, flattened, so that spelling does not matter. */
FannFilter *
fann_filter_combine(FannFilterKind kind, List *filters)
{
	FannFilter *result;
	size_t		max_terms = 0;

	if (list_length(filters) == 1)
		return linitial(filters);

	foreach_ptr(FannFilter, part, filters)
		max_terms += part->nterms;
	result =
		fann_filter_of_terms(kind, 0, palloc_array(FannTerm, max_terms), 0);
	foreach_ptr(FannFilter, part, filters)
	{
		int nparts = part->nterms + list_length(part->children);

		if (part->kind == FANN_FILTER_SUBSET ||
			part->kind == FANN_FILTER_RANGE ||
			(part->kind != kind && nparts > 1))
			result->children = lappend(result->children, part);
		else if (part->kind != kind && nparts == 0)
			return part;
		else
		{
			for (int i = 0; i < part->nterms; i++)
				result->terms[result->nterms++] = part->terms[i];
			result->children = list_concat(result->children, part->children);
			result->sets = list_concat(result->sets, part->sets);
		}
	}
	result->nterms = fann_sort_terms(result->terms, result->nterms);
	if (kind == FANN_FILTER_AND)
		fold_set_equalities(result);
	fold_ranges(result);
	if (result->nterms == 0 && list_length(result->children) == 1)
		return linitial(result->children);
	return result;
}

/*
 * Extend a filter that tests documents' terms to the opaque rows, which have
 * none.  lenient is the same filter with those tests taken as passed.
 */
FannFilter *
fann_filter_admit_opaque(FannFilter *plain, FannFilter *lenient)
{
	FannFilter *filter = fann_filter_of_terms(FANN_FILTER_OR, 0, NULL, 0);
	FannFilter *opaque = fann_filter_of_term(FANN_OPAQUE_TERM);

	filter->children =
		list_make2(plain, fann_filter_combine(FANN_FILTER_AND,
											  list_make2(opaque, lenient)));
	filter->plain = plain;
	return filter;
}

/* The simplest filter that passes the same rows of a segment. */
const FannFilter *
fann_filter_for_segment(const FannFilter *filter, FannSegment *segment)
{
	if (filter->plain && fann_posting(segment, FANN_OPAQUE_TERM).count == 0)
		return filter->plain;
	return filter;
}

static bool
has_key_in(const FannEntry *entry, FannRange range)
{
	FannTerm field = fann_key_field(range.low);
	uint32	 position = fann_find_term(entry->terms, entry->nterms, field);
	FannTerm key = position < entry->nterms ? entry->terms[position] : 0;

	return key == field || (key >= range.low && key <= range.high);
}

bool
fann_filter_passes(const FannFilter *filter, const FannEntry *entry)
{
	uint32 common = count_common_terms(filter->terms, filter->nterms,
									   entry->terms, entry->nterms);
	bool   decisive = filter->kind == FANN_FILTER_OR;

	if (filter->kind == FANN_FILTER_RANGE)
		return has_key_in(entry, filter->range);
	if (filter->kind == FANN_FILTER_SUBSET)
		return fann_has_term(entry->terms, entry->nterms,
							 fann_size_term(filter->column, (int) common));
	if (decisive ? common > 0 : common < (uint32) filter->nterms)
		return decisive;
	foreach_ptr(FannFilter, child, filter->children)
	{
		check_stack_depth();
		if (fann_filter_passes(child, entry) == decisive)
			return decisive;
	}
	return !decisive;
}

static bool
is_joined(const FannFilter *filter, const FannFilter *child)
{
	return filter->kind == FANN_FILTER_AND && child->kind == FANN_FILTER_RANGE;
}

/* A filter's own terms, and the ranges that it requires. */
static FannJoin *
join_parts(const FannFilter *filter, FannSegment *segment)
{
	FannJoin *join = fann_join(segment, filter->kind == FANN_FILTER_OR,
							   filter->terms, filter->nterms);

	if (filter->kind == FANN_FILTER_RANGE)
		fann_join_add_range(join, filter->range);
	foreach_ptr(FannFilter, child, filter->children)
	{
		if (is_joined(filter, child))
			fann_join_add_range(join, child->range);
	}
	return join;
}

/* NULL unless the filter is an OR of terms, or an AND of terms and ranges. */
FannJoin *
fann_filter_join(const FannFilter *filter, FannSegment *segment)
{
	foreach_ptr(FannFilter, child, filter->children)
	{
		if (!is_joined(filter, child))
			return NULL;
	}
	return filter->kind == FANN_FILTER_SUBSET ? NULL :
												join_parts(filter, segment);
}

static FannRowSet
match_any_of_few(const FannFilter *filter, FannSegment *segment)
{
	FannRowSet sets[1 + MAX_UNITED_SETS];
	int		   nsets = 0;

	sets[nsets++] = fann_join_rows(join_parts(filter, segment));
	foreach_ptr(FannFilter, child, filter->children)
		sets[nsets++] = match(child, segment);
	return fann_rowset_unite(segment->trailer.nrows, sets, nsets);
}

static FannRowSet
match_any_of_many(const FannFilter *filter, FannSegment *segment)
{
	uint32		  nrows = segment->trailer.nrows;
	uint64		 *bits = palloc_array(uint64, fann_bit_words(nrows));
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute union", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	fann_join_fill(join_parts(filter, segment), 0, nrows, bits);
	foreach_ptr(FannFilter, child, filter->children)
	{
		CHECK_FOR_INTERRUPTS();
		fann_rowset_add_to_bits(match(child, segment), 0, nrows, bits);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return fann_rowset_from_bits(nrows, bits);
}

static FannRowSet
match(const FannFilter *filter, FannSegment *segment)
{
	FannRowSet result = fann_all_rows(segment->trailer.nrows);

	check_stack_depth();
	if (filter->kind == FANN_FILTER_SUBSET)
		return fann_subset_rows(segment, filter->column, filter->terms,
								filter->nterms);
	if (filter->kind == FANN_FILTER_OR)
		return list_length(filter->children) <= MAX_UNITED_SETS ?
				   match_any_of_few(filter, segment) :
				   match_any_of_many(filter, segment);

	foreach_ptr(FannFilter, child, filter->children)
	{
		if (!is_joined(filter, child))
			result = fann_rowset_intersect(result, match(child, segment));
	}
	return fann_join_intersect(join_parts(filter, segment), result);
}

/* The live rows that pass, which may share memory with cached postings. */
FannRowSet
fann_filter_matches(const FannFilter *filter, FannSegment *segment)
{
	FannRowSet matches = match(filter, segment);

	return segment->dead ? fann_rowset_subtract(matches, segment->dead) :
						   matches;
}
