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
extern FannLabelSets *fann_load_term_sets(const FannSegment *segment,
										  uint32 min_rows, uint64 max_pairs);
extern uint32 *fann_label_rows(const FannLabelSets *sets, uint32 label);

static inline FannLabelSet
fann_row_labels(const FannLabelSets *sets, uint32 row)
{
	return (FannLabelSet) {sets->ids + sets->starts[row],
						   sets->starts[row + 1] - sets->starts[row]};
}

/* Bit i of the result tells if the other has the set's i-th label, to 63. */
static inline uint64
fann_common_labels(FannLabelSet set, FannLabelSet other)
{
	uint32 count = Min(set.count, 64);
	uint64 common = 0;

	for (uint32 i = 0, j = 0; i < count && j < other.count;)
	{
		uint32 mine = set.ids[i];
		uint32 theirs = other.ids[j];

		common |= (uint64) (mine == theirs) << i;
		i += mine <= theirs;
		j += mine >= theirs;
	}
	return common;
}

#endif
