/*
 * columns.h
 *	  An index's columns, and their values as entries.
 */
#ifndef FANN_COLUMNS_H
#define FANN_COLUMNS_H

#include "utils/relcache.h"

#include "store/row.h"
#include "store/term.h"

/* What a filter column's values become. */
typedef struct FannColumn
{
	Oid		   type; /* its own or its elements', and no domain */
	bool	   is_array;
	bool	   has_labels;
	bool	   has_keys;
	FannHasher hasher; /* if it has labels */
} FannColumn;

typedef struct FannColumns
{
	Relation   index;
	FannSpace  space;
	int		   count;
	FannColumn filters[INDEX_MAX_KEYS]; /* for all but the first */
} FannColumns;

extern Oid fann_ordering_operator(Oid opfamily, Oid type, FannMetric *metric);
extern FannSpace fann_index_space(Relation index);
extern FannColumns *fann_describe_columns(Relation index);

extern float *fann_vector_coordinates(Datum vector, int dims);
extern FannEntry *fann_form_entry(FannColumns			*columns,
								  const ItemPointerData *tid,
								  const Datum *values, const bool *isnull);

#endif
