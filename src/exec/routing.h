/*
 * routing.h
 *	  Choose the index for a search, and a route for each of its segments.
 */
#ifndef FANN_ROUTING_H
#define FANN_ROUTING_H

#include "exec/finder.h"
#include "store/store.h"

typedef struct FannSegmentPlan
{
	FannSearch search;
	FannRoute  route;
} FannSegmentPlan;

typedef struct FannSearchPlan
{
	FannSource		 *source;
	FannStore		 *store;
	uint32			  k;
	double			  target;
	const FannEngine *engine; /* if the user or the rule says which */
	FannSegmentPlan	 *segments;
	int64			  matches;
	double			  seconds;
} FannSearchPlan;

extern FannSearchPlan fann_choose_plan(FannFinder *finder, FannAsk ask);

/* The same in steps, on an index that has been chosen. */
extern FannSearchPlan fann_begin_plan(FannFinder *finder, FannSource *source,
									  FannAsk ask);
extern void fann_plan_segment(FannFinder *finder, FannSearchPlan *plan,
							  int position);

#endif
