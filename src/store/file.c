/*
 * file.c
 *	  Read files.
 *
 * Nothing keeps a merged file's pages from being reused under a search: on a
 * standby, nothing could.  So each page's stamp is checked under its lock.  If
 * it is wrong and the metapage still lists the file, the index is damaged.  If
 * not, the search was overtaken: it reads zeroes, runs to its end, and is then
 * repeated on the current directory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/read_stream.h"

#include "store/file.h"
#include "store/hint.h"
#include "store/meta.h"

/* After a page was not where its hint said, batch reads for so many pins. */
#define WARY_PINS 1024

/* At most this many pages are read ahead, lest they evict each other. */
#define MAX_BATCH_PAGES 256

#if PG_VERSION_NUM >= 180000
#define STREAM_FLAGS (READ_STREAM_FULL | READ_STREAM_USE_BATCHING)
#else
#define STREAM_FLAGS READ_STREAM_FULL
#endif

typedef struct Batch
{
	FannFile *file;
	uint32	  count;
	uint32	  next;
	uint32	  ordinals[MAX_BATCH_PAGES];
} Batch;

Buffer fann_hints[FANN_NHINTS];

static const PGAlignedBlock zero_page;

/* Raise an error, unless the nonsense is the zeroes of an overtaken file. */
void
fann_file_damaged(FannFile *file, const char *what)
{
	if (!file->overtaken)
		fann_corrupted(file->index, "The file at block %u has %s.",
					   file->ref.map, what);
}

/* Check a locked page's stamp.  If it is wrong, let go of the page. */
static bool
stamp_matches(FannFile *file, Buffer buffer, FannPageKind kind, uint32 ordinal)
{
	const FannPage *page = fann_buffer_page(buffer);
	BlockNumber		block;

	if (likely(page->owner == file->ref.id && page->ordinal == ordinal &&
			   page->kind == kind))
		return true;

	block = BufferGetBlockNumber(buffer);
	UnlockReleaseBuffer(buffer);
	if (fann_meta_lists_file(fann_meta_read(file->index), file->ref.id))
		fann_corrupted(file->index,
					   "Block %u is not part of the file at block %u.", block,
					   file->ref.map);
	if (!file->restartable)
		fann_overtaken(file->index);
	file->overtaken = true;
	return false;
}

