/*
 * probe.c
 *	  Go through the cells around a query, for an engine that scans them.
 *
 * The effort is the reach of cells.c, in hundredths.  A cell is a range of the
 * matches, so those without one cost nothing, not even their centroid's score.
 */
#include "postgres.h"

#include "engine/probe.h"

const int fann_reaches[FANN_NREACHES] = {4,	 18, 30, 38,  46,
										 54, 64, 80, 115, FANN_FULL_REACH};

/* Scan the nearest cells, and then the others in one or two further calls. */
void
fann_probe_cells(FannSearch *search, FannCellScan scan, void *arg)
{
	FannCells cells = fann_rank_cells(search, fann_reach(search->effort));

	if (cells.count == 0)
		return;
	scan(&cells, FANN_CELL_NEAREST, arg);
	scan(&cells, FANN_CELL_NEAR, arg);
	if (fann_rank_farther_cells(search, &cells))
		scan(&cells, FANN_CELL_FARTHER, arg);
}
