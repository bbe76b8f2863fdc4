/*
 * prospects.h
 *	  Scan blocks of 1-bit codes, and refine the rows that look promising.
 */
#ifndef FANN_PROSPECTS_H
#define FANN_PROSPECTS_H

#include "engine/cells.h"
#include "engine/lists.h"

typedef struct FannProspector FannProspector;

/* May a row be offered?  Called with a buffer locked, and for any number. */
typedef bool (*FannRowTest)(uint32 row, void *arg);

extern FannProspector *fann_prospector(FannSearch	   *search,
									   const FannLists *lists, FannRowTest test,
									   void *arg);
extern void fann_admit_cells(FannProspector *prospector, const FannCells *cells,
							 const uint64 *only);
extern void fann_queue_blocks(FannProspector *prospector, uint64 blocks,
							  uint32 first, uint32 end, const uint64 *wanted);
extern void fann_scan_queue(FannProspector *prospector);
extern void fann_refine_prospects(FannProspector *prospector);

#endif
