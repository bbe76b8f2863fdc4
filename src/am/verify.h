/*
 * verify.h
 *	  Check an index against itself and the heap.
 */
#ifndef FANN_VERIFY_H
#define FANN_VERIFY_H

#include "utils/relcache.h"

extern void fann_verify(Relation heap, Relation index);

#endif
