/*
 * recheck.h
 *	  Put a row of the table through the quals, and measure its distance.
 */
#ifndef FANN_RECHECK_H
#define FANN_RECHECK_H

#include "exec/spec.h"
#include "exec/toast.h"

/* A row that is visible and passed the quals. */
typedef struct FannResult
{
	int64  place; /* rises in the query's order, NaN and NULL included */
	double distance;
	NullableDatum  *outputs; /* if they were kept; see FannRecheck */
	ItemPointerData tid;	 /* of the visible version */
	bool			isnull;
} FannResult;

typedef struct FannRecheck
{
	ScanState		   *node;
	const FannScanSpec *spec;

	/*
	 * Unless the plan has a custom_scan_tlist, this is the scan slot.  If it
	 * does, that has these of its columns, and then the distance.
	 */
	TupleTableSlot *heap_slot;
	AttrNumber	   *columns;
	int				ncolumns;
	int				vector_column; /* among those, or -1 */
	int			   *outputs;	   /* those that the plan above reads */
	int				noutputs;

	ExprState *qual; /* up to the first that reads the scan slot's distance */
	ExprState *distance_qual; /* the rest */
	ExprState *vector;
	FmgrInfo   distance_function;
	FannToast  toast;

	/* For one scan. */
	NullableDatum query;
	MemoryContext context;
	int64		  room; /* bytes left in which to keep outputs */

	/* Over all scans. */
	int64 nfetched;
	int64 nsequential;
} FannRecheck;

extern void fann_recheck_init(FannRecheck *recheck, CustomScanState *node,
							  const FannScanSpec *spec);
extern void fann_recheck_start(FannRecheck *recheck, NullableDatum query);
extern void fann_recheck_end(FannRecheck *recheck);
extern bool fann_recheck_row(FannRecheck *recheck, FannResult *hit);
extern bool fann_recheck_candidate(FannRecheck *recheck, Relation index,
								   FannResult *hit);
extern void fann_load_result(FannRecheck *recheck, FannResult *hit);

#endif
