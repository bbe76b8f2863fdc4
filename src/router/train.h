/*
 * train.h
 *	  Fit an engine's network to an index.
 */
#ifndef FANN_TRAIN_H
#define FANN_TRAIN_H

#include "router/lessons.h"

/* With fewer, the held-out ones would say little. */
#define FANN_MIN_LESSONS 100

typedef struct FannTraining
{
	/* Root mean square errors on the held-out lessons; NaN if none. */
	double old_error;
	double new_error;
	bool   kept;
} FannTraining;

extern FannTraining fann_train(FannSegment *segment, List *lessons,
							   const FannEngine *engine);

/* From scratch, as for the networks that we ship. */
extern void fann_fit_afresh(FannNetwork *network, FannExample *examples,
							int count, uint64 seed);

#endif
