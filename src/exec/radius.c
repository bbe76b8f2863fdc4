/*
 * radius.c
 *	  Turn distance thresholds into the radius of a search.
 *
 * The thresholds stay among the quals, so the radius need only be wide enough.
 */
#include "postgres.h"

#include "varatt.h"

#include "exec/radius.h"

/* More than the rounding of any arithmetic that the planner accepts. */
#define SLACK 1e-8

/* Clients often bind one vector to two parameters. */
static bool
is_same_vector(Datum detoasted, Datum other)
{
	const struct varlena *a = (struct varlena *) DatumGetPointer(detoasted);
	const struct varlena *b = PG_DETOAST_DATUM(other);

	return a == b ||
		   (VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0);
}

/* A score above that of every number that passes. */
static float
radius_of(const FannQuery *query, const NullableDatum *threshold)
{
	double distance = (DatumGetFloat8(threshold[FANN_THRESHOLD_BOUND].value) -
					   DatumGetFloat8(threshold[FANN_THRESHOLD_SHIFT].value)) /
					  DatumGetFloat8(threshold[FANN_THRESHOLD_SCALE].value);
	double score;

	if (!isfinite(distance))
		return INFINITY;
	distance += SLACK * (1 + fabs(distance));
	if (query->space.metric != FANN_INNER_PRODUCT)
		distance = Max(distance, 0);
	score = fann_distance_score(query, distance, false);
	return score < FANN_SCORE_HUGE ? nextafterf((float) score, INFINITY) :
									 INFINITY;
}

void
fann_apply_thresholds(FannQuery *query, const FannScanSpec *spec,
					  const NullableDatum *values)
{
	const NullableDatum *vector = &values[FANN_EXPR_QUERY];
	const NullableDatum *threshold = &values[FANN_EXPR_THRESHOLDS];
	bool				 nan_passes = true;

	for (int i = 0; i < spec->nthresholds;
		 i++, threshold += FANN_THRESHOLD_EXPRS)
	{
		float radius = INFINITY;

		if (threshold[FANN_THRESHOLD_QUERY].isnull ||
			threshold[FANN_THRESHOLD_BOUND].isnull)
			radius = 0; /* nothing passes, so any will do */
		else if (!vector->isnull &&
				 is_same_vector(vector->value,
								threshold[FANN_THRESHOLD_QUERY].value))
			radius = radius_of(query, threshold);
		query->radius = Min(query->radius, radius);

		/* NaN is greater than every number, so it passes "similarity > x". */
		if (radius < INFINITY &&
			DatumGetFloat8(threshold[FANN_THRESHOLD_SCALE].value) > 0)
			nan_passes = false;
	}
	if (query->radius == INFINITY)
		return;
	query->null_score = FANN_SCORE_NULL;
	query->nan_score =
		nan_passes ? Min(query->nan_score, query->radius) : FANN_SCORE_NAN;
}
