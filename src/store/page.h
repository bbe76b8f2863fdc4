/*
 * page.h
 *	  What all pages of an index have in common.
 */
#ifndef FANN_PAGE_H
#define FANN_PAGE_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "store/format.h"

static inline FannPage *
fann_buffer_page(Buffer buffer)
{
	return (FannPage *) BufferGetPage(buffer);
}

/* Bytes of payload.  On a damaged page, it may exceed FANN_PAYLOAD_SIZE. */
static inline size_t
fann_page_used(const FannPage *page)
{
	return ((const PageHeaderData *) page)->pd_lower -
		   offsetof(FannPage, payload);
}

extern void fann_page_init(FannPage *page, FannPageKind kind, uint64 owner,
						   uint32 ordinal);
extern void fann_page_finish(FannPage *page, size_t used);
extern void fann_page_check(Relation index, const FannPage *page,
							BlockNumber block);
extern Buffer fann_page_lock(Relation index, BlockNumber block, int mode);

extern void fann_corrupted(Relation index, const char *detail, ...)
	pg_attribute_printf(2, 3) __attribute__((noreturn));
extern void fann_overtaken(Relation index) __attribute__((noreturn));

extern void fann_pause(void);
extern int fann_maintenance_kilobytes(void);

#endif
