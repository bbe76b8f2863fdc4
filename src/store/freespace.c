/*
 * freespace.c
 *	  Find pages to write to.
 *
 * Freeing a page writes nothing to it: it is free once the metapage no longer
 * lists its owner.  The free space map is not logged, so it is only a hint,
 * and each page that it offers is checked against the metapage.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/indexfsm.h"

#include "store/freespace.h"
#include "store/meta.h"

/* An outdated copy of the metapage can only err towards false. */
static bool
page_is_free(const FannPage *page, const FannMeta *meta)
{
	if (PageIsNew((Page) page))
		return true;
	if (page->kind == FANN_PAGE_TAIL || page->kind == FANN_PAGE_TAIL_REST)
		return page->owner < meta->tail_first;
	return page->kind != FANN_PAGE_META &&
		   !fann_meta_lists_file(meta, page->owner);
}

/*
 * Returns a free page, locked exclusively.  Stamp it before unlocking it.  The
 * caller must hold no buffer lock.
 */
Buffer
fann_allocate_page(Relation index)
{
	BlockNumber block;

	while (BlockNumberIsValid(block = GetFreeIndexPage(index)))
	{
		FannMeta *meta = fann_meta_read(index);
		Buffer	  buffer = ReadBuffer(index, block);
		bool	  locked = ConditionalLockBuffer(buffer);
		bool usable = locked && page_is_free(fann_buffer_page(buffer), meta);

		pfree(meta);
		if (usable)
			return buffer;
		if (locked)
			LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		ReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
	return ExtendBufferedRel(BMR_REL(index), MAIN_FORKNUM, NULL, EB_LOCK_FIRST);
}
