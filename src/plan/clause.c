/*
 * clause.c
 *	  Find the conditions that an index can see.
 *
 * A condition must pass every row that its clause does.  So an AND may leave
 * out parts and an OR may not, and we only trust an equality that the column's
 * hash function agrees with, and an order that its keys do.
 */
#include "postgres.h"

#include "access/hash.h"
#include "catalog/dependency.h"
#include "catalog/pg_operator.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "exec/condition.h"
#include "plan/clause.h"
#include "plan/expr.h"
#include "plan/operand.h"
#include "store/key.h"
#include "store/term.h"

typedef struct Matcher
{
	IndexOptInfo *index;
	List		**exprs;   /* to which values are appended */
	bool		  partial; /* part of the clause was left out */
	bool		  guarded; /* a test of parameters came before this part */
} Matcher;

/* An operator between an operand and a value, or each element of one. */
typedef struct Comparison
{
	FannOperand	   operand;
	Oid			   opno;
	Oid			   collation;
	bool		   operand_is_left;
	Node		  *value;
	FannQuantifier quantifier;
} Comparison;

static bool
is_leaky(Oid function, void *context)
{
	return !get_func_leakproof(function);
}

/* A leakproof function raises no error that depends on its arguments. */
static bool
may_fail(Node *expr, void *context)
{
	if (expr == NULL || IsA(expr, Const) || IsA(expr, Var))
		return false;
	if (IsA(expr, Param))
		return ((Param *) expr)->paramkind != PARAM_EXTERN;
	if (!IsA(expr, OpExpr) && !IsA(expr, FuncExpr) && !IsA(expr, BoolExpr) &&
		!IsA(expr, NullTest) && !IsA(expr, BooleanTest) &&
		!IsA(expr, RelabelType) && !IsA(expr, List))
		return true;
	return check_functions_in_node(expr, is_leaky, NULL) ||
		   expression_tree_walker(expr, may_fail, NULL);
}

/*
 * The scan evaluates all values when it starts.  So behind a guard, as in
 * "$1 = '' OR tenant = $1::int", we take none that could raise an error.
 */
static List *
make_condition(Matcher *matcher, FannCondition condition, List *values)
{
	FannCondition *copy;

	foreach_ptr(Node, value, values)
	{
		if (!fann_is_fixed_for(matcher->index->rel, value) ||
			(matcher->guarded && may_fail(value, NULL)))
			return NIL;
	}
	copy = palloc_object(FannCondition);
	*copy = condition;
	copy->value = list_length(*matcher->exprs);
	*matcher->exprs = list_concat(*matcher->exprs, values);
	return list_make1(copy);
}

/* The steps of the operand's path follow the values. */
static List *
test_operand(Matcher *matcher, FannCondition condition,
			 const FannOperand *operand, List *values)
{
	if (list_length(operand->steps) > FANN_MAX_PATH_STEPS)
		return NIL;
	condition.column = operand->column;
	condition.column_type = operand->type;
	condition.collation = matcher->index->indexcollations[operand->column];
	condition.nsteps = list_length(operand->steps);
	foreach_ptr(Node, step, operand->steps)
	{
		if (getBaseType(exprType(step)) == TEXTARRAYOID)
			condition.array_steps |= 1 << foreach_current_index(step);
	}
	return make_condition(matcher, condition,
						  list_concat(values, operand->steps));
}

static List *
compare(Matcher *matcher, FannCondition condition, const Comparison *comparison)
{
	bool is_array;

	condition.quantifier = comparison->quantifier;
	condition.type = fann_label_type(exprType(comparison->value), &is_array);
	return test_operand(matcher, condition, &comparison->operand,
						list_make1(comparison->value));
}

static void
get_input_types(const Comparison *comparison, Oid *of_operand, Oid *of_value)
{
	if (comparison->operand_is_left)
		op_input_types(comparison->opno, of_operand, of_value);
	else
		op_input_types(comparison->opno, of_value, of_operand);
}

