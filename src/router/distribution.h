/*
 * distribution.h
 *	  How differently each label's rows lie from the rows at large.
 */
#ifndef FANN_DISTRIBUTION_H
#define FANN_DISTRIBUTION_H

#include "router/poll.h"

/* In the vectors' own units.  NaN if the poll has no label. */
extern float fann_distribution_factor(FannPoll *poll);

#endif
