/*
 * condition.c
 *	  Turn conditions into a filter, once their values are known.
 *
 * Only the query's own values are hashed.  No function sees a row before the
 * quals do, so row security and security barriers hold.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "exec/condition.h"
#include "store/term.h"

static FannFilter *
nothing(void)
{
	return fann_filter_of_terms(FANN_FILTER_OR, 0, NULL, 0);
}

/* The index ignores NULL elements, which only array = finds equal. */
static FannFilter *
bind_array(const FannCondition *condition, FannHasher *hasher, Datum value)
{
	int		  column = condition->column;
	int		  count;
	bool	  has_null;
	FannTerm *labels =
		fann_array_terms(hasher, DatumGetArrayTypeP(value), &count, &has_null);

	switch (condition->kind)
	{
		case FANN_COND_ANY:
			return fann_filter_of_terms(FANN_FILTER_OR, column, labels, count);
		case FANN_COND_ALL:
			return has_null ? nothing() :
							  fann_filter_of_terms(FANN_FILTER_AND, column,
												   labels, count);
		case FANN_COND_SUBSET:
			return fann_filter_of_terms(FANN_FILTER_SUBSET, column, labels,
										count);
		default:
			return fann_filter_of_set(column, labels, count);
	}
}

/* Bind the condition at *next, and advance past it and its children. */
static FannFilter *
bind(const List *conditions, int *next, const NullableDatum *values)
{
	const FannCondition *condition = list_nth(conditions, (*next)++);
	FannHasher			 hasher;

	check_stack_depth();
	if (condition->kind == FANN_COND_AND || condition->kind == FANN_COND_OR)
	{
		List *children = NIL;

		for (int i = 0; i < condition->nchildren; i++)
			children = lappend(children, bind(conditions, next, values));
		return fann_filter_combine(
			condition->kind == FANN_COND_AND ? FANN_FILTER_AND : FANN_FILTER_OR,
			children);
	}

	if (values[condition->value].isnull)
		return nothing();
	fann_hasher_init(&hasher, condition->column, condition->type,
					 condition->hash_function, condition->collation);
	if (condition->kind == FANN_COND_LABEL)
		return fann_filter_of_term(
			fann_label_term(&hasher, values[condition->value].value));
	return bind_array(condition, &hasher, values[condition->value].value);
}

FannFilter *
fann_bind_conditions(const List *conditions, const NullableDatum *values)
{
	int next = 0;

	return bind(conditions, &next, values);
}