/* The labels' equality, if the value can be hashed to the same hashes. */
static List *
match_label(Matcher *matcher, const Comparison *comparison)
{
	const TypeCacheEntry *type =
		lookup_type_cache(comparison->operand.type, TYPECACHE_HASH_OPFAMILY);
	FannCondition condition = {FANN_COND_LABEL};
	Oid			  own;
	Oid			  other;

	if (!OidIsValid(type->hash_opf) ||
		!op_in_opfamily(comparison->opno, type->hash_opf))
		return NIL;
	get_input_types(comparison, &own, &other);
	condition.hash_function =
		get_opfamily_proc(type->hash_opf, other, other, HASHEXTENDED_PROC);
	if (own != type->hash_opintype || !OidIsValid(condition.hash_function))
		return NIL;
	return compare(matcher, condition, comparison);
}

/* With the operand on the left, in a type's default order; 0 if it is not. */
static StrategyNumber
get_strategy(const Comparison *comparison, Oid type)
{
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	int strategy = get_op_opfamily_strategy(comparison->opno, family);

	if (strategy == InvalidStrategy || comparison->operand_is_left)
		return strategy;
	return BTMaxStrategyNumber + 1 - strategy;
}

static List *
match_range(Matcher *matcher, const Comparison *comparison)
{
	const FannOperand *operand = &comparison->operand;
	FannCondition	   condition = {FANN_COND_JSON_RANGE};
	FannScale		   scale = FANN_SCALE_NUMBER;
	Oid				   own;
	Oid				   other;

	get_input_types(comparison, &own, &other);
	if (own == ANYENUMOID)
	{
		condition.kind = FANN_COND_ENUM_RANGE;
		condition.strategy = get_strategy(comparison, operand->type);
		return condition.strategy ? compare(matcher, condition, comparison) :
									NIL;
	}
	if (operand->form != FANN_OPERAND_JSON_NUMBER)
	{
		condition.kind = FANN_COND_RANGE;
		scale = fann_type_scale(
			operand->type, matcher->index->indexcollations[operand->column]);
	}
	if (scale == FANN_SCALE_NONE ||
		fann_type_scale(own, comparison->collation) != scale ||
		fann_type_scale(other, comparison->collation) != scale)
		return NIL;
	condition.strategy = get_strategy(comparison, own);
	return condition.strategy ? compare(matcher, condition, comparison) : NIL;
}

/* intarray's operators capture queries on int4[], and mean the same. */
static Oid
builtin_array_operator(Oid opno)
{
	const char *name;

	if (opno < FirstNormalObjectId ||
		getExtensionOfObject(OperatorRelationId, opno) !=
			get_extension_oid("intarray", true) ||
		!OidIsValid(get_extension_oid("intarray", true)))
		return opno;
	name = get_opname(opno);
	return strcmp(name, "@>") == 0 ? OID_ARRAY_CONTAINS_OP :
		   strcmp(name, "<@") == 0 ? OID_ARRAY_CONTAINED_OP :
		   strcmp(name, "&&") == 0 ? OID_ARRAY_OVERLAP_OP :
									 opno;
}

static List *
match_array_operator(Matcher *matcher, const Comparison *comparison)
{
	bool		  left = comparison->operand_is_left;
	FannCondition condition = {0};

	/* The element's equality is the one that the array operators use. */
	condition.hash_function =
		lookup_type_cache(comparison->operand.type,
						  TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC)
			->hash_extended_proc;
	switch (builtin_array_operator(comparison->opno))
	{
		case OID_ARRAY_CONTAINS_OP:
			condition.kind = left ? FANN_COND_SUPERSET : FANN_COND_SUBSET;
			break;
		case OID_ARRAY_CONTAINED_OP:
			condition.kind = left ? FANN_COND_SUBSET : FANN_COND_SUPERSET;
			break;
		case OID_ARRAY_OVERLAP_OP:
			condition.kind = FANN_COND_OVERLAP;
			break;
		case ARRAY_EQ_OP:
			condition.kind = FANN_COND_SAME_SET;
			break;
		default:
			return NIL;
	}
	return OidIsValid(condition.hash_function) ?
			   compare(matcher, condition, comparison) :
			   NIL;
}

