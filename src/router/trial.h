/*
 * trial.h
 *	  The queries that calibration runs.
 */
#ifndef FANN_TRIAL_H
#define FANN_TRIAL_H

#include "common/pg_prng.h"

#include "router/benchmark.h"

/* A query's vector is that of a row, which is held out. */
typedef enum FannTrialKind
{
	FANN_TRIAL_NEAR,  /* the row is a match */
	FANN_TRIAL_STRAY, /* it is no match, and moved off the data */
	FANN_TRIAL_FAR,	  /* it is any row, and nothing around it matches */
	FANN_NTRIAL_KINDS
} FannTrialKind;

typedef struct FannTrial
{
	const FannFilter *filter;
	uint32			  row;
	FannQuery		  query;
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

/* Both allocate in the current memory context. */
extern FannTrial fann_make_trial(FannSegment *segment, const FannFilter *filter,
								 FannTrialKind kind, pg_prng_state *random);
extern FannOutcome fann_run_trial(FannSegment *segment, const FannTrial *trial,
								  const FannEngine *engine, int effort);

#endif
