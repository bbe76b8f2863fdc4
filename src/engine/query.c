/*
 * query.c
 *	  Prepare a query vector, and score what codes cannot.
 */
#include "postgres.h"

#include "engine/query.h"

/* The vector is NULL for an SQL NULL.  Otherwise the query takes it over. */
FannQuery
fann_make_query(FannSpace space, float *vector)
{
	FannQuery query = {.space = space,
					   .vector = vector,
					   .nan_score = FANN_SCORE_NAN,
					   .null_score = FANN_SCORE_NULL,
					   .radius = INFINITY};
	double	  norm = 0;

	query.kind = fann_prepare_vector(space, vector, &norm);

	/* A sum of n terms, in any order, is off by n half-epsilons at most. */
	query.relative_error = (float) (space.dims + 16) * FLT_EPSILON;
	query.norm = (float) norm * (1 + query.relative_error);
	if (space.metric == FANN_COSINE)
		query.absolute_error = 8 * query.relative_error;
	else
		query.absolute_error = 4 * (float) space.dims * FLT_MIN;
	return query;
}

/* The score of a result of pgvector's operator. */
double
fann_distance_score(const FannQuery *query, double distance, bool isnull)
{
	if (isnull)
		return query->null_score;
	if (__builtin_isnan(distance))
		return query->nan_score;
	if (query->space.metric == FANN_L2)
		distance *= distance;
	else if (query->space.metric == FANN_COSINE)
		distance *= 2;
	return Max(Min(distance, FANN_SCORE_HUGE), -FANN_SCORE_HUGE);
}

/* For when the row, the query or both are not ranked. */
FannBounds
fann_bound_unranked(const FannQuery *query, const FannRow *row)
{
	switch (Max(query->kind, (FannRowKind) row->kind))
	{
		case FANN_ROW_NULL:
			return (FannBounds) {query->null_score, query->null_score};
		case FANN_ROW_NAN:
			return (FannBounds) {query->nan_score, query->nan_score};
		default:
			return (FannBounds) {-INFINITY, FANN_SCORE_NAN};
	}
}
