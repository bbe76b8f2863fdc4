/*
 * hint.h
 *	  Reach a page through the buffer in which this backend last saw it.
 *
 * A search is bound by cache misses.  A hint saves those of the buffer mapping
 * table, and lets the others overlap.
 */
#ifndef FANN_HINT_H
#define FANN_HINT_H

#include "pgstat.h"
#include "storage/buf_internals.h"
#include "utils/rel.h"

/*
 * ReadRecentBuffer() does not count as a use of the buffer, so every so often
 * take the long way, lest the hottest pages be evicted.  A prime, so as not to
 * fall in step with a query that repeats.
 */
#define FANN_PINS_PER_LOOKUP 31

/* Enough for 8 GB of pages.  Only the part that is used takes memory. */
#define FANN_NHINTS (1 << 20)

extern Buffer fann_hints[FANN_NHINTS];

/* Owners' pages may collide, which only costs time. */
static inline Buffer *
fann_hint(uint64 owner, uint32 page)
{
	uint32 start = (owner * UINT64CONST(0x9E3779B97F4A7C15)) >> 44;

	return &fann_hints[(start + page) % FANN_NHINTS];
}

/* Only a guess, since it takes no lock. */
static inline bool
fann_hint_is_good(Relation relation, BlockNumber block, Buffer hint)
{
	const BufferTag *tag;

	if (hint <= InvalidBuffer)
		return BufferIsLocal(hint);
	tag = &GetBufferDescriptor(hint - 1)->tag;
	return tag->blockNum == block &&
		   BufTagGetRelNumber(tag) == relation->rd_locator.relNumber;
}

/* Like ReadBuffer(), and sets the hint, which may have been anything. */
static inline Buffer
fann_pin_hinted(Relation relation, BlockNumber block, Buffer *hint)
{
	static uint32 pins;

	if (*hint == InvalidBuffer || ++pins % FANN_PINS_PER_LOOKUP == 0 ||
		!ReadRecentBuffer(relation->rd_locator, MAIN_FORKNUM, block, *hint))
		return *hint = ReadBuffer(relation, block);
	pgstat_count_buffer_read(relation);
	pgstat_count_buffer_hit(relation);
	return *hint;
}

/*
 * Ask the CPU for what pinning a page and reading part of it will touch.  This
 * needs no pin: if the hint is wrong, some other page is prefetched.
 */
static inline void
fann_prefetch_hinted(Buffer hint, size_t offset, size_t length)
{
	const char *page;

	if (hint == InvalidBuffer || BufferIsLocal(hint))
		return;
	page = BufferGetPage(hint);
	__builtin_prefetch(GetBufferDescriptor(hint - 1), 1);
	__builtin_prefetch(page);
	for (size_t at = TYPEALIGN_DOWN(64, offset);
		 at < Min(offset + length, BLCKSZ); at += 64)
		__builtin_prefetch(page + at);
}

#endif