static List *
match_comparison(Matcher *matcher, const Comparison *comparison)
{
	Oid	  function = get_opcode(comparison->opno);
	List *conditions = NIL;

	switch (comparison->operand.form)
	{
		case FANN_OPERAND_SCALAR:
			if (!fann_type_is_continuous(comparison->operand.type))
				conditions = match_label(matcher, comparison);
			return conditions ? conditions : match_range(matcher, comparison);
		case FANN_OPERAND_ARRAY:
			if (comparison->quantifier == FANN_ONE)
				conditions = match_array_operator(matcher, comparison);
			break;
		case FANN_OPERAND_NUMBER:
		case FANN_OPERAND_JSON_NUMBER:
			return match_range(matcher, comparison);
		case FANN_OPERAND_JSON:
			/* What equals a value contains it. */
			if (function == F_JSONB_EQ ||
				function == (comparison->operand_is_left ? F_JSONB_CONTAINS :
														   F_JSONB_CONTAINED))
				conditions = compare(
					matcher, (FannCondition) {FANN_COND_JSON_PART}, comparison);
			break;
		case FANN_OPERAND_JSON_TEXT:
			if (function == F_TEXTEQ && OidIsValid(comparison->collation) &&
				get_collation_isdeterministic(comparison->collation))
				conditions = compare(
					matcher, (FannCondition) {FANN_COND_JSON_TEXT}, comparison);
			break;
	}
	return conditions;
}

/* Take one of two arguments as the operand, if it is one. */
static bool
take_side(const Matcher *matcher, const List *args, int side,
		  Comparison *comparison)
{
	comparison->operand_is_left = side == 0;
	comparison->value = list_nth(args, 1 - side);
	return fann_find_operand(matcher->index, list_nth(args, side),
							 comparison->collation, &comparison->operand);
}

static List *
match_operator(Matcher *matcher, const OpExpr *clause)
{
	Comparison comparison = {.opno = clause->opno,
							 .collation = clause->inputcollid};

	if (list_length(clause->args) == 2 &&
		(take_side(matcher, clause->args, 0, &comparison) ||
		 take_side(matcher, clause->args, 1, &comparison)))
		return match_comparison(matcher, &comparison);
	return NIL;
}

/* operand = ANY (values), or value = ANY (column) */
static List *
match_any(Matcher *matcher, const ScalarArrayOpExpr *clause)
{
	Comparison comparison = {.opno = clause->opno,
							 .collation = clause->inputcollid};

	if (clause->useOr && take_side(matcher, clause->args, 0, &comparison))
	{
		comparison.quantifier = FANN_ANY;
		return match_comparison(matcher, &comparison);
	}
	if (clause->useOr && take_side(matcher, clause->args, 1, &comparison) &&
		comparison.operand.form == FANN_OPERAND_ARRAY)
		return match_label(matcher, &comparison);
	return NIL;
}

/* Tests of a document, which clients write as operators or as functions. */
static List *
match_document_test(Matcher *matcher, Node *clause)
{
	List		 *args;
	Oid			  function = fann_called_function(clause, &args);
	FannCondition condition = {FANN_COND_JSON_KEY, .type = TEXTOID};
	FannOperand	  operand;
	List		 *values;

	if (function == F_JSONB_EXISTS_ANY || function == F_JSONB_EXISTS_ALL)
		condition.quantifier =
			function == F_JSONB_EXISTS_ANY ? FANN_ANY : FANN_ALL;
	else if (function == F_JSONB_PATH_MATCH ||
			 function == F_JSONB_PATH_MATCH_OPR)
		condition.kind = FANN_COND_JSONPATH;
	else if (function != F_JSONB_EXISTS)
		return NIL;
	if (!fann_find_operand(matcher->index, linitial(args), InvalidOid,
						   &operand) ||
		operand.form != FANN_OPERAND_JSON)
		return NIL;

	values = list_make1(lsecond(args));
	if (condition.kind == FANN_COND_JSONPATH)
		values = lappend(values, function == F_JSONB_PATH_MATCH ?
									 lthird(args) :
									 makeNullConst(JSONBOID, -1, InvalidOid));
	return test_operand(matcher, condition, &operand, values);
}

