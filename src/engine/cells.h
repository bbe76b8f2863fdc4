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
	FANN_CELL_FARTHER, /* near, given how far the matches turned out to be */
} FannCellRank;

typedef struct FannCells
{
	/* The caller's: the cells that may have matches. */
	uint32		 count;
	uint16		*numbers;
	const float *radii; /* by cell number */
	float		 reach; /* if infinite, no cell is skipped */

	float *scores; /* of those cells' centroids */
	uint8 *ranks;  /* a FannCellRank, by cell number */
	uint32 last;   /* position of the last of the nearest */
	bool   hollow; /* VACUUM has emptied much of one of them */
} FannCells;

extern void fann_rank_cells(const FannSearch *search, FannCells *cells);
extern bool fann_rank_farther_cells(const FannSearch *search, FannCells *cells);

/* The query's own cell. */
typedef struct FannHome
{
	uint32 first; /* its rows; none if the matches are too sparse to look */
	uint32 end;
	bool   shunned; /* it has far fewer matches than chance would give it */
} FannHome;

extern FannHome fann_find_home(const FannSearch *search);

#endif
