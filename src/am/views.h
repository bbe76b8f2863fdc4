/*
 * views.h
 *	  What the functions that describe an index have in common.
 */
#ifndef FANN_VIEWS_H
#define FANN_VIEWS_H

#include "nodes/execnodes.h"

extern bool fann_may_see_statistics(Relation index);
extern void fann_put_row(ReturnSetInfo *result, const Datum *values);

#endif
