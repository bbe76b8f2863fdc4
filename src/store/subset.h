/*
 * subset.h
 *	  The rows whose array has no labels but some.
 */
#ifndef FANN_SUBSET_H
#define FANN_SUBSET_H

#include "store/rowset.h"
#include "store/segment.h"

/* The labels must be distinct.  Dead rows are included. */
extern FannRowSet fann_subset_rows(FannSegment *segment, int column,
								   const FannTerm *labels, int nlabels);

#endif
