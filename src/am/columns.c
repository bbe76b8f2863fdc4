/*
 * columns.c
 *	  Check an index's columns, and turn their values into entries.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "am/columns.h"
#include "store/meta.h"

/* pgvector's vector and halfvec, which differ in the coordinates' width. */
typedef struct StoredVector
{
	int32 vl_len_;
	int16 dims;
	int16 unused;
	char  coordinates[FLEXIBLE_ARRAY_MEMBER];
} StoredVector;

/*
 * The distance operator of a vector's operator class, whose strategy number is
 * its metric.  InvalidOid for a filter column's class.
 */
Oid
fann_ordering_operator(Oid opfamily, Oid type, FannMetric *metric)
{
	for (*metric = FANN_L2; *metric <= FANN_COSINE; (*metric)++)
	{
		Oid opno = get_opfamily_member(opfamily, type, type, (int16) *metric);

		if (OidIsValid(opno))
			return opno;
	}
	return InvalidOid;
}

FannSpace
fann_index_space(Relation index)
{
	const FormData_pg_attribute *column =
		TupleDescAttr(RelationGetDescr(index), 0);
	int32	   dims = column->atttypmod;
	FannMetric metric;

	if (!OidIsValid(fann_ordering_operator(index->rd_opfamily[0],
										   index->rd_opcintype[0], &metric)))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"first column of index \"%s\" must be of type vector or halfvec",
				RelationGetRelationName(index)),
			errdetail("Column \"%s\" has type %s.", NameStr(column->attname),
					  format_type_be(column->atttypid)),
			errhint(
				"Name the vector first, and then the columns to filter by."));

	/* ALTER TYPE can drop the dimensions without rebuilding the index. */
	getBaseTypeAndTypmod(column->atttypid, &dims);
	if (dims < 1 && RelationGetNumberOfBlocks(index) > 0)
		return fann_meta_read(index)->space;
	if (dims < 1 || dims > FANN_MAX_DIMS)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("column \"%s\" does not have dimensions",
				   NameStr(column->attname)),
			errhint(
				"Declare them, as in vector(384), or index a cast to such a type."));
	return (FannSpace) {dims, metric};
}

/* Raises an error if the index cannot be built. */
FannColumns *
fann_describe_columns(Relation index)
{
	FannColumns *columns = palloc0_object(FannColumns);

	columns->index = index;
	columns->space = fann_index_space(index);
	columns->count = IndexRelationGetNumberOfKeyAttributes(index);
	for (int i = 1; i < columns->count; i++)
	{
		const FormData_pg_attribute *column =
			TupleDescAttr(RelationGetDescr(index), i);
		Oid type = fann_label_type(column->atttypid, &columns->is_array[i]);
		Oid function = lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC)
						   ->hash_extended_proc;

		if (!OidIsValid(function))
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("column \"%s\" cannot be a filter column",
					   NameStr(column->attname)),
				errdetail("Type %s has no extended hash function.",
						  format_type_be(type)),
				errhint(
					"Leave it out of the index. Conditions on it still work."));
		fann_hasher_init(&columns->hashers[i], i, type, function,
						 index->rd_indcollation[i]);
	}
	return columns;
}

/* A copy of a vector's or a halfvec's coordinates, which must number dims. */
float *
fann_vector_coordinates(Datum vector, int dims)
{
	const StoredVector *stored =
		(const StoredVector *) PG_DETOAST_DATUM(vector);
	float *coordinates = palloc_array(float, dims);

	if (stored->dims != dims)
		ereport(
			ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("different vector dimensions %d and %d", dims, stored->dims),
			errdetail("The index holds vectors of %d dimensions.", dims));
	if (VARSIZE(stored) ==
		offsetof(StoredVector, coordinates) + dims * sizeof(uint16))
		fann_widen_halves((const uint16 *) stored->coordinates, dims,
						  coordinates);
	else
		memcpy(coordinates, stored->coordinates, dims * sizeof(float));
	return coordinates;
}

static void
check_label_count(const FannColumns *columns, int64 count)
{
	if (count > FANN_MAX_ROW_LABELS)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("row has too many labels for index \"%s\"",
				   RelationGetRelationName(columns->index)),
			errdetail("The filter columns of a row may hold at most %d values.",
					  FANN_MAX_ROW_LABELS));
}

/* Leaks memory, so call it in a context for the row. */
FannEntry *
fann_form_entry(FannColumns *columns, const ItemPointerData *tid,
				const Datum *values, const bool *isnull)
{
	FannTerm *terms = palloc_array(FannTerm, columns->count);
	int		  nterms = 0;
	int		  nvalues = 0;

	for (int i = 1; i < columns->count; i++)
	{
		ArrayType *array;
		FannTerm  *labels;
		int		   nlabels;
		bool	   has_null;

		if (isnull[i])
			continue;
		if (!columns->is_array[i])
		{
			check_label_count(columns, ++nvalues);
			terms[nterms++] = fann_label_term(&columns->hashers[i], values[i]);
			continue;
		}

		array = DatumGetArrayTypeP(values[i]);
		nvalues += ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
		check_label_count(columns, nvalues);
		labels =
			fann_array_terms(&columns->hashers[i], array, &nlabels, &has_null);
		terms = repalloc_array(terms, FannTerm,
							   nterms + nlabels + 2 + columns->count);
		memcpy(terms + nterms, labels, nlabels * sizeof(FannTerm));
		nterms += nlabels;
		terms[nterms++] = fann_set_term(i, labels, nlabels);
		terms[nterms++] = fann_size_term(i, nlabels);
	}

	return fann_make_entry(
		columns->space, tid,
		isnull[0] ? NULL :
					fann_vector_coordinates(values[0], columns->space.dims),
		terms, fann_sort_terms(terms, nterms));
}
