/*
 * stream.h
 *	  Read a file or a segment's entries in order, for maintenance.
 */
#ifndef FANN_STREAM_H
#define FANN_STREAM_H

#include "store/segment.h"

/* Holds no lock between calls, and checks each page's checksum. */
typedef struct FannStream
{
	FannFile *file;
	uint64	  offset; /* may be set at will */
	uint64	  start;  /* of the bytes in page */
	size_t	  length;
	char	  page[FANN_PAYLOAD_SIZE];
} FannStream;

extern FannStream *fann_stream_open(FannFile *file, uint64 offset);
extern void fann_stream_read(FannStream *stream, void *destination,
							 size_t length);

typedef struct FannEntryStream
{
	const FannSegment *segment;
	FannStream		  *rows;
	FannStream		  *terms;
	uint32 terms_row; /* the row whose terms come next; UINT32_MAX if none */
	FannEntry *entry;
	uint32	   max_terms;
} FannEntryStream;

extern FannEntryStream *fann_entries_open(const FannSegment *segment);
extern const FannEntry *fann_read_terms(FannEntryStream *entries, uint32 row);
extern const FannRow *fann_read_row(FannEntryStream *entries, uint32 row);
extern const FannEntry *fann_read_entry(FannEntryStream *entries, uint32 row);

#endif
