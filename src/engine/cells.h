/*
 * cells.h
 *	  Choose the cells of a segment in which to look for a query's neighbours.
 */
#ifndef FANN_CELLS_H
#define FANN_CELLS_H

#include "engine/engine.h"

typedef enum FannCellRank
{
	FANN_CELL_SKIPPED,
	FANN_CELL_NEAREST, /* together, these have k matches */
	FANN_CELL_NEAR,
} FannCellRank;

typedef struct FannCells
{
	/* The caller's: the cells that may have matches. */
	uint32	count;
	uint16 *numbers;

	float *scores; /* of those cells' centroids */
	uint8 *ranks;  /* a FannCellRank, by cell number */
} FannCells;

extern void fann_rank_cells(const FannSearch *search, const float *radii,
							float reach, FannCells *cells);

#endif
