/*
 * clause.c
 *	  Find the conditions that an index can see.
 *
 * A condition must pass every row that its clause does.  So an AND may leave
 * out parts and an OR may not, and we only trust an equality that the column's
 * hash function agrees with.
 */
#include "postgres.h"

#include "access/hash.h"
#include "catalog/dependency.h"
#include "catalog/pg_operator.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "plan/clause.h"
#include "store/term.h"

typedef struct Matcher
{
	IndexOptInfo *index;
	List		**exprs;   /* to which values are appended */
	bool		  partial; /* part of the clause was left out */
} Matcher;

/* A filter column, as one side of an operator. */
typedef struct Operand
{
	int	 column;
	Oid	 label_type;
	bool is_array;
} Operand;

/* Is it the same for every row of one scan? */
bool
fann_is_runtime_constant(Node *expr)
{
	return !contain_var_clause(expr) && !contain_volatile_functions(expr) &&
		   !contain_subplans(expr) && !contain_agg_clause(expr) &&
		   !contain_window_function(expr) && !expression_returns_set(expr);
}

static Oid
hash_family(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_HASH_OPFAMILY)->hash_opf;
}

/* Skip a cast, such as varchar[] to text[], that leaves the hashes as they are.
 */
static Node *
strip_array_cast(Node *expr)
{
	const ArrayCoerceExpr *cast = (ArrayCoerceExpr *) expr;
	Node				  *element;
	bool				   is_array;

	if (!IsA(expr, ArrayCoerceExpr))
		return expr;
	element = (Node *) cast->elemexpr;
	while (IsA(element, RelabelType))
		element = (Node *) ((RelabelType *) element)->arg;
	if (!IsA(element, CaseTestExpr) ||
		hash_family(fann_label_type(exprType(element), &is_array)) !=
			hash_family(fann_label_type(cast->resulttype, &is_array)))
		return expr;
	return (Node *) cast->arg;
}

static bool
find_column(const Matcher *matcher, Node *expr, Oid collation, Operand *operand)
{
	IndexOptInfo *index = matcher->index;
	Node		 *uncast = strip_array_cast(expr);

	for (int i = 1; i < index->nkeycolumns; i++)
	{
		Oid own = index->indexcollations[i];

		/* Deterministic collations all agree on equality. */
		if (!(match_index_to_operand(expr, i, index) ||
			  match_index_to_operand(uncast, i, index)) ||
			(collation != own && OidIsValid(own) &&
			 !(OidIsValid(collation) &&
			   get_collation_isdeterministic(collation) &&
			   get_collation_isdeterministic(own))))
			continue;
		operand->column = i;
		operand->label_type = fann_label_type(
			exprType((Node *) list_nth_node(TargetEntry, index->indextlist, i)
						 ->expr),
			&operand->is_array);
		return true;
	}
	return false;
}

/*
 * How to hash what an equality operator compares the column's labels with, to
 * get the same hashes.  InvalidOid if it is not their equality.
 */
static Oid
matching_hash_function(const Operand *operand, Oid opno, bool column_is_left)
{
	const TypeCacheEntry *type =
		lookup_type_cache(operand->label_type, TYPECACHE_HASH_OPFAMILY);
	Oid left;
	Oid right;

	if (!OidIsValid(type->hash_opf) || !op_in_opfamily(opno, type->hash_opf))
		return InvalidOid;
	op_input_types(opno, &left, &right);
	if ((column_is_left ? left : right) != type->hash_opintype)
		return InvalidOid;
	left = column_is_left ? right : left;
	return get_opfamily_proc(type->hash_opf, left, left, HASHEXTENDED_PROC);
}

