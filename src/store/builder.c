/*
 * builder.c
 *	  Make a segment from entries: find its cells, and write its rows in their
 *	  order, with their terms and postings.
 *
 * Whatever grows with the rows goes through spools, of which three are in use
 * at a time, so that the whole stays near maintenance_work_mem.
 */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "kernel/distance.h"
#include "kernel/kmeans.h"
#include "store/builder.h"
#include "store/posting.h"

/* Ranking a cell costs about as much as scanning five rows' 1-bit codes. */
#define CELLS_PER_ROOT_OF_ROWS 1.25
#define MIN_ROWS_PER_CELL	   128
#define SAMPLES_PER_CELL	   64
#define MIN_SAMPLES_PER_CELL   8

/* Rows sort by cell or, past all cells, by kind; and then by TID. */
#define TID_KEY_BITS 48

static int
share_of_memory(void)
{
	return fann_maintenance_kilobytes() / 3;
}

FannBuilder *
fann_builder_begin(Relation index, FannSpace space)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute builder", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FannBuilder	 *builder = palloc0_object(FannBuilder);

	builder->context = context;
	builder->index = index;
	builder->space = space;
	builder->entries = fann_spool_begin(FANN_SPOOL_ARRIVAL, share_of_memory());
	MemoryContextSwitchTo(caller);
	return builder;
}

void
fann_builder_add(FannBuilder *builder, const FannEntry *entry)
{
	const FannRow *row = fann_entry_row(entry);

	if (row->kind > FANN_ROW_NULL)
		fann_corrupted(builder->index, "A row has an invalid kind.");
	Assert(builder->nrows < FANN_MAX_SEGMENT_ROWS);
	builder->nrows++;
	builder->nranked += row->kind == FANN_ROW_RANKED;
	fann_spool_put(builder->entries, 0, entry, entry->size);
}

/* Train on a uniform sample of the ranked rows, of which there must be some. */
static FannKmeans *
find_cells(FannBuilder *builder)
{
	int	   dims = builder->space.dims;
	uint32 unseen = builder->nranked;
	uint32 ncells = Min((uint32) (CELLS_PER_ROOT_OF_ROWS * sqrt(unseen)),
						unseen / MIN_ROWS_PER_CELL + 1);
	size_t affordable =
		(size_t) share_of_memory() * 1024 / fann_code_size(dims);
	uint32 nsamples =
		Min((size_t) ncells * SAMPLES_PER_CELL,
			Max(affordable, (size_t) ncells * MIN_SAMPLES_PER_CELL));
	void		 *samples;
	FannKmeans	 *kmeans;
	FannRecord	  record;
	pg_prng_state random;

	nsamples = Min(nsamples, unseen);
	samples = palloc_extended(nsamples * fann_code_size(dims), MCXT_ALLOC_HUGE);
	pg_prng_seed(&random, unseen);
	fann_spool_rewind(builder->entries);
	for (uint32 taken = 0;
		 taken < nsamples && fann_spool_get(builder->entries, &record);)
	{
		const FannRow *row = fann_entry_row(record.data);

		if (row->kind == FANN_ROW_RANKED &&
			pg_prng_uint64_range(&random, 0, --unseen) < nsamples - taken)
			memcpy(fann_code_at(samples, dims, taken++), fann_row_code(row),
				   fann_code_size(dims));
	}

	kmeans = fann_kmeans_train(
		palloc_extended(fann_kmeans_size(dims, (int) nsamples, (int) ncells),
						MCXT_ALLOC_HUGE),
		dims, samples, (int) nsamples, (int) ncells, fann_pause);
	pfree(samples);
	return kmeans;
}

static FannSpool *
sort_by_cell(FannBuilder *builder, FannKmeans *kmeans)
{
	FannSpool *sorted = fann_spool_begin(FANN_SPOOL_SORTED, share_of_memory());
	float	  *vector = palloc_array(float, builder->space.dims);
	FannRecord record;

	fann_spool_rewind(builder->entries);
	while (fann_spool_get(builder->entries, &record))
	{
		const FannRow *row = fann_entry_row(record.data);
		uint64		   group = FANN_MAX_CELLS + row->kind;

		if (row->kind == FANN_ROW_RANKED)
		{
			fann_decode(fann_row_code(row), builder->space.dims, vector);
			group = fann_kmeans_assign(kmeans, vector);
		}
		fann_spool_put(sorted, group << TID_KEY_BITS | fann_tid_key(&row->tid),
					   record.data, record.length);
	}
	fann_spool_end(builder->entries);
	builder->entries = NULL;
	fann_spool_rewind(sorted);
	return sorted;
}

