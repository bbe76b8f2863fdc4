/*
 * writer.c
 *	  Write a file from start to end.
 *
 * Each page is written once, whole.  The file stays a draft, which no search
 * can reach, until the directory names it.
 */
#include "postgres.h"

#include "store/freespace.h"
#include "store/meta.h"
#include "store/writer.h"

#define EXTENTS_PER_MAP (FANN_PAYLOAD_SIZE / sizeof(FannExtent))

static BlockNumber
store_page(Relation index, FannPage *page, size_t used)
{
	Buffer			  buffer;
	BlockNumber		  block;
	GenericXLogState *xlog;

	fann_pause();
	fann_page_finish(page, used);
	buffer = fann_allocate_page(index);
	block = BufferGetBlockNumber(buffer);
	xlog = GenericXLogStart(index);
	memcpy(GenericXLogRegisterBuffer(xlog, buffer, GENERIC_XLOG_FULL_IMAGE),
		   page, BLCKSZ);
	GenericXLogFinish(xlog);
	UnlockReleaseBuffer(buffer);
	return block;
}

static void
store_data_page(FannWriter *writer, size_t used)
{
	FannFile  *file = &writer->file;
	FannPage  *page = (FannPage *) writer->page.data;
	FannExtent here = {store_page(file->index, page, used), file->ref.npages++};
	const FannExtent *last = &file->extents[Max(file->nextents, 1) - 1];

	if (file->nextents == 0 ||
		here.block - last->block != here.ordinal - last->ordinal)
	{
		if (file->nextents == writer->max_extents)
		{
			writer->max_extents *= 2;
			file->extents =
				repalloc_array(file->extents, FannExtent, writer->max_extents);
		}
		file->extents[file->nextents++] = here;
	}
	fann_page_init(page, FANN_PAGE_DATA, file->ref.id, file->ref.npages);
}

/* The caller must hold the lock that goes with the kind of draft. */
FannWriter *
fann_writer_begin(Relation index, FannDraft draft)
{
	FannWriter *writer = palloc0_object(FannWriter);
	FannPage   *page = (FannPage *) writer->page.data;

	writer->max_extents = 16;
	writer->file.index = index;
	writer->file.ref.id = fann_meta_begin_draft(index, draft);
	writer->file.extents = palloc_array(FannExtent, writer->max_extents);
	writer->file.unwritten = page;
	fann_page_init(page, FANN_PAGE_DATA, writer->file.ref.id, 0);
	return writer;
}

void
fann_write(FannWriter *writer, const void *data, size_t length)
{
	FannPage *page = (FannPage *) writer->page.data;

	for (size_t done = 0; done < length;)
	{
		size_t used = writer->file.size % FANN_PAYLOAD_SIZE;
		size_t piece = Min(length - done, FANN_PAYLOAD_SIZE - used);

		memcpy(page->payload + used, (const char *) data + done, piece);
		writer->file.size += piece;
		done += piece;
		if (used + piece == FANN_PAYLOAD_SIZE)
			store_data_page(writer, FANN_PAYLOAD_SIZE);
	}
}

/* Pad to a multiple of eight bytes, and return the offset. */
uint64
fann_writer_align(FannWriter *writer)
{
	const uint64 zero = 0;

	fann_write(writer, &zero, -writer->file.size % sizeof(zero));
	return writer->file.size;
}

/* Write at an aligned offset, and return it. */
uint64
fann_write_section(FannWriter *writer, const void *data, size_t length)
{
	uint64 offset = fann_writer_align(writer);

	fann_write(writer, data, length);
	return offset;
}

/* Write the rest and the map.  The file must not be empty. */
FannFileRef
fann_writer_end(FannWriter *writer)
{
	FannFile *file = &writer->file;
	FannPage *page = (FannPage *) writer->page.data;

	Assert(file->size > 0);
	if (file->size % FANN_PAYLOAD_SIZE != 0)
		store_data_page(writer, file->size % FANN_PAYLOAD_SIZE);

	/* Last page first, since each names the next. */
	file->ref.map = InvalidBlockNumber;
	for (int map = (int) ((file->nextents - 1) / EXTENTS_PER_MAP); map >= 0;
		 map--)
	{
		size_t first = map * EXTENTS_PER_MAP;
		size_t used =
			Min(file->nextents - first, EXTENTS_PER_MAP) * sizeof(FannExtent);

		fann_page_init(page, FANN_PAGE_MAP, file->ref.id, map);
		page->next = file->ref.map;
		memcpy(page->payload, file->extents + first, used);
		file->ref.map = store_page(file->index, page, used);
	}
	return file->ref;
}
