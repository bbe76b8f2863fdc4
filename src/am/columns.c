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
#include "store/document.h"
#include "store/key.h"
#include "store/meta.h"

/* pgvector's vector and halfvec, which differ in the coordinates' width. */
typedef struct StoredVector
{
	int32 vl_len_;
	int16 dims;
	int16 unused;
	char  coordinates[FLEXIBLE_ARRAY_MEMBER];
} StoredVector;

/* The terms of a row so far. */
typedef struct RowTerms
{
	Relation  index;
	FannTerm *terms;
	int		  count;
	int		  capacity;
	int		  nlabels; /* with repeats, and without those of documents */
} RowTerms;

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

static FannColumn
describe_filter_column(Relation index, int number)
{
	const FormData_pg_attribute *attribute =
		TupleDescAttr(RelationGetDescr(index), number);
	Oid		   collation = index->rd_indcollation[number];
	FannColumn column = {0};
	Oid		   function;

	column.type = fann_label_type(attribute->atttypid, &column.is_array);
	if (!column.is_array)
	{
		column.has_keys =
			fann_type_scale(column.type, collation) != FANN_SCALE_NONE;
		if (fann_is_document_type(column.type) ||
			fann_type_is_continuous(column.type))
			return column;
	}

	function = lookup_type_cache(column.type, TYPECACHE_HASH_EXTENDED_PROC)
				   ->hash_extended_proc;
	if (!OidIsValid(function))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("column \"%s\" cannot be a filter column",
				   NameStr(attribute->attname)),
			errdetail("Type %s has no extended hash function.",
					  format_type_be(column.type)),
			errhint("Leave it out of the index. Conditions on it still work."));
	column.has_labels = true;
	fann_hasher_init(&column.hasher, number, column.type, function, collation);
	return column;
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
		columns->filters[i] = describe_filter_column(index, i);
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
count_labels(RowTerms *row, int count)
{
	row->nlabels += count;
	if (row->nlabels > FANN_MAX_ROW_LABELS)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("row has too many labels for index \"%s\"",
				   RelationGetRelationName(row->index)),
			errdetail("The filter columns of a row may hold at most %d values.",
					  FANN_MAX_ROW_LABELS));
}

static void
add_terms(RowTerms *row, const FannTerm *terms, int count)
{
	if (row->count + count > row->capacity)
	{
		row->capacity = 2 * row->capacity + count;
		row->terms = repalloc_array(row->terms, FannTerm, row->capacity);
	}
	memcpy(row->terms + row->count, terms, count * sizeof(FannTerm));
	row->count += count;
}

static void
add_term(RowTerms *row, FannTerm term)
{
	add_terms(row, &term, 1);
}

static void
add_array(RowTerms *row, FannHasher *hasher, ArrayType *array)
{
	FannTerm *labels;
	int		  count;
	bool	  has_null;

	count_labels(row, ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)));
	labels = fann_array_terms(hasher, array, &count, &has_null);
	add_terms(row, labels, count);
	add_term(row, fann_set_term(hasher->column, labels, count));
	add_term(row, fann_size_term(hasher->column, count));
}

static void
add_value(RowTerms *row, FannColumn *column, int number, Datum value)
{
	if (column->is_array)
		add_array(row, &column->hasher, DatumGetArrayTypeP(value));
	else if (column->has_labels)
	{
		count_labels(row, 1);
		add_term(row, fann_label_term(&column->hasher, value));
	}
	else if (fann_is_document_type(column->type))
	{
		int		  count;
		FannTerm *terms =
			fann_document_terms(number, column->type, value, &count);

		add_terms(row, terms, count);
	}
	if (column->has_keys)
		add_term(row,
				 fann_make_key(fann_column_field(number), column->type, value));
}

/* Leaks memory, so call it in a context for the row. */
FannEntry *
fann_form_entry(FannColumns *columns, const ItemPointerData *tid,
				const Datum *values, const bool *isnull)
{
	RowTerms row = {.index = columns->index, .capacity = 8 * columns->count};

	row.terms = palloc_array(FannTerm, row.capacity);
	for (int i = 1; i < columns->count; i++)
	{
		if (isnull[i])
			add_term(&row, fann_null_term(i));
		else
			add_value(&row, &columns->filters[i], i, values[i]);
	}

	return fann_make_entry(
		columns->space, tid,
		isnull[0] ? NULL :
					fann_vector_coordinates(values[0], columns->space.dims),
		row.terms,
		fann_merge_keys(row.terms, fann_sort_terms(row.terms, row.count)));
}
