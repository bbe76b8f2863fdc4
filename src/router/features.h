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
 * Both allocate in the current memory context, and match each label again, so
 * they are too slow for routing.  The second includes the tail, and returns
 * false if the store was overtaken.
 */
extern FannQueryFeatures fann_segment_features(const FannFilter *filter,
											   FannSegment		*segment);
extern bool fann_store_features(const FannFilter *filter, FannStore *store,
								FannQueryFeatures *features);

#endif
