/*
 * toast.h
 *	  Read the vectors that a table keeps out of line.
 */
#ifndef FANN_TOAST_H
#define FANN_TOAST_H

#include "access/genam.h"
#include "utils/snapshot.h"

/* Set the first two fields, and zero the rest. */
typedef struct FannToast
{
	Relation	  heap;
	MemoryContext context; /* lasts until fann_toast_close() */

	/* Opened for the first value. */
	Relation	  relation;
	Relation	 *indexes;
	int			  nindexes;
	IndexScanDesc scan;
	SnapshotData  snapshot;
} FannToast;

/* A value that is inline or compressed comes back as it is. */
extern Datum fann_toast_fetch(FannToast *toast, Datum value);
extern void fann_toast_close(FannToast *toast);

#endif