static List *
make_condition(Matcher *matcher, FannConditionKind kind, const Operand *operand,
			   Node *value, Oid hash_function)
{
	FannCondition *condition;
	bool		   is_array;

	if (!OidIsValid(hash_function) || !fann_is_runtime_constant(value))
		return NIL;
	condition = palloc0_object(FannCondition);
	condition->kind = kind;
	condition->column = operand->column;
	condition->value = list_length(*matcher->exprs);
	condition->type = fann_label_type(exprType(value), &is_array);
	condition->hash_function = hash_function;
	condition->collation = matcher->index->indexcollations[operand->column];
	*matcher->exprs = lappend(*matcher->exprs, value);
	return list_make1(condition);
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
match_array_operator(Matcher *matcher, Oid opno, const Operand *operand,
					 Node *value, bool column_is_left)
{
	/* The element's equality is the one that the array operators use. */
	Oid function =
		lookup_type_cache(operand->label_type,
						  TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC)
			->hash_extended_proc;
	FannConditionKind kind;

	switch (builtin_array_operator(opno))
	{
		case OID_ARRAY_CONTAINS_OP:
			kind = column_is_left ? FANN_COND_ALL : FANN_COND_SUBSET;
			break;
		case OID_ARRAY_CONTAINED_OP:
			kind = column_is_left ? FANN_COND_SUBSET : FANN_COND_ALL;
			break;
		case OID_ARRAY_OVERLAP_OP:
			kind = FANN_COND_ANY;
			break;
		case ARRAY_EQ_OP:
			kind = FANN_COND_SAME_SET;
			break;
		default:
			return NIL;
	}
	return make_condition(matcher, kind, operand, value, function);
}

static List *
match_operator(Matcher *matcher, const OpExpr *clause)
{
	for (int side = 0; side < 2 && list_length(clause->args) == 2; side++)
	{
		Node   *value = list_nth(clause->args, 1 - side);
		Operand operand;

		if (!find_column(matcher, list_nth(clause->args, side),
						 clause->inputcollid, &operand))
			continue;
		if (operand.is_array)
			return match_array_operator(matcher, clause->opno, &operand, value,
										side == 0);
		return make_condition(
			matcher, FANN_COND_LABEL, &operand, value,
			matching_hash_function(&operand, clause->opno, side == 0));
	}
	return NIL;
}

/* column = ANY (values), or value = ANY (column) */
static List *
match_any(Matcher *matcher, const ScalarArrayOpExpr *clause)
{
	for (int side = 0; side < 2 && clause->useOr; side++)
	{
		Operand operand;

		if (find_column(matcher, list_nth(clause->args, side),
						clause->inputcollid, &operand) &&
			operand.is_array == (side == 1))
			return make_condition(
				matcher, side == 0 ? FANN_COND_ANY : FANN_COND_LABEL, &operand,
				list_nth(clause->args, 1 - side),
				matching_hash_function(&operand, clause->opno, side == 0));
	}
	return NIL;
}

/* The planner has reduced "flag = true" to "flag", and "= false" to NOT. */
static List *
match_flag(Matcher *matcher, Node *clause)
{
	bool	negated = is_notclause(clause);
	Node   *flag = negated ? (Node *) get_notclausearg(clause) : clause;
	Operand operand;

	if (IsA(clause, BooleanTest))
	{
		const BooleanTest *test = (BooleanTest *) clause;

		negated = test->booltesttype == IS_FALSE;
		if (negated || test->booltesttype == IS_TRUE)
			flag = (Node *) test->arg;
	}
	if (!find_column(matcher, flag, InvalidOid, &operand))
		return NIL;
	return make_condition(
		matcher, FANN_COND_LABEL, &operand, makeBoolConst(!negated, false),
		matching_hash_function(&operand, BooleanEqualOperator, true));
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
	List *conditions;

	check_stack_depth();
	if (is_andclause(clause) || is_orclause(clause))
	{
		int nexprs = list_length(*matcher->exprs);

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

	conditions = match_flag(matcher, clause);
	if (conditions == NIL && IsA(clause, OpExpr))
		conditions = match_operator(matcher, (OpExpr *) clause);
	else if (conditions == NIL && IsA(clause, ScalarArrayOpExpr))
		conditions = match_any(matcher, (ScalarArrayOpExpr *) clause);
	matcher->partial |= conditions == NIL;
	return conditions;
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
