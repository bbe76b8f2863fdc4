/*
 * jsonpath.c
 *	  Turn a jsonpath predicate into a filter.
 *
 * We know && and || of comparisons between $.a.b and a scalar, as LangChain and
 * Spring AI send them.  Anything else passes every row.  Lax mode looks through
 * arrays, as our paths do, and strict mode passes no more.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"

#include "exec/jsonpath.h"

static bool
read_path(JsonPathItem item, FannPath *path)
{
	if (item.type != jpiRoot)
		return false;
	for (JsonPathItem next; jspGetNext(&item, &next); item = next)
	{
		if (next.type == jpiKey)
		{
			int32		length;
			const char *key = jspGetString(&next, &length);

			*path = fann_extend_path(*path, key, length);
		}
		else if (next.type != jpiAnyArray && next.type != jpiIndexArray)
			return false;
	}
	return true;
}

static bool
read_scalar(JsonPathItem *item, Jsonb *variables, JsonbValue *scalar)
{
	const char *name;
	int32		length;

	if (jspHasNext(item))
		return false;
	switch (item->type)
	{
		case jpiNull:
			scalar->type = jbvNull;
			return true;
		case jpiBool:
			scalar->type = jbvBool;
			scalar->val.boolean = jspGetBool(item);
			return true;
		case jpiNumeric:
			scalar->type = jbvNumeric;
			scalar->val.numeric = jspGetNumeric(item);
			return true;
		case jpiString:
			scalar->type = jbvString;
			scalar->val.string.val =
				jspGetString(item, &scalar->val.string.len);
			return true;
		case jpiVariable:
			name = jspGetString(item, &length);
			return variables != NULL && JB_ROOT_IS_OBJECT(variables) &&
				   getKeyJsonValueFromContainer(&variables->root, name, length,
												scalar) != NULL &&
				   IsAJsonbScalar(scalar);
		default:
			return false;
	}
}

static StrategyNumber
strategy_of(JsonPathItemType type)
{
	switch (type)
	{
		case jpiLess:
			return BTLessStrategyNumber;
		case jpiLessOrEqual:
			return BTLessEqualStrategyNumber;
		case jpiEqual:
			return BTEqualStrategyNumber;
		case jpiGreaterOrEqual:
			return BTGreaterEqualStrategyNumber;
		case jpiGreater:
			return BTGreaterStrategyNumber;
		default:
			return InvalidStrategy;
	}
}

static FannFilter *
bind_comparison(FannPath path, JsonPathItem *left, StrategyNumber strategy,
				JsonPathItem *right, Jsonb *variables)
{
	JsonbValue scalar;

	if (!read_path(*left, &path) || !read_scalar(right, variables, &scalar))
		return fann_constant_filter(true);
	if (strategy == BTEqualStrategyNumber)
		return fann_filter_of_term(fann_scalar_term(path, &scalar));
	if (scalar.type != jbvNumeric)
		return fann_constant_filter(true);
	return fann_filter_of_range(
		fann_make_range(fann_path_field(path), NUMERICOID, strategy, NUMERICOID,
						NumericGetDatum(scalar.val.numeric)));
}

static FannFilter *
bind_predicate(FannPath root, JsonPathItem *item, Jsonb *variables)
{
	StrategyNumber strategy = strategy_of(item->type);
	JsonPathItem   left;
	JsonPathItem   right;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (jspHasNext(item) || (strategy == InvalidStrategy &&
							 item->type != jpiAnd && item->type != jpiOr))
		return fann_constant_filter(true);

	jspGetLeftArg(item, &left);
	jspGetRightArg(item, &right);
	if (strategy == InvalidStrategy)
		return fann_filter_combine(
			item->type == jpiAnd ? FANN_FILTER_AND : FANN_FILTER_OR,
			list_make2(bind_predicate(root, &left, variables),
					   bind_predicate(root, &right, variables)));
	if (left.type == jpiRoot)
		return bind_comparison(root, &left, strategy, &right, variables);
	return bind_comparison(root, &right, BTMaxStrategyNumber + 1 - strategy,
						   &left, variables);
}

FannFilter *
fann_bind_jsonpath(FannPath root, JsonPath *predicate, Jsonb *variables)
{
	JsonPathItem item;

	jspInit(&item, predicate);
	return bind_predicate(root, &item, variables);
}
