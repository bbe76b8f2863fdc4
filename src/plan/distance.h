/*
 * distance.h
 *	  Find an index's distance in an expression.
 */
#ifndef FANN_PLAN_DISTANCE_H
#define FANN_PLAN_DISTANCE_H

#include "nodes/pathnodes.h"

/* An expression whose value is scale * distance + shift. */
typedef struct FannMeasure
{
	OpExpr *distance;
	Expr   *vector; /* its arguments */
	Expr   *query;
	double	scale;
	double	shift;
	bool	is_plain;  /* the distance itself */
	bool	is_padded; /* with a step that does nothing, such as "+ 0" */
} FannMeasure;

/* A condition that only rows within some distance pass. */
typedef struct FannThreshold
{
	RestrictInfo *restriction;
	FannMeasure	  measure;
	Expr		 *bound; /* of the measure, as a double precision */
} FannThreshold;

extern bool fann_match_measure(IndexOptInfo *index, Oid opno, Expr *expr,
							   FannMeasure *measure);
extern List *fann_match_thresholds(IndexOptInfo *index, Oid opno);
extern List *fann_without_thresholds(List *restrictions, List *thresholds);

#endif
