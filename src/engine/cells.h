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

/* The cells that have ranked matches, and if those are deferred, maybe more. */
typedef struct FannCells
{
	uint32	count;
	uint16 *numbers;
	float  *scores; /* of their centroids */
	float  *gaps;  /* the reach that each takes; not positive for the nearest */
	uint8  *ranks; /* a FannCellRank, by cell number */
	uint32	first; /* positions of the first and the last of the nearest */
	uint32	last;
	uint32	nnearest;
	uint32	nnear;
	bool	hollow; /* VACUUM has emptied much of one of those */
	float	reach;	/* if infinite, no cell is skipped */
} FannCells;

extern const FannCells *fann_survey_cells(FannSearch *search, uint32 k);
extern FannCells fann_rank_cells(FannSearch *search, float reach);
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
