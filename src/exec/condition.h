/*
 * condition.h
 *	  Conditions that an index can see, and the filter that they become once
 *	  their values are known.
 */
#ifndef FANN_CONDITION_H
#define FANN_CONDITION_H

#include "store/filter.h"

typedef enum FannConditionKind
{
	FANN_COND_AND,
	FANN_COND_OR,
	FANN_COND_TRUE,		  /* the value is, whatever the row */
	FANN_COND_NULL,		  /* column IS NULL */
	FANN_COND_LABEL,	  /* column = value, or value = ANY (column) */
	FANN_COND_RANGE,	  /* column < value, and the other strategies */
	FANN_COND_ENUM_RANGE, /* likewise */
	FANN_COND_OVERLAP,	  /* column && value */
	FANN_COND_SUPERSET,	  /* column @> value */
	FANN_COND_SUBSET,	  /* column <@ value */
	FANN_COND_SAME_SET,	  /* column = value, for arrays */

	/* These test what lies at a path in a document. */
	FANN_COND_JSON_PART,  /* @> value */
	FANN_COND_JSON_KEY,	  /* ? value */
	FANN_COND_JSON_TEXT,  /* its text = value */
	FANN_COND_JSON_RANGE, /* its number < value, and so on */
	FANN_COND_JSONPATH,	  /* @@ value; a second value has the variables */
} FannConditionKind;

/* Is the test of the value, or of the elements of that array? */
typedef enum FannQuantifier
{
	FANN_ONE,
	FANN_ANY,
	FANN_ALL, /* that are not NULL */
} FannQuantifier;

#define FANN_MAX_PATH_STEPS 31

/* Lists of these are in prefix order.  Plans hold them as runs of ints. */
typedef struct FannCondition
{
	FannConditionKind kind;
	FannQuantifier	  quantifier;
	int				  nchildren;
	int				  column;
	Oid				  column_type;
	Oid				  collation;
	int				  value; /* position in custom_exprs */
	Oid				  type;	 /* of the value, or of its elements */
	Oid				  hash_function;
	int				  strategy;
	int				  nsteps; /* values after its own, which give the path */
	int				  array_steps; /* a bit for each that is text[], not text */
} FannCondition;

extern List *fann_pack_condition(List *packed, const FannCondition *condition);
extern FannCondition *fann_unpack_condition(const List *packed, int *next);

/* values has one for each of custom_exprs. */
extern FannFilter *fann_bind_conditions(const List			*conditions,
										const NullableDatum *values);

#endif
