/*
 * segment.c
 *	  Open a segment: read the small sections that every search needs.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "store/fences.h"
#include "store/ranges.h"
#include "store/rowset.h"
#include "store/segment.h"

static bool
trailer_is_valid(const FannSegment *segment)
{
	const FannSegmentTrailer *trailer = &segment->trailer;

	return trailer->nrows == segment->ref.nrows && trailer->nrows > 0 &&
		   trailer->nrows <= FANN_MAX_SEGMENT_ROWS &&
		   (uint64) trailer->nranked + trailer->nwild <= trailer->nrows &&
		   trailer->ncells <= FANN_MAX_CELLS &&
		   trailer->nterms <=
			   segment->file->size / sizeof(FannDictionaryItem) &&
		   trailer->dictionary % sizeof(uint64) == 0 &&
		   fann_row_offset(segment, trailer->nrows) <= segment->file->size;
}

static bool
cells_are_valid(const FannSegment *segment)
{
	const uint32 *starts = segment->cell_starts;

	for (uint32 cell = 0; cell < segment->trailer.ncells; cell++)
	{
		if (starts[cell] > starts[cell + 1])
			return false;
	}
	return starts[0] == 0 &&
		   starts[segment->trailer.ncells] == segment->trailer.nranked;
}

/* Read the sections that the trailer names, into the current context. */
void
fann_segment_load(FannSegment *segment)
{
	const FannSegmentTrailer *trailer = &segment->trailer;
	FannFile				 *file = segment->file;

	segment->cell_starts = fann_file_load(file, trailer->cell_starts,
										  trailer->ncells + 1, sizeof(uint32));
	if (segment->cell_starts && !cells_are_valid(segment))
		fann_file_damaged(file, "invalid cells");
	segment->centroids =
		fann_file_load(file, trailer->centroids, trailer->ncells,
					   fann_code_size(segment->space.dims));
	segment->radii =
		fann_file_load(file, trailer->radii, trailer->ncells, sizeof(float));
	segment->fences =
		fann_file_load(file, trailer->fences,
					   fann_count_fences(trailer->nterms), sizeof(FannTerm));
	fann_load_ranges(segment);
}

/*
 * The segment gets a context under the current one.  If its file is overtaken
 * on return, it is only good for closing.
 */
FannSegment *
fann_segment_open(Relation index, FannSpace space, const FannSegmentRef *ref,
				  bool restartable)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute segment", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FannSegment	 *segment = palloc0_object(FannSegment);
	FannFile	 *file = fann_file_open(index, &ref->data, restartable);

	segment->context = context;
	segment->ref.data = ref->data;
	segment->ref.nrows = ref->nrows;
	segment->space = space;
	segment->file = file;
	fann_file_read(file, file->size - sizeof(FannSegmentTrailer),
				   sizeof(FannSegmentTrailer), &segment->trailer);
	if (trailer_is_valid(segment))
		fann_segment_load(segment);
	else
		fann_file_damaged(file, "an invalid trailer");
	MemoryContextSwitchTo(caller);

	fann_segment_update(segment, ref);
	return segment;
}

static void
replace_dead_marks(FannSegment *segment, const FannSegmentRef *ref)
{
	FannFile *file = fann_file_open(segment->file->index, &ref->dead,
									segment->file->restartable);
	size_t	  nwords = fann_bit_words(ref->nrows);
	uint64	 *dead = fann_file_load(file, 0, nwords, sizeof(uint64));

	if (dead == NULL)
	{
		segment->file->overtaken = true;
		return;
	}
	if (ref->ndead > ref->nrows ||
		fann_rowset_from_bits(ref->nrows, dead).count != ref->ndead)
		fann_file_damaged(file, "the wrong number of dead rows");
	if (segment->dead == NULL)
		segment->dead =
			MemoryContextAlloc(segment->context, nwords * sizeof(uint64));
	memcpy(segment->dead, dead, nwords * sizeof(uint64));
	pfree(dead);
}

/* Catch up with the segment's latest entry in the directory. */
void
fann_segment_update(FannSegment *segment, const FannSegmentRef *ref)
{
	if (ref->nrows != segment->ref.nrows ||
		(ref->dead.id == 0 && ref->ndead > 0))
		fann_file_damaged(segment->file, "an invalid directory entry");
	if (ref->dead.id != segment->ref.dead.id && !segment->file->overtaken)
		replace_dead_marks(segment, ref);
	segment->ref = *ref;
}

void
fann_segment_close(FannSegment *segment)
{
	MemoryContextDelete(segment->context);
}

void
fann_decode_row(const FannSegment *segment, uint32 row, float *vector)
{
	FannReader reader = fann_reader(segment->file);

	fann_decode(fann_row_code(fann_peek_row(segment, &reader, row)),
				segment->space.dims, vector);
	fann_reader_release(&reader);
	if (reader.scratch)
		pfree(reader.scratch);
}

/* Visit the blocks of all the segment's files. */
void
fann_segment_each_block(const FannSegment *segment,
						void (*visit)(BlockNumber block, void *arg), void *arg)
{
	const FannFileRef *sides[] = {&segment->ref.dead,
								  &segment->ref.calibration};

	fann_file_each_block(segment->file, visit, arg);
	for (int i = 0; i < lengthof(sides); i++)
	{
		if (sides[i]->id != 0)
			fann_file_each_block(
				fann_file_open(segment->file->index, sides[i], false), visit,
				arg);
	}
}
