/*
 * filter.h
 *	  A query's conditions on the filter columns, over terms.
 *
 * A filter passes every row that its conditions do, and may pass more.
 */
#ifndef FANN_FILTER_H
#define FANN_FILTER_H

#include "nodes/pg_list.h"

#include "store/join.h"
#include "store/key.h"

typedef enum FannFilterKind
{
	FANN_FILTER_AND,	/* all the terms and children; of none, true */
	FANN_FILTER_OR,		/* any of them; of none, false */
	FANN_FILTER_SUBSET, /* the column's array has no label but the terms */
	FANN_FILTER_RANGE,	/* a key is in the range */
} FannFilterKind;

typedef struct FannFilter
{
	FannFilterKind kind;
	int			   column; /* of a subset */
	int			   nterms;
	FannTerm	  *terms; /* distinct and ascending */
	List		  *children;
	List	 *sets; /* a subset of its labels for each set term, if known */
	FannRange range;

	/* An equal filter for rows that are not opaque, or NULL. */
	const struct FannFilter *plain;
} FannFilter;

extern FannFilter *fann_filter_of_terms(FannFilterKind kind, int column,
										FannTerm *terms, int nterms);
extern FannFilter *fann_filter_of_term(FannTerm term);
extern FannFilter *fann_filter_of_set(int column, FannTerm *labels, int count);
extern FannFilter *fann_filter_of_range(FannRange range);
extern FannFilter *fann_constant_filter(bool passes);
extern FannFilter *fann_filter_combine(FannFilterKind kind, List *filters);
extern FannFilter *fann_filter_admit_opaque(FannFilter *plain,
											FannFilter *lenient);

extern const FannFilter *fann_filter_for_segment(const FannFilter *filter,
												 FannSegment	  *segment);
extern bool fann_filter_passes(const FannFilter *filter,
							   const FannEntry	*entry);
extern FannJoin *fann_filter_join(const FannFilter *filter,
								  FannSegment	   *segment);
extern FannRowSet fann_filter_matches(const FannFilter *filter,
									  FannSegment	   *segment);

#endif
