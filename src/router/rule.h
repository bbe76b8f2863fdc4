/*
 * rule.h
 *	  The rule router: an engine for each kind of predicate and of data.
 */
#ifndef FANN_RULE_H
#define FANN_RULE_H

#include "router/benchmark.h"

/* Unknown statistics are as in FANN_NO_STATISTICS: NaN, and no labels. */
extern const FannEngine *fann_rule_engine(FannPredicate predicate,
										  float			lid_mean,
										  int64			label_cardinality);

#endif
