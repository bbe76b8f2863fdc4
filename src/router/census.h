/*
 * census.h
 *	  Count an index's labels and label sets.
 */
#ifndef FANN_CENSUS_H
#define FANN_CENSUS_H

#include "router/poll.h"

typedef struct FannCensus FannCensus;

extern FannCensus *fann_census_begin(void);
extern void fann_census_entry(FannCensus *census, const FannEntry *entry);
extern void fann_census_segment(FannCensus *census, const FannSegment *segment);

/* Fills in the statistics of labels, and returns the number of live rows. */
extern int64 fann_census_end(FannCensus *census, const FannPoll *poll,
							 FannStatistics *statistics);

#endif
