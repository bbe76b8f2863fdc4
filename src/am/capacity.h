/*
 * capacity.h
 *	  How large a segment the memory allows engines to be built for.
 */
#ifndef FANN_CAPACITY_H
#define FANN_CAPACITY_H

#include "engine/engine.h"

extern uint32 fann_segment_capacity(Relation index, uint64 index_rows,
									double labels_per_row);
extern size_t fann_spare_bytes(const FannEngine *engine, const int *options,
							   uint32 nrows, uint64 nlabels);

#endif
