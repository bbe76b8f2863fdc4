/*
 * progress.h
 *	  Tell pg_stat_progress_create_index how far a build is.
 *
 * Merges run the same code under other commands, whose progress is not ours to
 * change, so they pass NULL for a FannProgress.
 */
#ifndef FANN_PROGRESS_H
#define FANN_PROGRESS_H

#include "commands/progress.h"
#include "utils/backend_progress.h"

typedef enum FannPhase
{
	FANN_PHASE_SCAN = PROGRESS_CREATEIDX_SUBPHASE_INITIALIZE + 1,
	FANN_PHASE_SPLIT,
	FANN_PHASE_FIND_CELLS,
	FANN_PHASE_ASSIGN,
	FANN_PHASE_ROWS,
	FANN_PHASE_POSTINGS,
	FANN_PHASE_CALIBRATE,
	FANN_PHASE_STATISTICS,
	FANN_PHASE_ENGINE, /* plus the engine's id */
} FannPhase;

typedef struct FannProgress
{
	int64 total;	/* rows of the index; 0 until they are counted */
	int64 finished; /* rows of the segments before this one */
} FannProgress;

static inline void
fann_report_phase(const FannProgress *progress, int phase)
{
	const int names[] = {PROGRESS_CREATEIDX_SUBPHASE,
						 PROGRESS_CREATEIDX_TUPLES_TOTAL,
						 PROGRESS_CREATEIDX_TUPLES_DONE};

	if (progress)
		pgstat_progress_update_multi_param(
			lengthof(names), names,
			(int64[]) {phase, progress->total, progress->finished});
}

/* The phase has got through so many rows of this segment. */
static inline void
fann_report_rows(const FannProgress *progress, int64 rows)
{
	if (progress)
		pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE,
									 progress->finished + rows);
}

#endif
