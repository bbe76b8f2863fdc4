/*
 * term.c
 *	  Hash values to terms.
 *
 * We rely on the types' extended hash functions, which hash partitioning keeps
 * stable across releases, and equal within an operator family.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/int.h"
#include "miscadmin.h"
#include "utils/arrayaccess.h"
#include "utils/lsyscache.h"

#include "store/term.h"

#define ST_SORT			 sort_terms
#define ST_ELEMENT_TYPE	 FannTerm
#define ST_COMPARE(a, b) pg_cmp_u64(*(a), *(b))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static FannTerm
make_term(FannTermKind kind, int column, uint64 hash)
{
	hash = murmurhash64(hash ^ murmurhash64(column));
	return (uint64) kind << FANN_TERM_HASH_BITS |
		   hash >> (64 - FANN_TERM_HASH_BITS);
}

/* The type of a column's labels: its own, or its elements'. */
Oid
fann_label_type(Oid column_type, bool *is_array)
{
	Oid element_type = get_base_element_type(column_type);

	*is_array = OidIsValid(element_type);
	return getBaseType(*is_array ? element_type : column_type);
}

void
fann_hasher_init(FannHasher *hasher, int column, Oid type, Oid function,
				 Oid collation)
{
	hasher->column = column;
	hasher->collation = collation;
	fmgr_info(function, &hasher->function);
	get_typlenbyvalalign(type, &hasher->typlen, &hasher->typbyval,
						 &hasher->typalign);
}

/* For what is no column's value.  Column 0, the vector, has no labels. */
FannTerm
fann_hashed_label(uint64 hash)
{
	return make_term(FANN_TERM_LABEL, 0, hash);
}

FannTerm
fann_null_term(int column)
{
	return fann_hashed_label(column);
}

FannTerm
fann_label_term(FannHasher *hasher, Datum value)
{
	Datum hash = FunctionCall2Coll(&hasher->function, hasher->collation, value,
								   UInt64GetDatum(0));

	return make_term(FANN_TERM_LABEL, hasher->column, DatumGetUInt64(hash));
}

/* The labels of an array's elements that are not NULL: distinct, ascending. */
FannTerm *
fann_array_terms(FannHasher *hasher, ArrayType *array, int *count,
				 bool *has_null)
{
	int		   nelements = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	FannTerm  *terms = palloc_array(FannTerm, nelements);
	array_iter iterator;
	int		   nterms = 0;

	array_iter_setup(&iterator, (AnyArrayType *) array);
	for (int i = 0; i < nelements; i++)
	{
		bool  isnull;
		Datum value = array_iter_next(&iterator, &isnull, i, hasher->typlen,
									  hasher->typbyval, hasher->typalign);

		CHECK_FOR_INTERRUPTS();
		if (!isnull)
			terms[nterms++] = fann_label_term(hasher, value);
	}
	*has_null = nterms < nelements;
	*count = fann_sort_terms(terms, nterms);
	return terms;
}

/* The labels must be distinct. */
FannTerm
fann_set_term(int column, const FannTerm *labels, int count)
{
	uint64 sum = 0;

	for (int i = 0; i < count; i++)
		sum += labels[i];
	return make_term(FANN_TERM_SET, column, sum);
}

FannTerm
fann_size_term(int column, int count)
{
	return make_term(FANN_TERM_SIZE, column, count);
}

/* Sort, drop repeats, and return how many remain. */
int
fann_sort_terms(FannTerm *terms, int count)
{
	int kept = Min(count, 1);

	sort_terms(terms, count);
	for (int i = 1; i < count; i++)
	{
		if (terms[i] != terms[kept - 1])
			terms[kept++] = terms[i];
	}
	return kept;
}
