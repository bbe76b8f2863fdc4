/*
 * meta.c
 *	  Read and change the metapage.
 *
 * One copy of it names every row of the index exactly once.  Files are written
 * first, and then put in the directory by a single WAL record, so a crash
 * leaves either the old state or the new.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "common/pg_prng.h"
#include "miscadmin.h"

#include "store/meta.h"

/* Write the metapage and the first tail page of an empty fork. */
void
fann_meta_create(Relation index, ForkNumber fork, FannSpace space)
{
	Buffer	  buffers[2];
	FannPage *page;
	FannMeta *meta;

	for (int i = 0; i < lengthof(buffers); i++)
		buffers[i] =
			ExtendBufferedRel(BMR_REL(index), fork, NULL, EB_LOCK_FIRST);
	if (BufferGetBlockNumber(buffers[0]) != FANN_META_BLOCK)
		elog(ERROR, "index \"%s\" already contains data",
			 RelationGetRelationName(index));

	START_CRIT_SECTION();

	page = fann_buffer_page(buffers[0]);
	fann_page_init(page, FANN_PAGE_META, 0, 0);
	meta = (FannMeta *) page->payload;
	meta->magic = FANN_MAGIC;
	meta->version = FANN_FORMAT_VERSION;
	meta->space = space;
	/* Caches and edits of table B tell files of all indexes apart by id. */
	meta->next_id = 1 + (pg_prng_uint64(&pg_global_prng_state) >> 2);
	meta->tail_first = meta->tail_last = 1;
	meta->tail_first_block = BufferGetBlockNumber(buffers[1]);
	meta->tail_last_block = meta->tail_first_block;
	meta->statistics = FANN_NO_STATISTICS;
	fann_page_finish(page, fann_meta_size(meta));

	page = fann_buffer_page(buffers[1]);
	fann_page_init(page, FANN_PAGE_TAIL, meta->tail_first, 0);
	fann_page_finish(page, 0);

	for (int i = 0; i < lengthof(buffers); i++)
	{
		MarkBufferDirty(buffers[i]);
		/* Generic WAL would skip an unlogged index's init fork. */
		if (fork == INIT_FORKNUM || RelationNeedsWAL(index))
			log_newpage_buffer(buffers[i], true);
	}

	END_CRIT_SECTION();

	for (int i = 0; i < lengthof(buffers); i++)
		UnlockReleaseBuffer(buffers[i]);
}

static const FannMeta *
checked_meta(Relation index, const FannPage *page)
{
	const FannMeta *meta = (const FannMeta *) page->payload;

	if (page->kind != FANN_PAGE_META || meta->magic != FANN_MAGIC)
		fann_corrupted(index, "Block 0 is not a metapage.");
	fann_page_check(index, page, FANN_META_BLOCK);
	if (meta->version != FANN_FORMAT_VERSION)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("index \"%s\" has an unsupported storage format",
				   RelationGetRelationName(index)),
			errdetail("The index uses format %u, but this library reads "
					  "format %u.",
					  meta->version, FANN_FORMAT_VERSION),
			errhint("Upgrade fannroute, or rebuild the index with REINDEX."));
	if (meta->nsegments > FANN_MAX_SEGMENTS ||
		fann_meta_size(meta) != fann_page_used(page) || meta->space.dims < 1 ||
		meta->space.dims > FANN_MAX_DIMS || meta->space.metric < FANN_L2 ||
		meta->space.metric > FANN_COSINE || meta->tail_first > meta->tail_last)
		fann_corrupted(index, "The metapage is invalid.");
	return meta;
}

/* Returns a copy. */
FannMeta *
fann_meta_read(Relation index)
{
	Buffer buffer = fann_page_lock(index, FANN_META_BLOCK, BUFFER_LOCK_SHARE);
	const FannMeta *meta = checked_meta(index, fann_buffer_page(buffer));
	FannMeta	   *copy = palloc(fann_meta_size(meta));

	memcpy(copy, meta, fann_meta_size(meta));
	UnlockReleaseBuffer(buffer);
	return copy;
}

/* Would fann_meta_read() return the same again? */
bool
fann_meta_is_current(Relation index, const FannMeta *meta)
{
	Buffer buffer = fann_page_lock(index, FANN_META_BLOCK, BUFFER_LOCK_SHARE);
	bool   same = memcmp(fann_buffer_page(buffer)->payload, meta,
						 fann_meta_size(meta)) == 0;

	UnlockReleaseBuffer(buffer);
	return same;
}

/* Is the file in use?  Once it has ceased to be, it never is again. */
bool
fann_meta_lists_file(const FannMeta *meta, uint64 id)
{
	/* It may have been begun since the metapage was read. */
	if (id >= meta->next_id)
		return true;
	for (int i = 0; i < FANN_NDRAFTS; i++)
	{
		if (meta->drafts[i] == id)
			return true;
	}
	for (uint32 i = 0; i < meta->nsegments; i++)
	{
		const FannSegmentRef *ref = &meta->segments[i];

		if (ref->data.id == id || ref->dead.id == id ||
			ref->calibration.id == id)
			return true;
	}
	return false;
}

/* Returns the metapage's working copy, to be changed in place. */
FannMeta *
fann_meta_begin_update(Relation index, FannMetaUpdate *update)
{
	update->buffer =
		fann_page_lock(index, FANN_META_BLOCK, BUFFER_LOCK_EXCLUSIVE);
	checked_meta(index, fann_buffer_page(update->buffer));
	update->xlog = GenericXLogStart(index);
	update->page =
		(FannPage *) GenericXLogRegisterBuffer(update->xlog, update->buffer, 0);
	return (FannMeta *) update->page->payload;
}

void
fann_meta_end_update(FannMetaUpdate *update)
{
	fann_page_finish(update->page,
					 fann_meta_size((FannMeta *) update->page->payload));
	GenericXLogFinish(update->xlog);
	UnlockReleaseBuffer(update->buffer);
}

/*
 * Issue the id of a new file, and protect its pages from reuse.  An earlier
 * draft of this kind that an error or a crash left behind becomes free space.
 */
uint64
fann_meta_begin_draft(Relation index, FannDraft draft)
{
	FannMetaUpdate update;
	FannMeta	  *meta = fann_meta_begin_update(index, &update);
	uint64		   id = meta->next_id++;

	meta->drafts[draft] = id;
	fann_meta_end_update(&update);
	return id;
}

/* The position of a segment that the caller's locks keep in the directory. */
int
fann_meta_find_segment(const FannMeta *meta, uint64 id)
{
	for (uint32 i = 0; i < meta->nsegments; i++)
	{
		if (meta->segments[i].data.id == id)
			return (int) i;
	}
	elog(ERROR, "segment " UINT64_FORMAT " left the directory", id);
}
