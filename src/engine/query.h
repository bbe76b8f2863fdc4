/*
 * query.h
 *	  A query vector, and what a row's code says of its distance from it.
 *
 * Searches compare scores, which rise with pgvector's distance: the squared
 * distance under L2, twice the distance under cosine (the squared L2 distance
 * of unit vectors), and the distance itself under inner product.
 */
#ifndef FANN_QUERY_H
#define FANN_QUERY_H

#include <float.h>
#include <math.h>

#include "kernel/distance.h"
#include "store/row.h"

/* These come after every number; negated, they come before. */
#define FANN_SCORE_HUGE 1e37f
#define FANN_SCORE_NAN	1e38f
#define FANN_SCORE_NULL 2e38f

/* For sigmas below: bounds that hold always, not only with high probability. */
#define FANN_HARD_BOUNDS INFINITY

/* The standard deviation of rounding to a multiple of one: 1 / sqrt(12). */
#define FANN_ROUNDING_SIGMA 0.28868f

typedef struct FannQuery
{
	FannSpace	 space;
	FannRowKind	 kind;
	const float *vector;
	float		 norm;
	/* How far float4 sums, ours or pgvector's, may be from the truth. */
	float		 relative_error;
	float		 absolute_error;
	/* Where the query's order puts such distances. */
	float		 nan_score;
	float		 null_score;
	float		 radius; /* no row with a greater score is wanted */
} FannQuery;

typedef struct FannBounds
{
	float lower;
	float upper;
} FannBounds;

extern FannQuery fann_make_query(FannSpace space, float *vector);
extern double fann_distance_score(const FannQuery *query, double distance,
								  bool isnull);
extern FannBounds fann_bound_unranked(const FannQuery *query,
									  const FannRow	  *row);

/* The score of the decoded code.  The query must be ranked. */
static inline float
fann_code_score(const FannQuery *query, const FannCode *code)
{
	if (query->space.metric == FANN_INNER_PRODUCT)
		return -fann_code_dot(query->vector, code, query->space.dims);
	return fann_code_l2(query->vector, code, query->space.dims);
}

static inline FannBounds
fann_bound_product(const FannQuery *query, const FannCode *code, float score,
				   float sigmas)
{
	float slack = sigmas * FANN_ROUNDING_SIGMA * code->step * query->norm;

	if (sigmas == FANN_HARD_BOUNDS)
	{
		float largest = fabsf(code->offset) + PG_UINT8_MAX * code->step;
		float norm = largest * sqrtf((float) query->space.dims) + code->error;

		slack = query->norm * (code->error + 2 * query->relative_error * norm) +
				query->absolute_error;
	}
	return (FannBounds) {score - slack, score + slack};
}

static inline FannBounds
fann_bound_l2(const FannQuery *query, const FannCode *code, float score,
			  float sigmas)
{
	float near;
	float far;

	if (sigmas == FANN_HARD_BOUNDS)
	{
		float distance = sqrtf(score);
		float slack = code->error +
					  query->relative_error * (distance + code->error) +
					  sqrtf((float) query->space.dims * FLT_MIN);

		near = Max(distance - slack, 0);
		far = distance + slack;
		return (FannBounds) {near * near - query->absolute_error,
							 far * far + query->absolute_error};
	}

	/* The code's own error adds its square, and as much noise either way. */
	sigmas *= FANN_ROUNDING_SIGMA * code->step;
	near = sqrtf(Max(score - code->error * code->error, 0));
	near = Max(near - sigmas, 0);
	far = sqrtf(score) + sigmas;
	return (FannBounds) {near * near, far * far};
}

/*
 * Given a code's score, bound that of the true vector, within so many standard
 * deviations of the code's rounding.
 */
static inline FannBounds
fann_bound_code(const FannQuery *query, const FannCode *code, float score,
				float sigmas)
{
	if (query->space.metric == FANN_INNER_PRODUCT)
		return fann_bound_product(query, code, score, sigmas);
	return fann_bound_l2(query, code, score, sigmas);
}

/* Likewise for any row, which is scored here. */
static inline FannBounds
fann_bound_row(const FannQuery *query, const FannRow *row, float sigmas)
{
	const FannCode *code = fann_row_code(row);

	if (unlikely(row->kind != FANN_ROW_RANKED ||
				 query->kind != FANN_ROW_RANKED))
		return fann_bound_unranked(query, row);
	return fann_bound_code(query, code, fann_code_score(query, code), sigmas);
}

#endif
