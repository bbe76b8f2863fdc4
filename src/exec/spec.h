/*
 * spec.h
 *	  What the planner tells the scan node.
 *
 * A plan must be copyable, so this travels as lists of plain nodes.
 */
#ifndef FANN_SPEC_H
#define FANN_SPEC_H

#include "nodes/extensible.h"

#define FANN_SCAN_NAME "FannRoute"

/* The first of custom_exprs.  The conditions' values follow the thresholds'. */
typedef enum FannExprPosition
{
	FANN_EXPR_VECTOR, /* the row's */
	FANN_EXPR_QUERY,
	FANN_EXPR_LIMIT, /* a NULL constant if no bound is known */
	FANN_EXPR_OFFSET,
	FANN_EXPR_THRESHOLDS,
} FannExprPosition;

/* A threshold is a bound on scale * distance + shift that keeps near rows. */
typedef enum FannThresholdPosition
{
	FANN_THRESHOLD_QUERY,
	FANN_THRESHOLD_BOUND,
	FANN_THRESHOLD_SCALE,
	FANN_THRESHOLD_SHIFT,
	FANN_THRESHOLD_EXPRS,
} FannThresholdPosition;

/* What the plan above expects of the rows. */
typedef enum FannFlow
{
	FANN_FLOW_ORDERED,	 /* in order */
	FANN_FLOW_TRUNCATED, /* in order, up to the LIMIT and its ties */
	FANN_FLOW_RELAXED,	 /* all of them, nearly in order; see plan/relax.c */
} FannFlow;

typedef struct FannIndexSpec
{
	Oid	  index;
	int	  pass_rate;  /* of its matches, those expected to pass, per million */
	List *conditions; /* FannConditions; the first is an AND */
} FannIndexSpec;

#define FANN_PASS_RATE_SCALE 1000000

typedef struct FannScanSpec
{
	Oid		 distance_function;
	bool	 nans_first;
	bool	 nulls_first;
	FannFlow flow;
	bool	 reads_past_limit; /* a node above looks for ties */
	int		 kept_share;	   /* rows expected to survive joins, per million */
	int		 nthresholds;
	int		 quals_before_distance;
	int		 columns_before_distance; /* those that such quals read */
	bool	 may_read_table;		  /* the first qual reads no vector */
	bool	 hide_counts;			  /* row security applies */
	List	*indexes;				  /* FannIndexSpecs */
} FannScanSpec;

extern List *fann_pack_spec(const FannScanSpec *spec);
extern FannScanSpec fann_unpack_spec(const List *packed);

/* node.c */
extern const CustomScanMethods fann_scan_methods;

#endif
