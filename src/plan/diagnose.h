/*
 * diagnose.h
 *	  Say what kept a table from being searched, or from being searched well.
 */
#ifndef FANN_DIAGNOSE_H
#define FANN_DIAGNOSE_H

#include "plan/scan.h"

/* Both are sentences. */
typedef struct FannFinding
{
	const char *cause;
	const char *remedy; /* NULL if there is none */
} FannFinding;

extern bool fann_sorts_by_distance(PlannerInfo *root, RelOptInfo *rel);
extern FannFinding *fann_diagnose_no_path(PlannerInfo *root, RelOptInfo *rel,
										  List *indexes);
extern List *fann_diagnose_conditions(PlannerInfo *root, List *indexes,
									  const FannPath *path);
extern FannFinding *fann_diagnose_exactness(const FannPath *path);

#endif
