/*
 * finder.h
 *	  Find candidates in an index: search its tail, and each segment as routed.
 */
#ifndef FANN_FINDER_H
#define FANN_FINDER_H

#include "router/router.h"

/* One of the indexes that could serve a scan. */
typedef struct FannSource
{
	Relation		  index;
	const FannFilter *filter;
	double pass_rate; /* of its matches, those expected to pass every qual */

	/* For EXPLAIN, as first routed; routes are for the largest segment. */
	int64				 matches;
	FannRoute			 route;
	FannCandidateRoutes *candidates; /* NULL unless the finder explains */
	const FannEngine	*rule; /* what the rule named, if it is the router */
	bool				 has_rule_engine;
} FannSource;

/* For EXPLAIN ANALYZE, summed over rescans. */
typedef struct FannFinderStats
{
	FannWork work;
	int64	 searches;
	double	 matching_seconds;
	double	 routing_seconds;
	bool	 fell_back;
} FannFinderStats;

typedef struct FannFinder
{
	FannSource		*sources;
	int				 nsources;
	FannSource		*source; /* the one in use, once routed */
	const FannQuery *query;
	bool			explains; /* so time the routing, and keep the candidates */
	bool			only_routes;
	FannFinderStats stats;
} FannFinder;

/* When rows are rejected, ask for this many times as many as should do. */
#define FANN_SPARE_MATCHES 3.0

/* What is asked of one search. */
typedef struct FannAsk
{
	double rows; /* passing rows for the first search, matches for later ones */
	bool   exact;
	double target;				/* the recall, unless exact */
	const FannCandidate *start; /* for exact search; see fann_topk_begin() */
} FannAsk;

/* If set, called after a scan's first search; see observe.c. */
extern void (*fann_scan_observer)(const FannSource *source);

extern FannTopK fann_find(FannFinder *finder, FannAsk ask);
extern void fann_route_only(FannFinder *finder, FannAsk ask);

#endif
