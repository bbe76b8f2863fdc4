/*
 * columns.h
 *	  An index's columns, and their values as entries.
 */
#ifndef FANN_COLUMNS_H
#define FANN_COLUMNS_H

#include "utils/relcache.h"

#include "store/row.h"
#include "store/term.h"

typedef struct FannColumns
{
	Relation   index;
	FannSpace  space;
	int		   count;
	bool	   is_array[INDEX_MAX_KEYS];
	FannHasher hashers[INDEX_MAX_KEYS]; /* for all but the first */
} FannColumns;

extern Oid fann_ordering_operator(Oid opfamily, Oid type, FannMetric *metric);
extern FannSpace fann_index_space(Relation index);
extern FannColumns *fann_describe_columns(Relation index);

extern float *fann_vector_coordinates(Datum vector, int dims);
extern FannEntry *fann_form_entry(FannColumns			*columns,
								  const ItemPointerData *tid,
								  const Datum *values, const bool *isnull);

#endif
