/*
 * row.c
 *	  Make the index's entry for a row.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "kernel/distance.h"
#include "store/row.h"

/* A cosine's float4 sums are sound for squared norms within 1e-30..1e30. */
#define MAX_SQUARED_NORM (FANN_MAX_COORDINATE * FANN_MAX_COORDINATE)

static bool
is_zero(const float *vector, int dims)
{
	for (int i = 0; i < dims; i++)
	{
		if (vector[i] != 0)
			return false;
	}
	return true;
}

/*
 * Classify a row's or a query's vector, which may be NULL.  A ranked one is
 * normalized in place under cosine, and has its norm returned.
 */
FannRowKind
fann_prepare_vector(FannSpace space, float *vector, double *norm)
{
	float squared;
	float factor;

	if (vector == NULL)
		return FANN_ROW_NULL;
	squared = fann_dot(vector, vector, space.dims);
	if (!(squared <= MAX_SQUARED_NORM))
		return FANN_ROW_WILD;

	if (space.metric != FANN_COSINE)
	{
		/* Squares may have underflowed; err on the large side. */
		*norm = sqrt((double) squared + space.dims * (double) FLT_MIN);
		return FANN_ROW_RANKED;
	}
	if (squared < 1 / MAX_SQUARED_NORM)
		return is_zero(vector, space.dims) ? FANN_ROW_NAN : FANN_ROW_WILD;
	factor = 1 / sqrtf(squared);
	for (int i = 0; i < space.dims; i++)
		vector[i] *= factor;
	*norm = 1;
	return FANN_ROW_RANKED;
}

/* The terms must be distinct and ascending.  The vector is scribbled on. */
FannEntry *
fann_make_entry(FannSpace space, const ItemPointerData *tid, float *vector,
				const FannTerm *terms, uint32 nterms)
{
	FannEntry *entry = palloc0(fann_entry_size(space.dims, nterms));
	FannRow	  *row;
	double	   norm;

	entry->size = fann_entry_size(space.dims, nterms);
	entry->nterms = nterms;
	memcpy(entry->terms, terms, nterms * sizeof(FannTerm));
	row = fann_entry_row(entry);
	row->tid = *tid;
	row->kind = fann_prepare_vector(space, vector, &norm);
	if (row->kind == FANN_ROW_RANKED)
		fann_encode(vector, space.dims, fann_row_code(row));
	return entry;
}
