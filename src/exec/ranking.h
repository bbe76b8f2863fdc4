/*
 * ranking.h
 *	  Turn an index's candidates into rows, in order and never too few.
 */
#ifndef FANN_RANKING_H
#define FANN_RANKING_H

#include "exec/finder.h"
#include "exec/recheck.h"

#define FANN_NO_BOUND (-1)

/* What the LIMIT above will take. */
typedef struct FannDemand
{
	int64 bound; /* with the OFFSET's rows, and one more to see past ties */
	int64 offset;
} FannDemand;

typedef struct FannRanking FannRanking;

extern FannAsk fann_first_ask(FannDemand demand);

/* The ranking lives in the current memory context. */
extern FannRanking *fann_ranking_begin(FannFinder *finder, FannRecheck *recheck, FannDemand demand);
extern void fann_ranking_end(FannRanking *ranking);
extern bool fann_ranking_next(FannRanking *ranking, FannResult *hit);
extern bool fann_ranking_is_exhausted(const FannRanking *ranking);

#endif
