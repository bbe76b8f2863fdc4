/*
 * maintain.h
 *	  Decide what to merge, and give the result its engines.
 */
#ifndef FANN_MAINTAIN_H
#define FANN_MAINTAIN_H

#include "engine/sieve_workload.h"
#include "store/merge.h"

/* An inserter seals the tail once it has more pages than this. */
#define FANN_TAIL_PAGES 8

extern void fann_finish_major_merge(FannMerge		   *merge,
									const FannWorkload *workload);

extern void fann_merge_minor(Relation index);
extern void fann_merge_major(Relation index, bool everything);

#endif
