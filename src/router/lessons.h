/*
 * lessons.h
 *	  Find out what recall each route really gives each of some queries.
 */
#ifndef FANN_LESSONS_H
#define FANN_LESSONS_H

#include "router/trial.h"

/* A trial that the router would ask the networks about. */
typedef struct FannLesson
{
	int				 number; /* the trial's position */
	const FannTrial *trial;
	FannTraits		 traits;
	FannSmallest	 truth;
} FannLesson;

/* How one route did. */
typedef struct FannMark
{
	const FannLesson	  *lesson;
	const FannMeasurement *route;
	double				   seconds;
	FannExample			   example;
} FannMark;

typedef void (*FannMarkVisitor)(const FannMark *mark, void *arg);

/* The segment must be calibrated, and be the caller's own. */
extern List *fann_sample_trials(FannSegment *segment, int count);
extern List *fann_prepare_lessons(FannSegment *segment, List *trials);
extern void fann_run_lessons(FannSegment *segment, List *lessons,
							 const FannEngine *engine, FannMarkVisitor visit,
							 void *arg);

#endif
