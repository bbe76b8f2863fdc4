/*
 * probe.h
 *	  Go through the cells around a query, for an engine that scans them.
 */
#ifndef FANN_PROBE_H
#define FANN_PROBE_H

#include "engine/cells.h"

/* From this effort on, every cell is probed. */
#define FANN_FULL_REACH 200

static inline float
fann_reach(int effort)
{
	return effort >= FANN_FULL_REACH ? INFINITY : (float) effort / 100;
}

/* The efforts worth calibrating. */
#define FANN_NREACHES 10
extern const int fann_reaches[FANN_NREACHES];

/* Offer what is of use in those of the cells that have this rank. */
typedef void (*FannCellScan)(const FannCells *cells, FannCellRank rank,
							 void *arg);

extern void fann_probe_cells(FannSearch *search, FannCellScan scan, void *arg);

#endif
