/*
 * router.h
 *	  Pick the engine and the effort for one search of one segment.
 */
#ifndef FANN_ROUTER_H
#define FANN_ROUTER_H

#include "router/benchmark.h"

typedef struct FannRequest
{
	FannPredicate	  predicate;
	uint32			  matches;
	uint32			  k;
	double			  target; /* 1 for exact search */
	const FannEngine *engine; /* if forced */
	int				  effort; /* if forced, or else 0 */
} FannRequest;

typedef enum FannVerdict
{
	FANN_CHOSEN,
	FANN_SLOWER,
	FANN_LOW_RECALL,
	FANN_FEW_MATCHES,
	FANN_NOT_MEASURED,
	FANN_NOT_EXACT,
	FANN_NOT_FORCED,
} FannVerdict;

typedef struct FannRoute
{
	const FannEngine *engine;
	int				  effort;
	float			  sigmas; /* see fann_bound_row() */
	float			  recall; /* expected; NaN if unknown */
	double			  seconds;
	FannVerdict		  verdict;
} FannRoute;

/* Each engine that the segment has, at its best. */
typedef struct FannCandidateRoutes
{
	int		  count;
	FannRoute routes[FANN_MAX_ENGINES];
} FannCandidateRoutes;

extern FannRoute fann_route(FannSegment *segment, const FannRequest *request,
							FannCandidateRoutes *candidates);
extern float fann_sigmas(const FannEngine *engine, double target);

#endif
