/*
 * writer.h
 *	  Write a file from start to end.
 */
#ifndef FANN_WRITER_H
#define FANN_WRITER_H

#include "store/file.h"

typedef struct FannWriter
{
	FannFile	   file; /* what is written so far, which may be read */
	uint32		   max_extents;
	PGAlignedBlock page;
} FannWriter;

/* The caller of any of these must hold no buffer lock. */
extern FannWriter *fann_writer_begin(Relation index, FannDraft draft);
extern void fann_write(FannWriter *writer, const void *data, size_t length);
extern uint64 fann_writer_align(FannWriter *writer);
extern uint64 fann_write_section(FannWriter *writer, const void *data,
								 size_t length);
extern FannFileRef fann_writer_end(FannWriter *writer);

#endif
