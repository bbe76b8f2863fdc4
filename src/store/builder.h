/*
 * builder.h
 *	  Make a segment from entries.
 */
#ifndef FANN_BUILDER_H
#define FANN_BUILDER_H

#include "store/segment.h"
#include "store/spool.h"
#include "store/writer.h"

typedef struct FannBuilder
{
	MemoryContext context;
	Relation	  index;
	FannSpace	  space;
	FannSpool	 *entries;
	uint32		  nrows;
	uint32		  nranked;
	FannWriter	 *writer; /* once written */
	FannSegment	 *segment;
} FannBuilder;

/*
 * Begin, add up to FANN_MAX_SEGMENT_ROWS entries, write, let engines append
 * their sections, and end.  A builder with no rows can only be discarded.
 */
extern FannBuilder *fann_builder_begin(Relation index, FannSpace space);
extern void fann_builder_add(FannBuilder *builder, const FannEntry *entry);
extern void fann_builder_write(FannBuilder *builder, FannDraft draft);
extern FannSegmentRef fann_builder_end(FannBuilder *builder);
extern void fann_builder_discard(FannBuilder *builder);

#endif
