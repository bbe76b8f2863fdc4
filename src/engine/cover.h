/*
 * cover.h
 *	  Find terms whose rows include all the matches of a filter.
 */
#ifndef FANN_COVER_H
#define FANN_COVER_H

#include "store/filter.h"

typedef struct FannCover
{
	List  *terms; /* pointers into the filter */
	double cost;  /* infinite if there are no such terms */
} FannCover;

/* What it costs the caller to search a term's rows. */
typedef double (*FannTermCost)(FannTerm term, void *arg);

extern FannCover fann_cover(const FannFilter *filter, FannTermCost cost,
							void *arg);

#endif
