/*
 * row.h
 *	  Rows and entries, and the vectors that they are made from.
 */
#ifndef FANN_ROW_H
#define FANN_ROW_H

#include "store/format.h"

static inline size_t
fann_row_size(int dims)
{
	return sizeof(FannRow) + fann_code_size(dims);
}

static inline FannCode *
fann_row_code(const FannRow *row)
{
	return (FannCode *) (row + 1);
}

static inline size_t
fann_entry_size(int dims, uint32 nterms)
{
	return TYPEALIGN(sizeof(FannTerm), offsetof(FannEntry, terms) +
										   (size_t) nterms * sizeof(FannTerm) +
										   fann_row_size(dims));
}

static inline FannRow *
fann_entry_row(const FannEntry *entry)
{
	return (FannRow *) (entry->terms + entry->nterms);
}

/* An order-preserving number for a TID. */
static inline uint64
fann_tid_key(const ItemPointerData *tid)
{
	return (uint64) ItemPointerGetBlockNumberNoCheck(tid) << 16 |
		   ItemPointerGetOffsetNumberNoCheck(tid);
}

extern FannRowKind fann_prepare_vector(FannSpace space, float *vector,
									   double *norm);
extern FannEntry *fann_make_entry(FannSpace space, const ItemPointerData *tid,
								  float *vector, const FannTerm *terms,
								  uint32 nterms);

#endif
