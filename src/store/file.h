/*
 * file.h
 *	  Read files: immutable runs of bytes in the pages of an index.
 */
#ifndef FANN_FILE_H
#define FANN_FILE_H

#include "store/page.h"

typedef struct FannFile
{
	Relation		index;
	FannFileRef		ref;
	uint64			size;
	FannExtent	   *extents;
	uint32			nextents;
	uint32			nmaps;
	BlockNumber	   *maps;
	const FannPage *unwritten;	 /* a draft's last page */
	uint32			wariness;	 /* pins to go until we trust the hints again */
	bool			restartable; /* set overtaken, rather than raise an error */
	bool			overtaken; /* pages were reused, and have read as zeroes */
} FannFile;

/*
 * A position in a file, with a share lock on its page.  Release it before
 * locking any other page, and before anything slow.
 */
typedef struct FannReader
{
	FannFile   *file;
	Buffer		buffer;
	uint64		start; /* the offset of payload in the file */
	size_t		length;
	const char *payload;
	char	   *scratch;
	size_t		scratch_size;
} FannReader;

extern FannFile *fann_file_open(Relation index, const FannFileRef *ref,
								bool restartable);
extern void fann_file_damaged(FannFile *file, const char *what);
extern bool fann_file_has(FannFile *file, uint64 offset, uint64 count,
						  size_t item_size);
extern void fann_file_read(FannFile *file, uint64 offset, size_t length,
						   void *destination);
extern void *fann_file_load(FannFile *file, uint64 offset, uint64 count,
							size_t item_size);
extern void fann_file_prefetch(const FannFile *file, uint64 offset,
							   size_t length);
extern void fann_file_read_ahead(FannFile *file, uint64 offset, size_t length);
extern void fann_file_read_batch(FannFile *file, const uint64 *offsets,
								 uint32 count, size_t length);
extern void fann_file_each_block(const FannFile *file,
								 void (*visit)(BlockNumber block, void *arg),
								 void *arg);

/* Up to this many bytes can be peeked at without being copied. */
static inline size_t
fann_rest_of_page(uint64 offset)
{
	return FANN_PAYLOAD_SIZE - offset % FANN_PAYLOAD_SIZE;
}

static inline FannReader
fann_reader(FannFile *file)
{
	return (FannReader) {.file = file};
}

extern const void *fann_reader_move(FannReader *reader, uint64 offset,
									size_t length);
extern void fann_reader_copy(FannReader *reader, uint64 offset, size_t length,
							 void *destination, bool checked);
extern void fann_reader_release(FannReader *reader);

/*
 * Look at bytes of the file, until the next call for this reader.  They are not
 * checked, so treat them as arbitrary.  They are as aligned as their offset.
 */
static inline const void *
fann_peek(FannReader *reader, uint64 offset, size_t length)
{
	uint64 within = offset - reader->start;

	if (within < reader->length && length <= reader->length - within)
		return reader->payload + within;
	return fann_reader_move(reader, offset, length);
}

#endif
