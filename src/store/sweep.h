/*
 * sweep.h
 *	  Find the free pages that the free space map does not know of.
 */
#ifndef FANN_SWEEP_H
#define FANN_SWEEP_H

#include "utils/relcache.h"

extern BlockNumber fann_sweep(Relation index);

#endif
