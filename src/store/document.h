/*
 * document.h
 *	  The terms of JSON documents.
 */
#ifndef FANN_DOCUMENT_H
#define FANN_DOCUMENT_H

#include "utils/jsonb.h"

#include "store/format.h"

/* A hash of a column and of the object keys that lead to a value in it. */
typedef uint64 FannPath;

extern FannPath fann_root_path(int column);
extern FannPath fann_extend_path(FannPath path, const char *key, int length);

extern FannTerm fann_text_term(FannPath path, const char *string, int length);
extern FannTerm fann_scalar_term(FannPath path, const JsonbValue *scalar);

/* These return terms in no order, and with repeats. */
extern FannTerm *fann_document_terms(int column, Oid type, Datum document,
									 int *count);
extern FannTerm *fann_contained_terms(FannPath path, Jsonb *part, int *count);

#endif
