/*
 * path.h
 *	  Offer the planner our scan.
 */
#ifndef FANN_PATH_H
#define FANN_PATH_H

extern void fann_install_planner_hook(void);

#endif
