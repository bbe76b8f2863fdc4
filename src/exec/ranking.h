/*
 * ranking.h
 *	  Turn an index's candidates into rows, in order and never too few.
 */
#ifndef FANN_RANKING_H
#define FANN_RANKING_H

#include "exec/recheck.h"
#include "exec/widening.h"

typedef struct FannRanking FannRanking;

/* The ranking lives in the current memory context. */
extern FannRanking *fann_ranking_begin(FannFinder *finder, FannRecheck *recheck,
									   FannDemand demand);
extern void fann_ranking_end(FannRanking *ranking);
extern bool fann_ranking_next(FannRanking *ranking, FannResult *hit);
extern bool fann_ranking_is_exhausted(const FannRanking *ranking);

#endif
