/*
 * distance.c
 *	  Find an index's distance in an expression.
 *
 * Clients turn distances into similarities, as in 1 - distance.  Arithmetic
 * with constants keeps or reverses the order, rounding included.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "optimizer/paths.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/distance.h"
#include "plan/expr.h"

/* Within these, rounding is lost in the slack that exec/radius.c adds. */
#define MAX_STEPS	  8
#define MAX_MAGNITUDE 1e6

static Oid
function_of(const OpExpr *operation)
{
	return OidIsValid(operation->opfuncid) ? operation->opfuncid :
											 get_opcode(operation->opno);
}

/* NaN unless it is a constant number. */
static double
constant_value(const Node *expr)
{
	const Const *constant = (const Const *) expr;

	if (!IsA(expr, Const) || constant->constisnull)
		return NAN;
	return constant->consttype == FLOAT8OID ?
			   DatumGetFloat8(constant->constvalue) :
		   constant->consttype == FLOAT4OID ?
			   DatumGetFloat4(constant->constvalue) :
			   NAN;
}

/*
 * If the operation gives scale * operand + shift, return that operand.  Either
 * number may come out as NaN.
 */
static Expr *
match_step(const OpExpr *operation, double *scale, double *shift)
{
	bool   constant_is_left = IsA(linitial(operation->args), Const);
	double constant = constant_value(
		constant_is_left ? linitial(operation->args) : llast(operation->args));

	*scale = 1;
	*shift = 0;
	switch (function_of(operation))
	{
		case F_FLOAT8UM:
			*scale = -1;
			break;
		case F_FLOAT8PL:
		case F_FLOAT48PL:
		case F_FLOAT84PL:
			*shift = constant;
			break;
		case F_FLOAT8MI:
		case F_FLOAT48MI:
		case F_FLOAT84MI:
			*scale = constant_is_left ? -1 : 1;
			*shift = -*scale * constant;
			break;
		case F_FLOAT8MUL:
		case F_FLOAT48MUL:
		case F_FLOAT84MUL:
			*scale = constant;
			break;
		case F_FLOAT8DIV:
		case F_FLOAT84DIV:
			*scale = constant_is_left || constant == 0 ? NAN : 1 / constant;
			break;
		default:
			return NULL;
	}
	return constant_is_left ? llast(operation->args) :
							  linitial(operation->args);
}

static bool
match_distance(IndexOptInfo *index, OpExpr *distance, FannMeasure *measure)
{
	for (int side = 0; side < 2; side++)
	{
		*measure = (FannMeasure) {distance, list_nth(distance->args, side),
								  list_nth(distance->args, 1 - side),
								  .scale = 1, .is_plain = true};
		if (match_index_to_operand((Node *) measure->vector, 0, index) &&
			fann_is_fixed_for(index->rel, (Node *) measure->query))
			return true;
	}
	return false;
}

static bool
match_steps(IndexOptInfo *index, Oid opno, Expr *expr, int steps_left,
			FannMeasure *measure)
{
	OpExpr *operation = (OpExpr *) expr;
	double	scale;
	double	shift;

	if (expr == NULL || !IsA(expr, OpExpr))
		return false;
	if (operation->opno == opno)
		return match_distance(index, operation, measure);
	expr = match_step(operation, &scale, &shift);
	if (steps_left == 0 ||
		!match_steps(index, opno, expr, steps_left - 1, measure))
		return false;

	measure->scale *= scale;
	measure->shift = measure->shift * scale + shift;
	measure->is_plain = false;
	measure->is_padded |= scale == 1 && shift == 0;
	return fabs(measure->scale) >= 1 / MAX_MAGNITUDE &&
		   fabs(measure->scale) <= MAX_MAGNITUDE &&
		   fabs(measure->shift) <= MAX_MAGNITUDE * fabs(measure->scale);
}

/* Is it a measure of the index's vector, by the operator opno? */
bool
fann_match_measure(IndexOptInfo *index, Oid opno, Expr *expr,
				   FannMeasure *measure)
{
	return match_steps(index, opno, expr, MAX_STEPS, measure);
}

/* -1 for < and <=, 1 for > and >=, and 0 for any other operator. */
static int
comparison_sense(const OpExpr *comparison)
{
	switch (function_of(comparison))
	{
		case F_FLOAT8LT:
		case F_FLOAT8LE:
		case F_FLOAT48LT:
		case F_FLOAT48LE:
		case F_FLOAT84LT:
		case F_FLOAT84LE:
			return -1;
		case F_FLOAT8GT:
		case F_FLOAT8GE:
		case F_FLOAT48GT:
		case F_FLOAT48GE:
		case F_FLOAT84GT:
		case F_FLOAT84GE:
			return 1;
		default:
			return 0;
	}
}

static FannThreshold *
match_threshold(IndexOptInfo *index, Oid opno, RestrictInfo *restriction)
{
	OpExpr *comparison = (OpExpr *) restriction->clause;
	int		sense = IsA(comparison, OpExpr) ? comparison_sense(comparison) : 0;

	for (int side = 0; side < 2 && sense != 0; side++, sense = -sense)
	{
		Expr		  *bound = list_nth(comparison->args, 1 - side);
		FannMeasure	   measure;
		FannThreshold *threshold;

		if (!fann_match_measure(index, opno, list_nth(comparison->args, side),
								&measure) ||
			sense * measure.scale > 0 ||
			!fann_is_fixed_for(index->rel, (Node *) bound))
			continue;
		if (getBaseType(exprType((Node *) bound)) == FLOAT4OID)
			bound = (Expr *) makeFuncExpr(F_FLOAT8_FLOAT4, FLOAT8OID,
										  list_make1(bound), InvalidOid,
										  InvalidOid, COERCE_IMPLICIT_CAST);
		threshold = palloc_object(FannThreshold);
		*threshold = (FannThreshold) {restriction, measure, bound};
		return threshold;
	}
	return NULL;
}

/*
 * The FannThresholds among the index's restrictions.  Whether they measure from
 * the same vector as the order does is for the scan to see.
 */
List *
fann_match_thresholds(IndexOptInfo *index, Oid opno)
{
	List *thresholds = NIL;

	foreach_node(RestrictInfo, restriction, index->indrestrictinfo)
	{
		FannThreshold *threshold = match_threshold(index, opno, restriction);

		if (threshold)
			thresholds = lappend(thresholds, threshold);
	}
	return thresholds;
}

/* A threshold tells where to stop, and rejects no row before that. */
List *
fann_without_thresholds(List *restrictions, List *thresholds)
{
	foreach_ptr(FannThreshold, threshold, thresholds)
		restrictions = list_difference_ptr(restrictions,
										   list_make1(threshold->restriction));
	return restrictions;
}
