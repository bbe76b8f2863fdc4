/*
 * filter.c
 *	  Simplify filters, and apply them to entries and to segments.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/filter.h"
#include "store/posting.h"
#include "store/term.h"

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
	if (result->nterms == 0 && list_length(result->children) == 1)
		return linitial(result->children);
	return result;
}

bool
fann_filter_passes(const FannFilter *filter, const FannEntry *entry)
{
	uint32 common = count_common_terms(filter->terms, filter->nterms,
									   entry->terms, entry->nterms);
	bool   decisive = filter->kind == FANN_FILTER_OR;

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

/* A row is a subset if it has as many of the terms as it has labels. */
static FannRowSet
match_subset(const FannFilter *filter, FannSegment *segment)
{
	uint32	nrows = segment->trailer.nrows;
	uint32 *common = palloc0_array(uint32, nrows);
	uint64 *bits = fann_new_bits(nrows);
	uint32	most = 0;
	uint32	rows[256];
	uint32	count;

	for (int i = 0; i < filter->nterms; i++)
	{
		FannRowSet set = fann_posting(segment, filter->terms[i]);
		uint32	   from = 0;

		CHECK_FOR_INTERRUPTS();
		while ((count =
					fann_rowset_read(&set, &from, nrows, rows, lengthof(rows))))
		{
			for (uint32 j = 0; j < count; j++)
			{
				common[rows[j]]++;
				most = Max(most, common[rows[j]]);
			}
		}
	}
	for (uint32 size = 0; size <= most; size++)
	{
		FannRowSet set =
			fann_posting(segment, fann_size_term(filter->column, (int) size));
		uint32 from = 0;

		CHECK_FOR_INTERRUPTS();
		while ((count =
					fann_rowset_read(&set, &from, nrows, rows, lengthof(rows))))
		{
			for (uint32 j = 0; j < count; j++)
			{
				if (common[rows[j]] == size)
					fann_set_bit(bits, rows[j]);
			}
		}
	}
	pfree(common);
	return fann_rowset_from_bits(nrows, bits);
}

static FannJoin *
join_terms(const FannFilter *filter, FannSegment *segment)
{
	return fann_join(segment, filter->kind == FANN_FILTER_OR, filter->terms,
					 filter->nterms);
}

/* NULL unless the filter is an AND or OR of terms alone. */
FannJoin *
fann_filter_join(const FannFilter *filter, FannSegment *segment)
{
	if ((filter->kind != FANN_FILTER_AND && filter->kind != FANN_FILTER_OR) ||
		filter->children != NIL)
		return NULL;
	return join_terms(filter, segment);
}

static FannRowSet
match(const FannFilter *filter, FannSegment *segment)
{
	uint32		nrows = segment->trailer.nrows;
	FannRowSet	result = fann_all_rows(nrows);
	FannRowSet *sets;
	int			nsets = 0;

	check_stack_depth();
	if (filter->kind == FANN_FILTER_SUBSET)
		return match_subset(filter, segment);

	if (filter->kind == FANN_FILTER_AND)
	{
		foreach_ptr(FannFilter, child, filter->children)
			result = fann_rowset_intersect(result, match(child, segment));
		return fann_join_intersect(join_terms(filter, segment), result);
	}
	sets = palloc_array(FannRowSet, 1 + list_length(filter->children));
	sets[nsets++] = fann_join_rows(join_terms(filter, segment));
	foreach_ptr(FannFilter, child, filter->children)
		sets[nsets++] = match(child, segment);
	return fann_rowset_unite(nrows, sets, nsets);
}

/* The live rows that pass, which may share memory with cached postings. */
FannRowSet
fann_filter_matches(const FannFilter *filter, FannSegment *segment)
{
	FannRowSet matches = match(filter, segment);

	return segment->dead ? fann_rowset_subtract(matches, segment->dead) :
						   matches;
}