/* The planner has reduced "flag = true" to "flag", and "= false" to NOT. */
static List *
match_flag(Matcher *matcher, Node *clause)
{
	bool	   negated = is_notclause(clause);
	Node	  *flag = negated ? (Node *) get_notclausearg(clause) : clause;
	Comparison comparison = {.opno = BooleanEqualOperator};

	if (IsA(clause, BooleanTest))
	{
		const BooleanTest *test = (BooleanTest *) clause;

		negated = test->booltesttype == IS_FALSE;
		if (negated || test->booltesttype == IS_TRUE)
			flag = (Node *) test->arg;
	}
	if (!take_side(matcher, list_make2(flag, makeBoolConst(!negated, false)), 0,
				   &comparison))
		return NIL;
	return match_label(matcher, &comparison);
}

/* A composite value also IS NULL if all its fields are. */
static List *
match_null_test(Matcher *matcher, const NullTest *test)
{
	int column = fann_find_column(matcher->index, (Node *) test->arg);

	if (column == 0 || test->nulltesttype != IS_NULL || test->argisrow)
		return NIL;
	return make_condition(
		matcher, (FannCondition) {FANN_COND_NULL, .column = column}, NIL);
}

static List *
match_leaf(Matcher *matcher, Node *clause)
{
	List *conditions;

	if (fann_is_fixed_for(matcher->index->rel, clause))
	{
		matcher->guarded = true;
		return make_condition(matcher, (FannCondition) {FANN_COND_TRUE},
							  list_make1(clause));
	}
	conditions = match_flag(matcher, clause);
	if (conditions == NIL)
		conditions = match_document_test(matcher, clause);
	if (conditions != NIL)
		return conditions;
	if (IsA(clause, OpExpr))
		return match_operator(matcher, (OpExpr *) clause);
	if (IsA(clause, ScalarArrayOpExpr))
		return match_any(matcher, (ScalarArrayOpExpr *) clause);
	if (IsA(clause, NullTest))
		return match_null_test(matcher, (NullTest *) clause);
	return NIL;
}

static List *
start_group(FannConditionKind kind)
{
	FannCondition *group = palloc0_object(FannCondition);

	group->kind = kind;
	return list_make1(group);
}

static List *
add_to_group(List *group, List *child)
{
	((FannCondition *) linitial(group))->nchildren += child != NIL;
	return list_concat(group, child);
}

/* Returns the conditions in prefix order, or NIL if there are none. */
static List *
match_clause(Matcher *matcher, Node *clause)
{
	int	  nexprs = list_length(*matcher->exprs);
	List *conditions;

	check_stack_depth();
	if (!is_andclause(clause) && !is_orclause(clause))
	{
		conditions = match_leaf(matcher, clause);
		matcher->partial |= conditions == NIL;
		return conditions;
	}

	conditions =
		start_group(is_orclause(clause) ? FANN_COND_OR : FANN_COND_AND);
	foreach_ptr(Node, part, ((BoolExpr *) clause)->args)
	{
		List *child = match_clause(matcher, part);

		if (child == NIL && is_orclause(clause))
		{
			*matcher->exprs = list_truncate(*matcher->exprs, nexprs);
			return NIL;
		}
		conditions = add_to_group(conditions, child);
	}
	return list_length(conditions) > 1 ? conditions : NIL;
}

/* The conditions' values are appended to exprs. */
FannClauses
fann_match_clauses(IndexOptInfo *index, List **exprs)
{
	FannClauses clauses = {start_group(FANN_COND_AND)};

	foreach_node(RestrictInfo, restriction, index->indrestrictinfo)
	{
		Matcher matcher = {index, exprs};

		if (restriction->pseudoconstant)
			continue;
		clauses.conditions =
			add_to_group(clauses.conditions,
						 match_clause(&matcher, (Node *) restriction->clause));
		if (matcher.partial)
			clauses.unseen = lappend(clauses.unseen, restriction);
		else
			clauses.seen = lappend(clauses.seen, restriction);
	}
	return clauses;
}
