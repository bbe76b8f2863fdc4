/*
 * locality.h
 *	  What the distances to a row's nearest neighbours say about the data.
 */
#ifndef FANN_LOCALITY_H
#define FANN_LOCALITY_H

#include "router/poll.h"

/* Fills in LID, relative contrast and the correlation ratios, where it can. */
extern void fann_measure_locality(FannPoll *poll, FannStatistics *statistics);

#endif
