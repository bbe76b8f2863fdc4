/*
 * stream.c
 *	  Read a file or a segment's entries in order, for maintenance.
 *
 * A segment keeps each row's terms as well as each term's rows, so that a
 * merge is simply a build from other segments' entries.
 */
#include "postgres.h"

#include "store/stream.h"

FannStream *
fann_stream_open(FannFile *file, uint64 offset)
{
	FannStream *stream = palloc_object(FannStream);

	stream->file = file;
	stream->offset = offset;
	stream->start = 0;
	stream->length = 0;
	return stream;
}

void
fann_stream_read(FannStream *stream, void *destination, size_t length)
{
	FannFile *file = stream->file;

	Assert(!file->restartable);
	fann_file_has(file, stream->offset, length, 1);
	for (size_t done = 0; done < length;)
	{
		size_t piece;

		if (stream->offset - stream->start >= stream->length)
		{
			stream->start = stream->offset - stream->offset % FANN_PAYLOAD_SIZE;
			stream->length = Min(file->size - stream->start, FANN_PAYLOAD_SIZE);
			fann_file_read(file, stream->start, stream->length, stream->page);
		}
		piece =
			Min(length - done, stream->start + stream->length - stream->offset);
		memcpy((char *) destination + done,
			   stream->page + (stream->offset - stream->start), piece);
		stream->offset += piece;
		done += piece;
	}
}

FannEntryStream *
fann_entries_open(const FannSegment *segment)
{
	FannEntryStream *entries = palloc0_object(FannEntryStream);

	entries->segment = segment;
	entries->rows = fann_stream_open(segment->file, 0);
	entries->terms = fann_stream_open(segment->file, 0);
	entries->terms_row = PG_UINT32_MAX;
	entries->entry = palloc0(fann_entry_size(segment->space.dims, 0));
	return entries;
}

static uint32
read_term_count(FannEntryStream *entries)
{
	uint32 nterms;

	fann_stream_read(entries->terms, &nterms, sizeof(nterms));
	if (nterms > FANN_MAX_ROW_TERMS)
		fann_file_damaged(entries->segment->file, "a row with too many terms");
	entries->terms_row++;
	return nterms;
}

/* A row's entry, without its FannRow.  It is valid until the next read. */
const FannEntry *
fann_read_terms(FannEntryStream *entries, uint32 row)
{
	const FannSegment *segment = entries->segment;
	uint32			   mark = row / FANN_ROWS_PER_MARK;
	uint32			   nterms;

	if (row < entries->terms_row ||
		row - entries->terms_row > FANN_ROWS_PER_MARK)
	{
		fann_file_read(segment->file,
					   segment->trailer.term_marks + mark * sizeof(uint64),
					   sizeof(uint64), &entries->terms->offset);
		entries->terms_row = mark * FANN_ROWS_PER_MARK;
	}
	while (entries->terms_row < row)
	{
		nterms = read_term_count(entries);
		entries->terms->offset += nterms * sizeof(FannTerm);
	}

	nterms = read_term_count(entries);
	if (nterms > entries->max_terms)
	{
		entries->entry =
			repalloc0(entries->entry,
					  fann_entry_size(segment->space.dims, entries->max_terms),
					  fann_entry_size(segment->space.dims, nterms));
		entries->max_terms = nterms;
	}
	entries->entry->size = fann_entry_size(segment->space.dims, nterms);
	entries->entry->nterms = nterms;
	fann_stream_read(entries->terms, entries->entry->terms,
					 nterms * sizeof(FannTerm));
	return entries->entry;
}

/* A row alone, likewise.  It takes its place in the entry last read. */
const FannRow *
fann_read_row(FannEntryStream *entries, uint32 row)
{
	const FannSegment *segment = entries->segment;
	FannRow			  *result = fann_entry_row(entries->entry);

	entries->rows->offset = fann_row_offset(segment, row);
	fann_stream_read(entries->rows, result, fann_row_size(segment->space.dims));
	if (result->kind > FANN_ROW_NULL || !ItemPointerIsValid(&result->tid))
		fann_file_damaged(segment->file, "an invalid row");
	return result;
}

const FannEntry *
fann_read_entry(FannEntryStream *entries, uint32 row)
{
	fann_read_terms(entries, row);
	fann_read_row(entries, row);
	return entries->entry;
}
