/*
 * radius.h
 *	  Turn distance thresholds into the radius of a search.
 */
#ifndef FANN_RADIUS_H
#define FANN_RADIUS_H

#include "engine/query.h"
#include "exec/spec.h"

/* values has one for each of custom_exprs, with the query detoasted. */
extern void fann_apply_thresholds(FannQuery *query, const FannScanSpec *spec,
								  const NullableDatum *values);

#endif
