/*
 * budget.h
 *	  Share out maintenance_work_mem.
 *
 * Each step of a build takes some eighths of it.  Those that are under way at
 * once take no more than seven, which leaves one for all the small things.
 */
#ifndef FANN_BUDGET_H
#define FANN_BUDGET_H

#include "store/page.h"

/* Below this, the setting still bounds sorts, but not the index's quality. */
#define FANN_MIN_PLANNED_BYTES ((size_t) 16 * 1024 * 1024)

/* Bytes for something that can spill to disk. */
static inline size_t
fann_memory_share(int eighths)
{
	return (size_t) fann_maintenance_kilobytes() * 1024 / 8 * eighths;
}

/* Likewise, as a spool takes it. */
static inline int
fann_spool_share(int eighths)
{
	return (int) (fann_memory_share(eighths) / 1024);
}

/* Bytes for something that has to be made smaller to fit. */
static inline size_t
fann_planned_share(int eighths)
{
	return Max(fann_memory_share(eighths),
			   FANN_MIN_PLANNED_BYTES / 8 * eighths);
}

#endif
