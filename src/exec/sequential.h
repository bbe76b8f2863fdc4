/*
 * sequential.h
 *	  Finish a scan by reading the whole table.
 */
#ifndef FANN_SEQUENTIAL_H
#define FANN_SEQUENTIAL_H

#include "exec/recheck.h"

typedef struct FannSequential FannSequential;

/* Keeps the nearest rows that pass: so many, or all if count is negative. */
extern FannSequential *fann_sequential_begin(FannRecheck *recheck, int64 count);
extern bool fann_sequential_next(FannSequential *sequential, FannResult *hit);
extern void fann_sequential_end(FannSequential *sequential);

#endif
