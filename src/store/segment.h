/*
 * segment.h
 *	  A segment, open for reading.
 */
#ifndef FANN_SEGMENT_H
#define FANN_SEGMENT_H

#include "store/file.h"
#include "store/row.h"

/* Enough cache misses in flight to hide the latency of one. */
#define FANN_PREFETCH_BYTES 4096

typedef struct FannSegment
{
	MemoryContext	   context; /* holds everything below */
	FannSegmentRef	   ref;
	FannSpace		   space;
	FannFile		  *file;
	FannSegmentTrailer trailer;
	uint32			  *cell_starts;
	void			  *centroids;
	struct FannMoments
			  *moments; /* of the centroids, once a search needs them */
	float	  *radii;
	FannTerm  *fences;
	FannSlice *slices;
	uint64	   nslices;
	uint64	  *dead; /* NULL if no row is */

	/* Postings that queries have asked for; see posting.c. */
	MemoryContext		  posting_context;
	struct postings_hash *postings;

	/* What the layers above have read from the segment, and keep. */
	void				   *engine_states[FANN_MAX_ENGINES];
	struct FannCalibration *calibration;
	struct FannModels	   *models;
} FannSegment;

extern FannSegment *fann_segment_open(Relation index, FannSpace space,
									  const FannSegmentRef *ref,
									  bool					restartable);
extern void fann_segment_load(FannSegment *segment);
extern void fann_segment_update(FannSegment			 *segment,
								const FannSegmentRef *ref);
extern void fann_segment_close(FannSegment *segment);
extern void fann_segment_each_block(const FannSegment *segment,
									void (*visit)(BlockNumber block, void *arg),
									void *arg);

static inline uint32
fann_live_rows(const FannSegmentRef *ref)
{
	return ref->nrows - ref->ndead;
}

static inline uint64
fann_row_offset(const FannSegment *segment, uint32 row)
{
	return (uint64) row * fann_row_size(segment->space.dims);
}

static inline const FannRow *
fann_peek_row(const FannSegment *segment, FannReader *reader, uint32 row)
{
	return fann_peek(reader, fann_row_offset(segment, row),
					 fann_row_size(segment->space.dims));
}

/* How far ahead of a scan to prefetch items of a size. */
static inline uint32
fann_items_ahead(size_t size)
{
	return FANN_PREFETCH_BYTES / size + 1;
}

static inline uint32
fann_rows_ahead(int dims)
{
	return fann_items_ahead(Max(fann_row_size(dims), 256));
}

static inline void
fann_prefetch_row(const FannSegment *segment, uint32 row)
{
	fann_file_prefetch(segment->file, fann_row_offset(segment, row),
					   fann_row_size(segment->space.dims));
}

extern void fann_decode_row(const FannSegment *segment, uint32 row,
							float *vector);

#endif
