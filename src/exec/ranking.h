/*
 * ranking.h
 *	  Turn an index's candidates into rows, in order and never too few.
 */
#ifndef FANN_RANKING_H
#define FANN_RANKING_H

#include "exec/finder.h"

/* A row that is visible and passed the quals. */
typedef struct FannResult
{
	double			distance;
	ItemPointerData tid; /* of the visible version */
	bool			isnull;
} FannResult;

/* Fetch and recheck the row at hit->tid, and fill in the hit if it passes. */
typedef bool (*FannFetch)(FannResult *hit, void *arg);

#define FANN_NO_BOUND (-1)

typedef struct FannRanking FannRanking;

extern FannAsk fann_first_ask(int64 bound);

/* The ranking lives in the current memory context. */
extern FannRanking *fann_ranking_begin(FannFinder *finder, Relation heap,
									   int64 bound, FannFetch fetch, void *arg);
extern bool fann_ranking_next(FannRanking *ranking, FannResult *hit);
extern bool fann_ranking_is_exhausted(const FannRanking *ranking);

#endif