/* Write the rows and the cells' extents; set the terms aside in both orders. */
static void
write_rows(FannBuilder *builder, const FannKmeans *kmeans, FannSpool *sorted,
		   FannSpool *terms, FannSpool *pairs)
{
	FannSegmentTrailer *trailer = &builder->segment->trailer;
	uint32			   *starts = palloc0_array(uint32, trailer->ncells + 1);
	double			   *squares = palloc0_array(double, trailer->ncells);
	float			   *radii = palloc_array(float, trailer->ncells);
	FannRecord			record;

	for (uint32 number = 0; fann_spool_get(sorted, &record); number++)
	{
		const FannEntry *entry = record.data;
		const FannRow	*row = fann_entry_row(entry);

		if (row->kind == FANN_ROW_RANKED)
		{
			int cell = (int) (record.key >> TID_KEY_BITS);

			starts[cell + 1]++;
			squares[cell] +=
				fann_code_l2(fann_kmeans_centroid(kmeans, cell),
							 fann_row_code(row), builder->space.dims);
		}
		trailer->nwild += row->kind == FANN_ROW_WILD;
		fann_write(builder->writer, row, fann_row_size(builder->space.dims));
		fann_spool_put(terms, 0, &entry->nterms,
					   sizeof(uint32) + entry->nterms * sizeof(FannTerm));
		fann_spool_postings(pairs, entry, number);
	}
	for (uint32 cell = 0; cell < trailer->ncells; cell++)
	{
		radii[cell] = (float) sqrt(squares[cell] / Max(starts[cell + 1], 1));
		starts[cell + 1] += starts[cell];
	}
	trailer->radii = fann_write_section(builder->writer, radii,
										trailer->ncells * sizeof(float));
	trailer->cell_starts = fann_write_section(
		builder->writer, starts, (trailer->ncells + 1) * sizeof(uint32));
}

static void
write_centroids(FannBuilder *builder, const FannKmeans *kmeans)
{
	FannSegmentTrailer *trailer = &builder->segment->trailer;
	int					dims = builder->space.dims;
	FannCode		   *code = palloc(fann_code_size(dims));

	trailer->centroids = fann_writer_align(builder->writer);
	for (int cell = 0; cell < (int) trailer->ncells; cell++)
	{
		fann_encode(fann_kmeans_centroid(kmeans, cell), dims, code);
		fann_write(builder->writer, code, fann_code_size(dims));
	}
}

static void
write_row_terms(FannBuilder *builder, FannSpool *terms)
{
	uint32	   nmarks = (builder->nrows - 1) / FANN_ROWS_PER_MARK + 1;
	uint64	  *marks = palloc_array(uint64, nmarks);
	FannRecord record;

	fann_spool_rewind(terms);
	for (uint32 number = 0; fann_spool_get(terms, &record); number++)
	{
		if (number % FANN_ROWS_PER_MARK == 0)
			marks[number / FANN_ROWS_PER_MARK] = builder->writer->file.size;
		fann_write(builder->writer, record.data, record.length);
	}
	builder->segment->trailer.term_marks =
		fann_write_section(builder->writer, marks, nmarks * sizeof(uint64));
	pfree(marks);
}

/* Write the store's own sections.  builder->segment can then be read. */
void
fann_builder_write(FannBuilder *builder, FannDraft draft)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->context);
	FannKmeans	 *kmeans = builder->nranked > 0 ? find_cells(builder) : NULL;
	FannSpool	 *sorted = sort_by_cell(builder, kmeans);
	FannSpool *terms = fann_spool_begin(FANN_SPOOL_ARRIVAL, share_of_memory());
	FannSpool *pairs = fann_spool_begin(FANN_SPOOL_SORTED, share_of_memory());
	FannSegment *segment = palloc0_object(FannSegment);

	builder->writer = fann_writer_begin(builder->index, draft);
	builder->segment = segment;
	segment->context = builder->context;
	segment->space = builder->space;
	segment->file = &builder->writer->file;
	segment->ref.nrows = segment->trailer.nrows = builder->nrows;
	segment->trailer.nranked = builder->nranked;
	segment->trailer.ncells = kmeans ? fann_kmeans_ncells(kmeans) : 0;

	write_rows(builder, kmeans, sorted, terms, pairs);
	fann_spool_end(sorted);
	write_centroids(builder, kmeans);
	write_row_terms(builder, terms);
	fann_spool_end(terms);
	fann_write_postings(builder->writer, pairs, share_of_memory(),
						&segment->trailer);
	fann_spool_end(pairs);

	fann_segment_load(segment);
	MemoryContextSwitchTo(caller);
}

/* Finish the file, which is still a draft, and free the builder. */
FannSegmentRef
fann_builder_end(FannBuilder *builder)
{
	FannSegmentRef ref = builder->segment->ref;

	fann_write_section(builder->writer, &builder->segment->trailer,
					   sizeof(FannSegmentTrailer));
	ref.data = fann_writer_end(builder->writer);
	fann_builder_discard(builder);
	return ref;
}

void
fann_builder_discard(FannBuilder *builder)
{
	if (builder->entries)
		fann_spool_end(builder->entries);
	MemoryContextDelete(builder->context);
}
