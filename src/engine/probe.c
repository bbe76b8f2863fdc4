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

static FannCells
cells_with_matches(const FannSearch *search)
{
	const FannSegment *segment = search->segment;
	FannCells cells = {0, palloc_array(uint16, segment->trailer.ncells)};
	uint32	  cell = 0;
	uint32	  from = 0;
	uint32	  row;

	while (fann_rowset_read(&search->matches, &from, segment->trailer.nranked,
							&row, 1) > 0)
	{
		while (row >= segment->cell_starts[cell + 1])
			cell++;
		cells.numbers[cells.count++] = cell;
		from = segment->cell_starts[++cell];
	}
	return cells;
}

/* Scan the nearest cells, and then the others in one or two further calls. */
void
fann_probe_cells(FannSearch *search, const float *radii, FannCellScan scan,
				 void *arg)
{
	FannCells cells = cells_with_matches(search);

	if (cells.count == 0)
		return;
	cells.radii = radii;
	cells.reach = fann_reach(search->effort);
	fann_rank_cells(search, &cells);
	scan(&cells, FANN_CELL_NEAREST, arg);
	scan(&cells, FANN_CELL_NEAR, arg);
	if (fann_rank_farther_cells(search, &cells))
		scan(&cells, FANN_CELL_FARTHER, arg);
}
