/*
 * probe.h
 *	  Go through the cells around a query, for an engine that scans them.
 */
#ifndef FANN_PROBE_H
#define FANN_PROBE_H

#include "engine/cells.h"

/* From this effort on, every cell is probed. */
#define FANN_FULL_REACH 200

/* From this one, the reach runs away towards that.  Few dimensions need it. */
#define FANN_LONG_REACH 135

static inline float
fann_reach(int effort)
{
	if (effort >= FANN_FULL_REACH)
		return INFINITY;
	if (effort > FANN_LONG_REACH)
		return FANN_LONG_REACH / 100.0f * (FANN_FULL_REACH - FANN_LONG_REACH) /
			   (float) (FANN_FULL_REACH - effort);
	return (float) effort / 100;
}

/* The efforts worth calibrating. */
#define FANN_NREACHES 10
extern const int fann_reaches[FANN_NREACHES];

/* Offer what is of use in those of the cells that have this rank. */
typedef void (*FannCellScan)(const FannCells *cells, FannCellRank rank,
							 void *arg);

extern void fann_probe_cells(FannSearch *search, FannCellScan scan, void *arg);

#endif
