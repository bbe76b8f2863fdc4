/*
 * page.c
 *	  Stamp and check pages, and report those that are not what they should be.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "postmaster/autovacuum.h"

#include "store/page.h"

static uint32
page_checksum(const FannPage *page)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, &page->kind,
				offsetof(FannPage, payload) - offsetof(FannPage, kind) +
					fann_page_used(page));
	FIN_CRC32C(crc);
	return crc;
}

void
fann_page_init(FannPage *page, FannPageKind kind, uint64 owner, uint32 ordinal)
{
	PageInit((Page) page, BLCKSZ, 0);
	page->kind = kind;
	page->owner = owner;
	page->ordinal = ordinal;
	page->next = InvalidBlockNumber;
}

/* Call after every change: generic WAL zeroes what lies past pd_lower. */
void
fann_page_finish(FannPage *page, size_t used)
{
	Assert(used <= FANN_PAYLOAD_SIZE);
	((PageHeader) page)->pd_lower = offsetof(FannPage, payload) + used;
	page->checksum = page_checksum(page);
}

/*
 * Searches skip this for the pages that they merely glance at.  Whatever is
 * kept in a cache or written anew is checked, so that damage never spreads.
 */
void
fann_page_check(Relation index, const FannPage *page, BlockNumber block)
{
	if (fann_page_used(page) > FANN_PAYLOAD_SIZE ||
		page->checksum != page_checksum(page))
		fann_corrupted(index, "Block %u does not match its checksum.", block);
}

/* Pin and lock a block whose number came from another page. */
Buffer
fann_page_lock(Relation index, BlockNumber block, int mode)
{
	Buffer buffer;

	/* smgr_targblock serves as a cached lower bound of the last block. */
	if (!BlockNumberIsValid(RelationGetTargetBlock(index)) ||
		block > RelationGetTargetBlock(index))
	{
		BlockNumber nblocks = RelationGetNumberOfBlocks(index);

		if (block >= nblocks)
			fann_corrupted(index, "Block %u is needed, but there are only %u.",
						   block, nblocks);
		RelationSetTargetBlock(index, nblocks - 1);
	}
	buffer = ReadBuffer(index, block);
	LockBuffer(buffer, mode);
	return buffer;
}

void
fann_corrupted(Relation index, const char *detail, ...)
{
	char	text[256];
	va_list args;

	va_start(args, detail);
	vsnprintf(text, sizeof(text), detail, args);
	va_end(args);
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("index \"%s\" is corrupted", RelationGetRelationName(index)),
			errdetail_internal("%s", text),
			errhint("Rebuild the index with REINDEX."));
}

/* For a reader that cannot start again, or has done so too often. */
void
fann_overtaken(Relation index)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not read index \"%s\" because of concurrent merges",
				   RelationGetRelationName(index)),
			errhint("The statement might succeed if retried."));
}

/* Let a long loop be cancelled, and throttled in VACUUM.  Hold no buffer. */
void
fann_pause(void)
{
#if PG_VERSION_NUM >= 180000
	vacuum_delay_point(false);
#else
	vacuum_delay_point();
#endif
}

int
fann_maintenance_kilobytes(void)
{
	return AmAutoVacuumWorkerProcess() && autovacuum_work_mem != -1 ?
			   autovacuum_work_mem :
			   maintenance_work_mem;
}
