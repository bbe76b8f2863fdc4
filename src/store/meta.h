/*
 * meta.h
 *	  The metapage: the directory of segments, and the ends of the tail.
 */
#ifndef FANN_META_H
#define FANN_META_H

#include <math.h>

#include "access/generic_xlog.h"

#include "store/page.h"

#define FANN_NO_STATISTICS \
	((FannStatistics) {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN})

static inline size_t
fann_meta_size(const FannMeta *meta)
{
	return offsetof(FannMeta, segments) +
		   meta->nsegments * sizeof(FannSegmentRef);
}

extern void fann_meta_create(Relation index, ForkNumber fork, FannSpace space);
extern FannMeta *fann_meta_read(Relation index);
extern bool fann_meta_is_current(Relation index, const FannMeta *meta);
extern bool fann_meta_lists_file(const FannMeta *meta, uint64 id);

/* A change to the metapage, which up to three more pages may join. */
typedef struct FannMetaUpdate
{
	Buffer			  buffer;
	GenericXLogState *xlog;
	FannPage		 *page;
} FannMetaUpdate;

extern FannMeta *fann_meta_begin_update(Relation index, FannMetaUpdate *update);
extern void fann_meta_end_update(FannMetaUpdate *update);

extern uint64 fann_meta_begin_draft(Relation index, FannDraft draft);
extern int fann_meta_find_segment(const FannMeta *meta, uint64 id);

#endif
