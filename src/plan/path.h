/*
 * path.h
 *	  Offer the planner our scan.
 */
#ifndef FANN_PATH_H
#define FANN_PATH_H

#include "nodes/pathnodes.h"

/*
 * If set, this is told of every relation that is planned: the indexes that give
 * its order, and the FannPaths that are about to be offered.
 */
typedef void (*FannPathObserver)(PlannerInfo *root, RelOptInfo *rel,
								 List *indexes, List *paths);
extern FannPathObserver fann_path_observer;

extern void fann_install_planner_hook(void);

#endif
