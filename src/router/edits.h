/*
 * edits.h
 *	  The superuser's edits of table B.
 */
#ifndef FANN_EDITS_H
#define FANN_EDITS_H

#include "router/benchmark.h"

extern void fann_apply_edits(uint64 calibration, FannMeasurement *rows,
							 int count);

#endif
