/*
 * operand.c
 *	  Recognize filter columns, harmless casts of them, and paths into them.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/paths.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/expr.h"
#include "plan/operand.h"
#include "store/term.h"

/* The function of a call or an operator, or InvalidOid. */
Oid
fann_called_function(Node *expr, List **args)
{
	if (IsA(expr, OpExpr))
	{
		*args = ((OpExpr *) expr)->args;
		return get_opcode(((OpExpr *) expr)->opno);
	}
	*args = IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->args : NIL;
	return IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->funcid : InvalidOid;
}

static Node *
strip_relabeling(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}

static Oid
hash_family(Oid column_type)
{
	bool is_array;

	return lookup_type_cache(fann_label_type(column_type, &is_array),
							 TYPECACHE_HASH_OPFAMILY)
		->hash_opf;
}

/* Skip a cast, such as varchar[] to text[], that changes no hash. */
static Node *
strip_array_cast(Node *expr)
{
	const ArrayCoerceExpr *cast = (ArrayCoerceExpr *) expr;
	Node				  *element;

	if (!IsA(expr, ArrayCoerceExpr))
		return expr;
	element = strip_relabeling((Node *) cast->elemexpr);
	if (!IsA(element, CaseTestExpr) ||
		hash_family(exprType(element)) != hash_family(cast->resulttype))
		return expr;
	return (Node *) cast->arg;
}

/* The first filter column that is this very expression, or 0. */
int
fann_find_column(IndexOptInfo *index, Node *expr)
{
	for (int i = 1; i < index->nkeycolumns; i++)
	{
		if (match_index_to_operand(expr, i, index))
			return i;
	}
	return 0;
}

/* Deterministic collations all agree on equality. */
static bool
collations_agree(Oid collation, Oid own)
{
	return collation == own || !OidIsValid(own) ||
		   (OidIsValid(collation) && get_collation_isdeterministic(collation) &&
			get_collation_isdeterministic(own));
}

static FannOperand
whole_column(const IndexOptInfo *index, int column)
{
	Expr *expr = list_nth_node(TargetEntry, index->indextlist, column)->expr;
	bool  is_array;
	Oid	  type = fann_label_type(exprType((Node *) expr), &is_array);

	if (is_array)
		return (FannOperand) {FANN_OPERAND_ARRAY, column, type};
	return (FannOperand) {fann_is_document_type(type) ? FANN_OPERAND_JSON :
														FANN_OPERAND_SCALAR,
						  column, type};
}

/* Of a column that is in the index twice, prefer the collation asked for. */
static bool
match_column(IndexOptInfo *index, Node *expr, Oid collation,
			 FannOperand *operand)
{
	Node *uncast = strip_array_cast(expr);
	int	  found = 0;

	for (int i = 1; i < index->nkeycolumns; i++)
	{
		if ((match_index_to_operand(expr, i, index) ||
			 match_index_to_operand(uncast, i, index)) &&
			(found == 0 ?
				 collations_agree(collation, index->indexcollations[i]) :
				 collation == index->indexcollations[i]))
			found = i;
	}
	if (found != 0)
		*operand = whole_column(index, found);
	return found != 0;
}

static bool
match_form(IndexOptInfo *index, Node *expr, FannOperandForm form,
		   FannOperand *operand)
{
	return fann_find_operand(index, expr, InvalidOid, operand) &&
		   operand->form == form;
}

static bool
add_step(const IndexOptInfo *index, Node *step, FannOperand *operand)
{
	operand->steps = lappend(operand->steps, step);
	return fann_is_fixed_for(index->rel, step);
}

/* document['a']['b'] is document #> ARRAY['a', 'b']. */
static bool
match_subscripts(IndexOptInfo *index, const SubscriptingRef *ref,
				 FannOperand *operand)
{
	ArrayExpr *path = makeNode(ArrayExpr);

	if (ref->refcontainertype != JSONBOID || ref->refassgnexpr != NULL ||
		!match_form(index, (Node *) ref->refexpr, FANN_OPERAND_JSON, operand))
		return false;
	foreach_ptr(Node, subscript, ref->refupperindexpr)
	{
		if (exprType(subscript) != TEXTOID)
			return false;
	}
	path->array_typeid = TEXTARRAYOID;
	path->element_typeid = TEXTOID;
	path->elements = ref->refupperindexpr;
	path->location = -1;
	return add_step(index, (Node *) path, operand);
}

