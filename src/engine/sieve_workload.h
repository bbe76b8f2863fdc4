/*
 * sieve_workload.h
 *	  The filters that sieve fits its graphs to.
 */
#ifndef FANN_SIEVE_WORKLOAD_H
#define FANN_SIEVE_WORKLOAD_H

#include "store/filter.h"

#define FANN_MAX_FLAT_TERMS 30
#define FANN_MAX_TALLIED	1024

/* Fewer rows are as quickly scanned as walked, so they get no graph. */
#define FANN_SIEVE_MIN_ROWS 400

/*
 * A filter of fixed size: an AND of ORs of terms, or an OR of ANDs.  Unused
 * terms are zero, so two can be compared as bytes.  Stored on disk.
 */
typedef struct FannFlatFilter
{
	uint16	 kind;
	uint16	 nterms;
	uint32	 group_ends; /* a bit per term */
	FannTerm terms[FANN_MAX_FLAT_TERMS];
} FannFlatFilter;

/* Stored on disk. */
typedef struct FannTallied
{
	FannFlatFilter filter;
	double		   weight;
} FannTallied;

StaticAssertDecl(sizeof(FannTallied) == 256, "FannTallied changed");

/* Weighted filters, of which the lightest are dropped when there are many. */
typedef struct FannTally
{
	FannTallied *items;
	uint32		 count;
} FannTally;

typedef struct FannWorkload
{
	FannTally supplied; /* by the user */
	FannTally history;	/* queried; each segment keeps a copy */
} FannWorkload;

/* sieve_workload.c */
extern bool fann_flatten_filter(const FannFilter *filter, FannFlatFilter *flat);
extern bool fann_flat_filter_is_valid(const FannFlatFilter *flat);
extern FannFilter *fann_unflatten_filter(const FannFlatFilter *flat);

extern void fann_tally_add(FannTally *tally, const FannFlatFilter *filter,
						   double weight);
extern void fann_tally_add_all(FannTally *tally, const FannTally *other,
							   double total);
extern void fann_tally_finish(FannTally *tally);
extern double fann_tally_total(const FannTally *tally);
extern FannTally fann_extend_history(const FannTally *history,
									 const FannTally *recent);

/* sieve_record.c */
extern void fann_record_filter(Relation index, const FannFilter *filter,
							   uint32 nmatches);
extern FannTally fann_recorded_filters(Relation index);
extern void fann_forget_filters(Relation index, const FannTally *recorded);

/* sieve_build.c; the segment must have the engine */
extern FannTally fann_sieve_history(FannSegment *segment);
extern bool fann_sieve_fits(FannSegment *segment, const int *options,
							const FannWorkload *workload);

static inline bool
fann_flat_filters_equal(const FannFlatFilter *a, const FannFlatFilter *b)
{
	return memcmp(a, b, sizeof(FannFlatFilter)) == 0;
}

static inline FannFlatFilter
fann_flat_filter_of_term(FannTerm term)
{
	return (FannFlatFilter) {FANN_FILTER_AND, 1, 1, {term}};
}

#endif
