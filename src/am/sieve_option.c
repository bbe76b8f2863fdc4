/*
 * sieve_option.c
 *	  Read the filters of the sieve_workload option.
 *
 * They are written as in a WHERE clause, with commas between them:
 *
 *		$2 @> '{3,17}', $3 IN ('en', 'fr') AND $2 && '{4,5}'
 *
 * $2 is the index's second column.  A name would not do for an expression, and
 * after a rename it would keep a dump from being restored.
 *
 * Only the grammar sees the text.  Nothing in it is looked up or evaluated, and
 * its constants go to the input functions of the columns' types.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/miscnodes.h"
#include "nodes/parsenodes.h"
#include "parser/parser.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "am/columns.h"
#include "am/options.h"
#include "am/position.h"
#include "am/sieve_option.h"

/* A column, an operator and constants. */
typedef struct Comparison
{
	int			   column; /* from 0, the vector */
	bool		   of_arrays;
	FannFilterKind kind;	  /* of the filter over the constants' labels */
	List		  *constants; /* strings */
} Comparison;

typedef struct Binder
{
	FannColumns *columns;
	const char	*problem; /* why the filter does not suit them */
} Binder;

static void
report_unsupported(void)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("invalid value for option \"%s\"", FANN_WORKLOAD_OPTION),
		errdetail(
			"Filters may only compare columns with constants by =, IN, @>, <@ and &&, and join these by AND and OR."),
		errhint(
			"Write $2 for the index's second column, and commas between filters."));
}

/* A syntax error's position is in the option, not in the statement. */
static void
add_error_context(void *text)
{
	fann_point_into_source(text);
	errcontext("option \"%s\"", FANN_WORKLOAD_OPTION);
}

/* The raw expressions of a list. */
static List *
parse_list(const char *text)
{
	ErrorContextCallback callback = {error_context_stack, add_error_context,
									 unconstify(char *, text)};
	SelectStmt			*select;
	List				*expressions = NIL;

	error_context_stack = &callback;
	select = (SelectStmt *) linitial_node(
				 RawStmt, raw_parser(text, RAW_PARSE_PLPGSQL_EXPR))
				 ->stmt;
	error_context_stack = callback.previous;

	foreach_node(ResTarget, target, select->targetList)
	{
		if (target->name != NULL)
			report_unsupported();
		expressions = lappend(expressions, target->val);
	}
	select->targetList = NIL;
	if (!equal(select, makeNode(SelectStmt)))
		report_unsupported();
	return expressions;
}

static char *
constant_text(Node *node)
{
	A_Const *constant = (A_Const *) node;

	if (!IsA(node, A_Const) || constant->isnull)
		report_unsupported();
	switch (nodeTag(&constant->val))
	{
		case T_Integer:
			return psprintf("%d", constant->val.ival.ival);
		case T_Float:
			return constant->val.fval.fval;
		case T_Boolean:
			return constant->val.boolval.boolval ? "true" : "false";
		case T_BitString:
			return constant->val.bsval.bsval;
		default:
			return constant->val.sval.sval;
	}
}

static Comparison
read_comparison(Node *node)
{
	const A_Expr *expr = (A_Expr *) node;
	Comparison	  result = {.kind = FANN_FILTER_OR};
	const char	 *name;

	if (!IsA(node, A_Expr) ||
		(expr->kind != AEXPR_OP && expr->kind != AEXPR_IN) ||
		list_length(expr->name) != 1 || expr->lexpr == NULL ||
		!IsA(expr->lexpr, ParamRef))
		report_unsupported();
	result.column = ((ParamRef *) expr->lexpr)->number - 1;

	name = strVal(linitial(expr->name));
	result.of_arrays = strcmp(name, "=") != 0;
	if (strcmp(name, "@>") == 0)
		result.kind = FANN_FILTER_AND;
	else if (strcmp(name, "<@") == 0)
		result.kind = FANN_FILTER_SUBSET;
	else if (result.of_arrays && strcmp(name, "&&") != 0)
		report_unsupported();

	foreach_ptr(Node, constant,
				expr->kind == AEXPR_IN ? (List *) expr->rexpr :
										 list_make1(expr->rexpr))
		result.constants = lappend(result.constants, constant_text(constant));
	return result;
}

/* NULL unless the node is an AND or an OR. */
static const BoolExpr *
as_junction(Node *node)
{
	check_stack_depth();
	if (IsA(node, BoolExpr) && ((BoolExpr *) node)->boolop != NOT_EXPR)
		return (BoolExpr *) node;
	return NULL;
}

