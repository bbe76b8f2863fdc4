/*
 * relax.h
 *	  Let a scan be approximate under joins and row locks.
 */
#ifndef FANN_RELAX_H
#define FANN_RELAX_H

#include "nodes/pathnodes.h"

extern void fann_relax_paths(PlannerInfo *root, RelOptInfo *final_rel);

#endif
