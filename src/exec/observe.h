/*
 * observe.h
 *	  Run a query, and watch for our scans in it.
 */
#ifndef FANN_OBSERVE_H
#define FANN_OBSERVE_H

#include "tcop/dest.h"

#include "exec/finder.h"

typedef struct FannObservation
{
	/* Optional; called after the first search of each scan or rescan. */
	void (*each_scan)(const FannSource *source, void *arg);
	void *arg;

	int64  scans;
	double milliseconds; /* of execution */
} FannObservation;

extern void fann_observe_query(Query *query, const char *source,
							   DestReceiver	   *receiver,
							   FannObservation *observation);
extern void fann_require_scans(const FannObservation *observation);

#endif
