/*
 * term.h
 *	  Terms: what the index knows of a row's filter columns.
 *
 * A term is a hash, so two values may share one.  That only adds matches, and
 * the scan node rechecks each row.  Keys are the exception; see key.h.
 */
#ifndef FANN_TERM_H
#define FANN_TERM_H

#include "catalog/pg_type_d.h"
#include "fmgr.h"
#include "utils/array.h"

#include "store/format.h"

typedef enum FannTermKind
{
	FANN_TERM_LABEL, /* a column's value, or an element of its array */
	FANN_TERM_SET,	 /* all the labels of an array */
	FANN_TERM_SIZE,	 /* the number of distinct labels in an array */
	FANN_TERM_COLUMN_KEY,
	FANN_TERM_PATH_KEY,
} FannTermKind;

#define FANN_TERM_HASH_BITS 61
#define FANN_TERM_HASHES	(UINT64CONST(1) << FANN_TERM_HASH_BITS)

static inline uint64
fann_term_hash(FannTerm term)
{
	return term % FANN_TERM_HASHES;
}

static inline FannTermKind
fann_term_kind(FannTerm term)
{
	return (FannTermKind) (term >> FANN_TERM_HASH_BITS);
}

/* Keys sort last.  They are in a segment's ranges, not in its dictionary. */
static inline bool
fann_term_is_key(FannTerm term)
{
	return fann_term_kind(term) >= FANN_TERM_COLUMN_KEY;
}

/* The label of a row with a document that is too large to have terms. */
#define FANN_OPAQUE_TERM UINT64CONST(0x1E3779B97F4A7C15)

static inline bool
fann_is_document_type(Oid type)
{
	return type == JSONBOID || type == JSONOID;
}

/* Turns values of one type into labels of one column. */
typedef struct FannHasher
{
	int		 column; /* from 0, the vector */
	Oid		 collation;
	FmgrInfo function; /* the type's extended hash function */
	int16	 typlen;
	bool	 typbyval;
	char	 typalign;
} FannHasher;

extern Oid fann_label_type(Oid column_type, bool *is_array);
extern void fann_hasher_init(FannHasher *hasher, int column, Oid type,
							 Oid function, Oid collation);

extern FannTerm fann_hashed_label(uint64 hash);
extern FannTerm fann_null_term(int column);
extern FannTerm fann_label_term(FannHasher *hasher, Datum value);
extern FannTerm *fann_array_terms(FannHasher *hasher, ArrayType *array,
								  int *count, bool *has_null);
extern FannTerm fann_set_term(int column, const FannTerm *labels, int count);
extern FannTerm fann_size_term(int column, int count);

extern int fann_sort_terms(FannTerm *terms, int count);

/* The position of the first of some ascending terms that is not less. */
static inline uint32
fann_find_term(const FannTerm *terms, uint32 count, FannTerm term)
{
	const FannTerm *low = terms;

	if (count == 0)
		return 0;
	for (; count > 1; count -= count / 2)
		low += low[count / 2 - 1] < term ? count / 2 : 0;
	return (uint32) (low - terms) + (*low < term);
}

static inline bool
fann_has_term(const FannTerm *terms, uint32 count, FannTerm term)
{
	uint32 position = fann_find_term(terms, count, term);

	return position < count && terms[position] == term;
}

#endif
