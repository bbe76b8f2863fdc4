/*
 * statistics.h
 *	  Features of the data set, kept in the metapage.
 */
#ifndef FANN_STATISTICS_H
#define FANN_STATISTICS_H

#include "utils/relcache.h"

extern int64 fann_refresh_statistics(Relation index);

#endif
