/*
 * condition.h
 *	  Turn conditions into a filter, once their values are known.
 */
#ifndef FANN_CONDITION_H
#define FANN_CONDITION_H

#include "exec/spec.h"
#include "store/filter.h"

/* values has one for each of custom_exprs. */
extern FannFilter *fann_bind_conditions(const List			*conditions,
										const NullableDatum *values);

#endif
