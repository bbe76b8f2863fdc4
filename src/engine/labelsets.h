/*
 * labelsets.h
 *	  The labels of each ranked row of a segment, in memory, for builds.
 */
#ifndef FANN_LABELSETS_H
#define FANN_LABELSETS_H

#include "store/segment.h"

typedef struct FannLabel
{
	FannDictionaryItem item;
	uint32			   nrows; /* that are ranked */
} FannLabel;

/* Labels are numbered from 0 by falling nrows, and then by rising term. */
typedef struct FannLabelSets
{
	const FannSegment *segment;
	uint32			   nlabels;
	FannLabel		  *labels;
	uint64			  *starts; /* in ids, of each ranked row and of their end */
	uint32			  *ids;
} FannLabelSets;

typedef struct FannLabelSet
{
	const uint32 *ids; /* ascending, so the rarest is last */
	uint32		  count;
} FannLabelSet;

extern FannLabelSets *fann_load_label_sets(const FannSegment *segment,
										   uint32			  min_rows);
extern uint32 *fann_label_rows(const FannLabelSets *sets, uint32 label);

static inline FannLabelSet
fann_row_labels(const FannLabelSets *sets, uint32 row)
{
	return (FannLabelSet) {sets->ids + sets->starts[row],
						   sets->starts[row + 1] - sets->starts[row]};
}

#endif
