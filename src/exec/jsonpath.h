/*
 * jsonpath.h
 *	  Turn a jsonpath predicate into a filter.
 */
#ifndef FANN_JSONPATH_H
#define FANN_JSONPATH_H

#include "utils/jsonpath.h"

#include "store/document.h"
#include "store/filter.h"

/* root is the path of $.  variables may be NULL. */
extern FannFilter *fann_bind_jsonpath(FannPath root, JsonPath *predicate,
									  Jsonb *variables);

#endif
