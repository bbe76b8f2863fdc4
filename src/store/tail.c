/*
 * tail.c
 *	  Append to the tail, and walk it.
 *
 * Pages are numbered consecutively, and linked.  Only the last one grows.  An
 * entry that is longer than a page has pages to itself, and a WAL record for
 * each; if it lacks some, its transaction has not committed, and we skip it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/freespace.h"
#include "store/lock.h"
#include "store/row.h"
#include "store/tail.h"

static bool
is_tail_page(const FannPage *page, uint64 number)
{
	return page->owner == number && fann_page_used(page) <= FANN_PAYLOAD_SIZE &&
		   (page->kind == FANN_PAGE_TAIL || page->kind == FANN_PAGE_TAIL_REST);
}

/* Lock a page, for changing it, that the caller's locks keep in the tail. */
static Buffer
lock_for_update(Relation index, BlockNumber block, uint64 number)
{
	Buffer buffer = fann_page_lock(index, block, BUFFER_LOCK_EXCLUSIVE);

	if (!is_tail_page(fann_buffer_page(buffer), number))
		fann_corrupted(index, "Block %u is not part of the tail.", block);
	fann_page_check(index, fann_buffer_page(buffer), block);
	return buffer;
}

/* The caller must have the append lock. */
static Buffer
lock_last_page(Relation index)
{
	FannMeta *meta = fann_meta_read(index);
	Buffer	  buffer =
		lock_for_update(index, meta->tail_last_block, meta->tail_last);

	pfree(meta);
	return buffer;
}

/* Overwrite or extend a page's payload, and unlock it. */
static void
patch_page(Relation index, Buffer buffer, size_t offset, const void *data,
		   size_t length)
{
	GenericXLogState *xlog = GenericXLogStart(index);
	FannPage *page = (FannPage *) GenericXLogRegisterBuffer(xlog, buffer, 0);

	memcpy(page->payload + offset, data, length);
	fann_page_finish(page, Max(fann_page_used(page), offset + length));
	GenericXLogFinish(xlog);
	UnlockReleaseBuffer(buffer);
}

/* Link in a new last page, and return the number of pages in the tail. */
static uint64
add_page(Relation index, FannPageKind kind, const void *data, size_t length)
{
	Buffer		   fresh = fann_allocate_page(index);
	FannMetaUpdate update;
	FannMeta	  *meta = fann_meta_begin_update(index, &update);
	Buffer		   last =
		lock_for_update(index, meta->tail_last_block, meta->tail_last);
	FannPage *page;
	uint64	  npages;

	meta->tail_last++;
	meta->tail_last_block = BufferGetBlockNumber(fresh);
	npages = meta->tail_last - meta->tail_first + 1;

	page = (FannPage *) GenericXLogRegisterBuffer(update.xlog, last, 0);
	page->next = meta->tail_last_block;
	fann_page_finish(page, fann_page_used(page));

	page = (FannPage *) GenericXLogRegisterBuffer(update.xlog, fresh,
												  GENERIC_XLOG_FULL_IMAGE);
	fann_page_init(page, kind, meta->tail_last, 0);
	memcpy(page->payload, data, length);
	fann_page_finish(page, length);

	fann_meta_end_update(&update);
	UnlockReleaseBuffer(last);
	UnlockReleaseBuffer(fresh);
	return npages;
}

/* Returns the number of pages in the tail if it gained one, or else 0. */
uint64
fann_tail_append(Relation index, const FannEntry *entry)
{
	Buffer			buffer;
	const FannPage *page;
	uint64			npages = 0;

	fann_lock_append(index);
	buffer = lock_last_page(index);
	page = fann_buffer_page(buffer);
	if (page->kind == FANN_PAGE_TAIL &&
		entry->size <= FANN_PAYLOAD_SIZE - fann_page_used(page))
		patch_page(index, buffer, fann_page_used(page), entry, entry->size);
	else
	{
		UnlockReleaseBuffer(buffer);
		for (size_t done = 0; done < entry->size; done += FANN_PAYLOAD_SIZE)
			npages = add_page(index,
							  done == 0 ? FANN_PAGE_TAIL : FANN_PAGE_TAIL_REST,
							  (const char *) entry + done,
							  Min(entry->size - done, FANN_PAYLOAD_SIZE));
	}
	fann_unlock_append(index);
	return npages;
}

/* See that the last page is empty, so that all entries so far can be sealed. */
void
fann_tail_cut(Relation index)
{
	Buffer buffer;
	bool   empty;

	fann_lock_append(index);
	buffer = lock_last_page(index);
	empty = fann_page_used(fann_buffer_page(buffer)) == 0;
	UnlockReleaseBuffer(buffer);
	if (!empty)
		add_page(index, FANN_PAGE_TAIL, "", 0);
	fann_unlock_append(index);
}

/* Prepare to walk the whole tail. */
FannTailWalk
fann_tail_walk(Relation index, const FannMeta *meta, FannTailAccess access,
			   FannTailVisitor visitor)
{
	return (FannTailWalk) {.index = index,
						   .access = access,
						   .dims = meta->space.dims,
						   .number = meta->tail_first,
						   .block = meta->tail_first_block,
						   .end = meta->tail_last + 1,
						   .last = meta->tail_last,
						   .visitor = visitor};
}