static void
check_expressions(List *expressions)
{
	foreach_ptr(Node, node, expressions)
	{
		if (as_junction(node))
			check_expressions(as_junction(node)->args);
		else
			read_comparison(node);
	}
}

/* All that can be checked without the index, which a validator is not told. */
void
fann_check_workload_syntax(const char *text)
{
	if (text != NULL)
		check_expressions(parse_list(text));
}

/* The binding functions return a filter, or NULL and set binder->problem. */
static FannFilter *
bind_constant(Binder *binder, const Comparison *comparison, char *text)
{
	int				 column = comparison->column;
	FannHasher		*hasher = &binder->columns->filters[column].hasher;
	TupleDesc		 descriptor = RelationGetDescr(binder->columns->index);
	ErrorSaveContext failure = {T_ErrorSaveContext, .details_wanted = true};
	bool			 is_array;
	Oid				 type =
		fann_label_type(TupleDescAttr(descriptor, column)->atttypid, &is_array);
	Oid		  function = F_ARRAY_IN;
	FmgrInfo  input;
	Datum	  value;
	FannTerm *labels;
	int		  count;
	bool	  has_null;

	if (!is_array)
		getTypeInputInfo(type, &function, &type);
	fmgr_info(function, &input);
	if (!InputFunctionCallSafe(&input, text, type, -1, (Node *) &failure,
							   &value))
	{
		binder->problem = failure.error_data->message;
		return NULL;
	}
	if (!is_array)
		return fann_filter_of_term(fann_label_term(hasher, value));

	labels =
		fann_array_terms(hasher, DatumGetArrayTypeP(value), &count, &has_null);
	if (!comparison->of_arrays)
		return fann_filter_of_term(fann_set_term(column, labels, count));
	return fann_filter_of_terms(comparison->kind, column, labels, count);
}

static FannFilter *
bind_comparison(Binder *binder, Comparison comparison)
{
	int	  column = comparison.column;
	List *parts = NIL;

	if (column < 1 || column >= binder->columns->count)
	{
		binder->problem = psprintf("$%d is not a filter column", column + 1);
		return NULL;
	}
	if (!binder->columns->filters[column].has_labels)
	{
		binder->problem =
			psprintf("$%d is of a type without labels", column + 1);
		return NULL;
	}
	if (comparison.of_arrays && !binder->columns->filters[column].is_array)
	{
		binder->problem = psprintf("$%d is not an array", column + 1);
		return NULL;
	}
	foreach_ptr(char, text, comparison.constants)
	{
		parts = lappend(parts, bind_constant(binder, &comparison, text));
		if (llast(parts) == NULL)
			return NULL;
	}
	return fann_filter_combine(FANN_FILTER_OR, parts);
}

static FannFilter *
bind_expression(Binder *binder, Node *node)
{
	const BoolExpr *junction = as_junction(node);
	List		   *parts = NIL;

	if (junction == NULL)
		return bind_comparison(binder, read_comparison(node));
	foreach_ptr(Node, argument, junction->args)
	{
		parts = lappend(parts, bind_expression(binder, argument));
		if (llast(parts) == NULL)
			return NULL;
	}
	return fann_filter_combine(
		junction->boolop == AND_EXPR ? FANN_FILTER_AND : FANN_FILTER_OR, parts);
}

/*
 * The option's filters, each weighing as often as it is listed.  One that does
 * not suit the index is reported at elevel, and left out.
 */
FannTally
fann_supplied_filters(Relation index, int elevel)
{
	const char *text = fann_workload_option(index);
	FannTally	tally = {0};
	Binder		binder;

	if (text == NULL)
		return tally;
	binder.columns = fann_describe_columns(index);
	foreach_ptr(Node, node, parse_list(text))
	{
		const FannFilter *filter = bind_expression(&binder, node);
		FannFlatFilter	  flat;

		if (filter != NULL && fann_flatten_filter(filter, &flat))
		{
			fann_tally_add(&tally, &flat, 1);
			continue;
		}
		ereport(
			elevel, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("filter %d of option \"%s\" does not suit index \"%s\"",
				   foreach_current_index(node) + 1, FANN_WORKLOAD_OPTION,
				   RelationGetRelationName(index)),
			filter == NULL ?
				errdetail("It cannot be read: %s.", binder.problem) :
				errdetail(
					"It must be an AND of ORs, or an OR of ANDs, of 1 to %d labels or whole label sets.",
					FANN_MAX_FLAT_TERMS));
	}
	fann_tally_finish(&tally);
	return tally;
}
