/*
 * widening.h
 *	  Decide how many rows to search for, and when to give up searching.
 */
#ifndef FANN_WIDENING_H
#define FANN_WIDENING_H

#include "exec/finder.h"

#define FANN_NO_BOUND (-1)

/* What the LIMIT above will take. */
typedef struct FannDemand
{
	int64 bound; /* with the OFFSET's rows, and one more to see past ties */
	int64 offset;
} FannDemand;

/* Where a scan stands when its candidates have run out. */
typedef struct FannProgress
{
	const FannFinder *finder;
	int64			  bound;
	double
		kept_share; /* of the rows emitted, those expected to survive joins */
	double k;		/* of the last search */
	bool   reached_radius;
	int64  nfetched;
	int64  npassed;
	int64  nemitted;
} FannProgress;

extern FannAsk fann_first_ask(FannDemand demand);
extern void fann_widen(FannAsk *ask, const FannProgress *progress);
extern bool fann_table_is_quicker(Relation heap, const FannAsk *ask,
								  const FannProgress *progress);

#endif
