/*
 * merge.h
 *	  Replace segments and tail pages with one new segment.
 */
#ifndef FANN_MERGE_H
#define FANN_MERGE_H

#include "store/builder.h"
#include "store/tail.h"

typedef struct FannMerge
{
	FannBuilder *builder;	 /* has the live rows of the sources so far */
	List		*sources;	 /* FannSegments, which must stay open */
	List		*blocks;	 /* that publishing sets free */
	uint64		 tail_first; /* the tail's new start, or 0 to leave it alone */
	BlockNumber	 tail_first_block;
} FannMerge;

extern FannMerge *fann_merge_begin(Relation index, FannSpace space);
extern void fann_merge_add_segment(FannMerge		 *merge,
								   const FannSegment *segment);
extern void fann_merge_add_tail(FannMerge *merge, uint64 max_pages);
extern void fann_merge_publish(FannMerge *merge, Relation index,
							   const FannSegmentRef *result);

extern void fann_publish_side_file(FannSegment			*segment,
								   const FannSegmentRef *changed);

#endif