static void
read_map(FannFile *file)
{
	BlockNumber block = file->ref.map;

	file->extents = palloc(0);
	file->maps = palloc(0);
	while (BlockNumberIsValid(block))
	{
		Buffer buffer = fann_page_lock(file->index, block, BUFFER_LOCK_SHARE);
		const FannPage *page = fann_buffer_page(buffer);
		uint32			count;

		if (!stamp_matches(file, buffer, FANN_PAGE_MAP, file->nmaps))
			return;
		fann_page_check(file->index, page, block);
		count = fann_page_used(page) / sizeof(FannExtent);
		file->extents =
			repalloc_array(file->extents, FannExtent, file->nextents + count);
		memcpy(file->extents + file->nextents, page->payload,
			   count * sizeof(FannExtent));
		file->nextents += count;
		file->maps = repalloc_array(file->maps, BlockNumber, file->nmaps + 1);
		file->maps[file->nmaps++] = block;
		block = page->next;
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
}

/* The ordinal after an extent's last. */
static uint32
extent_end(const FannFile *file, uint32 extent)
{
	return extent + 1 < file->nextents ? file->extents[extent + 1].ordinal :
										 file->ref.npages;
}

static bool
map_is_valid(const FannFile *file)
{
	BlockNumber nblocks = RelationGetNumberOfBlocks(file->index);

	if (file->nextents == 0 || file->extents[0].ordinal != 0 ||
		file->ref.npages > nblocks)
		return false;
	for (uint32 i = 0; i < file->nextents; i++)
	{
		const FannExtent *extent = &file->extents[i];

		if (extent_end(file, i) <= extent->ordinal ||
			(uint64) extent->block + (extent_end(file, i) - extent->ordinal) >
				nblocks)
			return false;
	}
	return true;
}

static BlockNumber
block_of(const FannFile *file, uint32 ordinal)
{
	uint32 low = 0;
	uint32 high = file->nextents;

	while (high - low > 1)
	{
		uint32 middle = (low + high) / 2;

		if (file->extents[middle].ordinal <= ordinal)
			low = middle;
		else
			high = middle;
	}
	return file->extents[low].block + (ordinal - file->extents[low].ordinal);
}

/* Returns InvalidBuffer if the file is overtaken. */
static Buffer
lock_data_page(FannFile *file, uint32 ordinal)
{
	Buffer *hint = fann_hint(file->ref.id, ordinal);
	Buffer	expected = *hint;
	Buffer	buffer;

	if (file->overtaken)
		return InvalidBuffer;
	buffer = fann_pin_hinted(file->index, block_of(file, ordinal), hint);
	file->wariness =
		buffer != expected ? WARY_PINS : file->wariness - (file->wariness > 0);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	return stamp_matches(file, buffer, FANN_PAGE_DATA, ordinal) ? buffer :
																  InvalidBuffer;
}

/* If the result is overtaken already, it is empty. */
FannFile *
fann_file_open(Relation index, const FannFileRef *ref, bool restartable)
{
	FannFile *file = palloc0_object(FannFile);
	Buffer	  last;

	file->index = index;
	file->ref = *ref;
	file->restartable = restartable;
	file->wariness = WARY_PINS;
	read_map(file);
	if (file->overtaken)
		return file;
	if (!map_is_valid(file))
		fann_file_damaged(file, "an invalid map");

	last = lock_data_page(file, ref->npages - 1);
	if (BufferIsValid(last))
	{
		fann_page_check(index, fann_buffer_page(last),
						BufferGetBlockNumber(last));
		file->size = (uint64) (ref->npages - 1) * FANN_PAYLOAD_SIZE +
					 fann_page_used(fann_buffer_page(last));
		UnlockReleaseBuffer(last);
	}
	return file;
}

/* Does an array lie within the file?  False only if the file is overtaken. */
bool
fann_file_has(FannFile *file, uint64 offset, uint64 count, size_t item_size)
{
	if (offset <= file->size && count <= (file->size - offset) / item_size)
		return true;
	fann_file_damaged(file, "a reference past its end");
	return false;
}

void
fann_reader_release(FannReader *reader)
{
	if (BufferIsValid(reader->buffer))
		UnlockReleaseBuffer(reader->buffer);
	reader->buffer = InvalidBuffer;
	reader->length = 0;
}

/* Go to the page of an offset, unless the reader is there. */
static void
turn_to(FannReader *reader, uint64 offset, bool checked)
{
	FannFile	   *file = reader->file;
	uint64			ordinal = offset / FANN_PAYLOAD_SIZE;
	const FannPage *page = (const FannPage *) zero_page.data;

	if (offset - reader->start < reader->length)
		return;

	fann_reader_release(reader);
	if (checked)
		fann_pause();
	else
		CHECK_FOR_INTERRUPTS();

	if (unlikely(offset >= file->size))
		fann_file_damaged(file, "a reference past its end");
	else if (unlikely(ordinal == file->ref.npages))
		page = file->unwritten;
	else if (BufferIsValid(reader->buffer = lock_data_page(file, ordinal)))
	{
		page = fann_buffer_page(reader->buffer);
		if (checked)
			fann_page_check(file->index, page,
							BufferGetBlockNumber(reader->buffer));
	}
	reader->payload = page->payload;
	reader->start = ordinal * FANN_PAYLOAD_SIZE;
	reader->length = FANN_PAYLOAD_SIZE;
}

/* If checked, the checksum of each page that the reader turns to is. */
void
fann_reader_copy(FannReader *reader, uint64 offset, size_t length,
				 void *destination, bool checked)
{
	for (size_t done = 0; done < length;)
	{
		size_t within;
		size_t piece;

		turn_to(reader, offset + done, checked);
		within = offset + done - reader->start;
		piece = Min(length - done, reader->length - within);
		memcpy((char *) destination + done, reader->payload + within, piece);
		done += piece;
	}
}

/* The slow path of fann_peek(). */
const void *
fann_reader_move(FannReader *reader, uint64 offset, size_t length)
{
	size_t within = offset % FANN_PAYLOAD_SIZE;

	if (length <= FANN_PAYLOAD_SIZE - within)
	{
		turn_to(reader, offset, false);
		return reader->payload + within;
	}
	if (length > reader->scratch_size)
	{
		if (reader->scratch)
			pfree(reader->scratch);
		reader->scratch = palloc(length);
		reader->scratch_size = length;
	}
	fann_reader_copy(reader, offset, length, reader->scratch, false);
	return reader->scratch;
}

/* Copy bytes out, with their pages' checksums checked. */
void
fann_file_read(FannFile *file, uint64 offset, size_t length, void *destination)
{
	FannReader reader = fann_reader(file);

	fann_file_read_ahead(file, offset, length);
	fann_reader_copy(&reader, offset, length, destination, true);
	fann_reader_release(&reader);
}

/* Likewise into new memory.  Returns NULL if the file is overtaken. */
void *
fann_file_load(FannFile *file, uint64 offset, uint64 count, size_t item_size)
{
	void *items;

	if (!fann_file_has(file, offset, count, item_size))
		return NULL;
	items = palloc_extended(count * item_size, MCXT_ALLOC_HUGE);
	fann_file_read(file, offset, count * item_size, items);
	return file->overtaken ? NULL : items;
}

/* Ask the CPU for what a peek will touch. */
void
fann_file_prefetch(const FannFile *file, uint64 offset, size_t length)
{
	uint64 ordinal = offset / FANN_PAYLOAD_SIZE;
	size_t within = offset % FANN_PAYLOAD_SIZE;

	fann_prefetch_hinted(*fann_hint(file->ref.id, ordinal),
						 offsetof(FannPage, payload) + within, length);
	if (within + length > FANN_PAYLOAD_SIZE)
		fann_prefetch_hinted(*fann_hint(file->ref.id, ordinal + 1),
							 offsetof(FannPage, payload),
							 within + length - FANN_PAYLOAD_SIZE);
}

static BlockNumber
next_block(ReadStream *stream, void *arg, void *per_buffer_data)
{
	Batch *batch = arg;

	if (batch->next == batch->count)
		return InvalidBlockNumber;
	return block_of(batch->file, batch->ordinals[batch->next++]);
}

/* Add the pages of some bytes, unless they seem to be in shared buffers. */
static void
add_to_batch(Batch *batch, uint64 offset, size_t length)
{
	const FannFile *file = batch->file;

	for (uint64 ordinal = offset / FANN_PAYLOAD_SIZE;
		 ordinal * FANN_PAYLOAD_SIZE < offset + length &&
		 ordinal < file->ref.npages && batch->count < MAX_BATCH_PAGES;
		 ordinal++)
	{
		if ((batch->count == 0 ||
			 batch->ordinals[batch->count - 1] != ordinal) &&
			!fann_hint_is_good(file->index, block_of(file, ordinal),
							   *fann_hint(file->ref.id, ordinal)))
			batch->ordinals[batch->count++] = ordinal;
	}
}

/*
 * Bring the pages of several ranges of bytes into shared buffers, with the
 * reads combined and overlapped.  Hold no buffer lock.
 */
void
fann_file_read_batch(FannFile *file, const uint64 *offsets, uint32 count,
					 size_t length)
{
	Batch		batch;
	ReadStream *stream;

	if (file->wariness == 0 || file->overtaken)
		return;
	batch.file = file;
	batch.count = batch.next = 0;
	for (uint32 i = 0; i < count; i++)
		add_to_batch(&batch, offsets[i], length);
	if (batch.count < 2)
		return;

	file->wariness = WARY_PINS;
	stream = read_stream_begin_relation(STREAM_FLAGS, NULL, file->index,
										MAIN_FORKNUM, next_block, &batch, 0);
	for (uint32 i = 0; i < batch.count; i++)
		ReleaseBuffer(*fann_hint(file->ref.id, batch.ordinals[i]) =
						  read_stream_next_buffer(stream, NULL));
	read_stream_end(stream);
}

/* Likewise for one range. */
void
fann_file_read_ahead(FannFile *file, uint64 offset, size_t length)
{
	if (length > fann_rest_of_page(offset))
		fann_file_read_batch(file, &offset, 1, length);
}

void
fann_file_each_block(const FannFile *file,
					 void (*visit)(BlockNumber block, void *arg), void *arg)
{
	for (uint32 i = 0; i < file->nmaps; i++)
		visit(file->maps[i], arg);
	for (uint32 i = 0; i < file->nextents; i++)
	{
		const FannExtent *extent = &file->extents[i];

		for (uint32 at = extent->ordinal; at < extent_end(file, i); at++)
			visit(extent->block + (at - extent->ordinal), arg);
	}
}
