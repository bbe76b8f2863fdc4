/*
 * trial.h
 *	  The queries that calibration and training run.
 */
#ifndef FANN_TRIAL_H
#define FANN_TRIAL_H

#include "common/pg_prng.h"

#include "router/inputs.h"

typedef struct FannTrial
{
	const FannFilter *filter;
	uint32			  row; /* held out, or FANN_NO_ROW */
	FannQuery		  query;
	uint32			  k;
	bool			 *emptied; /* by cell, for a far trial */
} FannTrial;

typedef struct FannOutcome
{
	FannSmallest scores; /* of the rows found */
	uint32		 matches;
	double		 seconds;
	bool		 fell_back;
	FannWork	 work;
} FannOutcome;

/* These allocate in the current memory context. */
extern FannTrial fann_make_trial(FannSegment *segment, const FannFilter *filter,
								 FannTrialKind kind, pg_prng_state *random);
extern FannOutcome fann_run_trial(FannSegment *segment, const FannTrial *trial,
								  const FannEngine *engine, int effort);

extern FannTraits fann_trial_traits(FannSegment		*segment,
									const FannTrial *trial, float lid);

/* The scores of the true neighbours, without their values. */
extern FannSmallest fann_trial_truth(FannSegment	 *segment,
									 const FannTrial *trial);
extern double fann_trial_recall(const FannOutcome  *outcome,
								const FannSmallest *truth);

#endif
