/*
 * builder.h
 *	  Make a segment from entries.
 */
#ifndef FANN_BUILDER_H
#define FANN_BUILDER_H

#include "store/progress.h"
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
	uint64		  nlabels; /* over all rows */
	FannWriter	 *writer;  /* once written */
	FannSegment	 *segment;

	/* CREATE INDEX sets these. */
	int					nworkers;
	const FannProgress *progress;
} FannBuilder;

/*
 * Begin, add entries in any order, write, let engines append their sections,
 * and end.  A builder with no rows, or with more than FANN_MAX_SEGMENT_ROWS,
 * can only be discarded.
 */
extern FannBuilder *fann_builder_begin(Relation index, FannSpace space);
extern void fann_builder_add(FannBuilder *builder, const FannEntry *entry);
extern void fann_builder_write(FannBuilder *builder, FannDraft draft);
extern FannSegmentRef fann_builder_end(FannBuilder *builder);
extern void fann_builder_discard(FannBuilder *builder);

extern void fann_too_many_rows(Relation index) __attribute__((noreturn));

#endif
