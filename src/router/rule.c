/*
 * rule.c
 *	  The routing paper's Algorithm 1.
 *
 * The paper leaves three cases open.  One label is an AND.  No filter is an OR
 * that every row passes.  An unknown LID is not a high one.
 */
#include "postgres.h"

#include "router/rule.h"

#define HIGH_LID   100
#define FEW_LABELS 100

const FannEngine *
fann_rule_engine(FannPredicate predicate, float lid_mean,
				 int64 label_cardinality)
{
	if (predicate == FANN_PREDICATE_EQUALITY || lid_mean > HIGH_LID)
		return &fann_ung_engine;
	if (predicate == FANN_PREDICATE_OR || predicate == FANN_PREDICATE_NONE)
		return &fann_postfilter_engine;
	return label_cardinality < FEW_LABELS ? &fann_ung_engine :
											&fann_sieve_engine;
}
