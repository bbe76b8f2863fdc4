/*
 * router.h
 *	  Pick the engine and the effort for one search of one segment.
 */
#ifndef FANN_ROUTER_H
#define FANN_ROUTER_H

#include "portability/instr_time.h"

#include "router/inputs.h"

typedef struct FannRequest
{
	FannPredicate	  predicate;
	uint32			  matches;
	uint32			  k;
	double			  target; /* 1 for exact search */
	const FannEngine *engine; /* if forced, by the user or by the rule */
	int				  effort; /* if forced, or else 0 */

	/* For the networks.  With no search, B alone decides. */
	FannSearch *search;
	float		lid;
	instr_time *survey_time; /* if given, gains what the search will reuse */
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
	float			  sigmas;	 /* see fann_bound_row() */
	float			  recall;	 /* expected; NaN if unknown */
	bool			  predicted; /* by a network, for this very query */
	double			  seconds;
	FannVerdict		  verdict;
} FannRoute;

/* Each engine that the segment has, at its best. */
typedef struct FannCandidateRoutes
{
	int		   count;
	FannRoute  routes[FANN_MAX_ENGINES];
	FannTraits traits; /* with no cells if no network was asked */
} FannCandidateRoutes;

extern FannRoute fann_route(FannSegment *segment, const FannRequest *request);
extern void fann_list_candidates(FannSegment		 *segment,
								 const FannRequest	 *request,
								 const FannRoute	 *chosen,
								 FannCandidateRoutes *candidates);
extern float fann_sigmas(const FannEngine *engine, double target);

/* With no more matches than this per row wanted, there is little to skip. */
static inline bool
fann_are_few(uint32 matches, uint32 k)
{
	return matches <= (uint64) k * 4;
}

#endif