/* Share-lock the walk's next page; InvalidBuffer if it is overtaken. */
static Buffer
lock_next_page(FannTailWalk *walk)
{
	Buffer buffer;

	if (walk->access == FANN_TAIL_MAINTAIN)
		fann_pause();
	else
		CHECK_FOR_INTERRUPTS();

	buffer = fann_page_lock(walk->index, walk->block, BUFFER_LOCK_SHARE);
	if (is_tail_page(fann_buffer_page(buffer), walk->number))
	{
		if (walk->access == FANN_TAIL_MAINTAIN)
			fann_page_check(walk->index, fann_buffer_page(buffer), walk->block);
		return buffer;
	}

	UnlockReleaseBuffer(buffer);
	if (walk->number >= fann_meta_read(walk->index)->tail_first)
		fann_corrupted(walk->index, "Block %u is not part of the tail.",
					   walk->block);
	if (walk->access == FANN_TAIL_MAINTAIN)
		fann_overtaken(walk->index);
	walk->overtaken = true;
	return InvalidBuffer;
}

/*
 * Complete the long entry that starts on the page before the walk's next.
 * Returns NULL if it lacks pages.
 */
static FannEntry *
gather_long_entry(FannTailWalk *walk, const FannEntry *start)
{
	FannTailWalk rest = *walk;
	size_t		 size = start->size;
	char		*entry = palloc(size);
	size_t		 done = FANN_PAYLOAD_SIZE;
	bool		 continued = true;

	memcpy(entry, start, done);
	for (; continued && done < size && rest.number <= rest.last; rest.number++)
	{
		Buffer			buffer = lock_next_page(&rest);
		const FannPage *page;

		if (!BufferIsValid(buffer))
			break;
		page = fann_buffer_page(buffer);
		continued = page->kind == FANN_PAGE_TAIL_REST;
		if (continued)
		{
			memcpy(entry + done, page->payload,
				   Min(size - done, FANN_PAYLOAD_SIZE));
			done += FANN_PAYLOAD_SIZE;
		}
		rest.block = page->next;
		UnlockReleaseBuffer(buffer);
	}
	walk->overtaken = rest.overtaken;
	if (done >= size)
		return (FannEntry *) entry;
	pfree(entry);
	return NULL;
}

/*
 * Visit an entry that lies at an offset from the start of a page, which is the
 * walk's previous one.
 */
static void
visit_entry(FannTailWalk *walk, const FannEntry *entry, BlockNumber block,
			size_t offset)
{
	const FannRow	  *row = fann_entry_row(entry);
	const OffsetNumber dead = InvalidOffsetNumber;
	uint64			   number = walk->number - 1;

	if (!ItemPointerIsValid(&row->tid) ||
		!walk->visitor.entry(entry, walk->visitor.arg))
		return;

	/* Two aligned bytes never straddle pages, but may lie on a later one. */
	Assert(walk->access == FANN_TAIL_MAINTAIN);
	offset += (const char *) &row->tid.ip_posid - (const char *) entry;
	for (;; offset -= FANN_PAYLOAD_SIZE)
	{
		Buffer buffer = lock_for_update(walk->index, block, number++);

		if (offset < FANN_PAYLOAD_SIZE)
		{
			patch_page(walk->index, buffer, offset, &dead, sizeof(dead));
			return;
		}
		block = fann_buffer_page(buffer)->next;
		UnlockReleaseBuffer(buffer);
	}
}

static bool
starts_long_entry(const FannPage *page)
{
	return page->kind == FANN_PAGE_TAIL &&
		   fann_page_used(page) == FANN_PAYLOAD_SIZE &&
		   ((const FannEntry *) page->payload)->size > FANN_PAYLOAD_SIZE;
}

static void
visit_page(FannTailWalk *walk, const FannPage *page, BlockNumber block)
{
	bool is_long = starts_long_entry(page);

	for (size_t offset = 0; offset < fann_page_used(page);)
	{
		const FannEntry *entry = (const FannEntry *) (page->payload + offset);
		FannEntry		*whole;

		if (entry->nterms > FANN_MAX_ROW_TERMS ||
			entry->size != fann_entry_size(walk->dims, entry->nterms) ||
			(!is_long && entry->size > fann_page_used(page) - offset))
			fann_corrupted(walk->index, "Block %u has an invalid entry.",
						   block);
		if (!is_long)
			visit_entry(walk, entry, block, offset);
		else if ((whole = gather_long_entry(walk, entry)) != NULL)
		{
			visit_entry(walk, whole, block, offset);
			pfree(whole);
		}
		offset += entry->size;
	}
}

/* Visit the live entries.  The walk is left at its end page. */
void
fann_tail_run(FannTailWalk *walk)
{
	while (walk->number < walk->end && !walk->overtaken)
	{
		BlockNumber		block = walk->block;
		Buffer			buffer = lock_next_page(walk);
		const FannPage *page;
		PGAlignedBlock	copy;

		if (!BufferIsValid(buffer))
			return;
		page = fann_buffer_page(buffer);
		walk->number++;
		walk->block = page->next;
		if (walk->access == FANN_TAIL_MAINTAIN || starts_long_entry(page))
		{
			page = memcpy(copy.data, page, BLCKSZ);
			UnlockReleaseBuffer(buffer);
			buffer = InvalidBuffer;
		}
		if (walk->visitor.entry && page->kind == FANN_PAGE_TAIL)
			visit_page(walk, page, block);
		if (BufferIsValid(buffer))
			UnlockReleaseBuffer(buffer);
		if (walk->visitor.block)
			walk->visitor.block(block, walk->visitor.arg);
	}
}
