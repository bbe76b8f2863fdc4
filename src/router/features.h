/*
 * features.h
 *	  The features of one query.  Those of the data set are FannStatistics.
 */
#ifndef FANN_FEATURES_H
#define FANN_FEATURES_H

#include "router/benchmark.h"
#include "store/store.h"

/* The floats are shares of the live rows, and NaN if there are none. */
typedef struct FannQueryFeatures
{
	FannPredicate predicate;
	int			  labels; /* distinct, wherever in the filter they are */
	float		  selectivity;
	float		  min_frequency; /* these three are NaN with no labels */
	float		  max_frequency;
	float		  mean_frequency;
	float		  cooccurrence; /* the rows that have all the labels */
} FannQueryFeatures;

/*
 * Over the segments and the tail; false if the store was overtaken.  Allocates
 * in the current memory context, and matches each label again, so it is too
 * slow for routing.
 */
extern bool fann_store_features(const FannFilter *filter, FannStore *store,
								FannQueryFeatures *features);

#endif
