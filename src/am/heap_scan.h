/*
 * heap_scan.h
 *	  Make a builder's entries from the heap.
 */
#ifndef FANN_HEAP_SCAN_H
#define FANN_HEAP_SCAN_H

#include "nodes/execnodes.h"

#include "am/columns.h"
#include "store/builder.h"

extern double fann_scan_heap(Relation heap, IndexInfo *info,
							 FannColumns *columns, FannBuilder *builder);

#endif