/* json to jsonb, or the text of a JSON value to a number. */
static bool
match_cast_via_text(IndexOptInfo *index, const CoerceViaIO *cast,
					FannOperand *operand)
{
	Oid type = cast->resulttype;

	if (type == JSONBOID)
		return match_form(index, (Node *) cast->arg, FANN_OPERAND_JSON,
						  operand);
	if ((type != INT2OID && type != INT4OID && type != INT8OID &&
		 type != FLOAT8OID && type != NUMERICOID) ||
		!match_form(index, (Node *) cast->arg, FANN_OPERAND_JSON_TEXT, operand))
		return false;
	operand->form = FANN_OPERAND_JSON_NUMBER;
	return true;
}

/* Match a call's first argument, and give the result its form. */
static bool
derive(IndexOptInfo *index, const List *args, FannOperandForm from,
	   FannOperandForm to, FannOperand *operand)
{
	if (!match_form(index, linitial(args), from, operand))
		return false;
	operand->form = to;
	return true;
}

static bool
match_call(IndexOptInfo *index, Node *expr, FannOperand *operand)
{
	List *args;

	switch (fann_called_function(expr, &args))
	{
		case F_JSON_OBJECT_FIELD:
		case F_JSON_EXTRACT_PATH:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_EXTRACT_PATH:
			return derive(index, args, FANN_OPERAND_JSON, FANN_OPERAND_JSON,
						  operand) &&
				   add_step(index, lsecond(args), operand);
		case F_JSON_OBJECT_FIELD_TEXT:
		case F_JSON_EXTRACT_PATH_TEXT:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_JSONB_EXTRACT_PATH_TEXT:
			return derive(index, args, FANN_OPERAND_JSON,
						  FANN_OPERAND_JSON_TEXT, operand) &&
				   add_step(index, lsecond(args), operand);

			/* An array's elements share its path. */
		case F_JSON_ARRAY_ELEMENT:
		case F_JSONB_ARRAY_ELEMENT:
			return derive(index, args, FANN_OPERAND_JSON, FANN_OPERAND_JSON,
						  operand);
		case F_JSON_ARRAY_ELEMENT_TEXT:
		case F_JSONB_ARRAY_ELEMENT_TEXT:
			return derive(index, args, FANN_OPERAND_JSON,
						  FANN_OPERAND_JSON_TEXT, operand);

			/* No cast here rounds by more than fann_make_range() allows for. */
		case F_FLOAT8_JSONB:
		case F_NUMERIC_JSONB:
			return derive(index, args, FANN_OPERAND_JSON,
						  FANN_OPERAND_JSON_NUMBER, operand);
		case F_INT4_INT2:
		case F_INT8_INT2:
		case F_INT8_INT4:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_FLOAT8_INT2:
		case F_FLOAT8_INT4:
		case F_FLOAT8_INT8:
		case F_FLOAT8_FLOAT4:
		case F_FLOAT8_NUMERIC:
			return derive(index, args, FANN_OPERAND_SCALAR, FANN_OPERAND_NUMBER,
						  operand);
		default:
			return false;
	}
}

/* The collation is that of the operator that takes the expression. */
bool
fann_find_operand(IndexOptInfo *index, Node *expr, Oid collation,
				  FannOperand *operand)
{
	check_stack_depth();
	if (match_column(index, expr, collation, operand))
		return true;
	expr = strip_relabeling(expr);
	if (IsA(expr, SubscriptingRef))
		return match_subscripts(index, (SubscriptingRef *) expr, operand);
	if (IsA(expr, CoerceViaIO))
		return match_cast_via_text(index, (CoerceViaIO *) expr, operand);
	return match_call(index, expr, operand);
}
