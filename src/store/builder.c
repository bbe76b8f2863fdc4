/*
 * builder.c
 *	  Make a segment from entries: write its rows in the order of their cells,
 *	  with their terms and postings.
 *
 * Whatever grows with the rows goes through spools.
 */
#include "postgres.h"

#include <math.h>

#include "utils/memutils.h"

#include "kernel/distance.h"
#include "store/budget.h"
#include "store/builder.h"
#include "store/cluster.h"
#include "store/posting.h"
#include "store/term.h"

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
	builder->entries =
		fann_spool_begin(FANN_SPOOL_ARRIVAL, fann_spool_share(1));
	MemoryContextSwitchTo(caller);
	return builder;
}

void
fann_builder_add(FannBuilder *builder, const FannEntry *entry)
{
	const FannRow *row = fann_entry_row(entry);

	if (row->kind > FANN_ROW_NULL)
		fann_corrupted(builder->index, "A row has an invalid kind.");
	if (builder->nrows == FANN_MAX_SEGMENTS * FANN_MAX_SEGMENT_ROWS)
		fann_too_many_rows(builder->index);
	builder->nrows++;
	for (uint32 i = 0; i < entry->nterms; i++)
		builder->nlabels += fann_term_kind(entry->terms[i]) == FANN_TERM_LABEL;
	builder->nranked += row->kind == FANN_ROW_RANKED;
	fann_spool_put(builder->entries, 0, entry, entry->size);
}

void
fann_too_many_rows(Relation index)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("index \"%s\" has too many rows",
				   RelationGetRelationName(index)),
			errhint("Partition the table."));
}

/* Write the rows and the cells' extents; set the terms aside. */
static void
write_rows(FannBuilder *builder, const FannCentroids *centroids,
		   FannSpool *sorted, FannSpool *terms)
{
	FannSegmentTrailer *trailer = &builder->segment->trailer;
	uint32			   *starts = palloc0_array(uint32, trailer->ncells + 1);
	double			   *squares = palloc0_array(double, trailer->ncells);
	float			   *radii = palloc_array(float, trailer->ncells);
	FannRecord			record;

	fann_report_phase(builder->progress, FANN_PHASE_ROWS);
	for (uint32 number = 0; fann_spool_get(sorted, &record); number++)
	{
		const FannEntry *entry = record.data;
		const FannRow	*row = fann_entry_row(entry);

		if (row->kind == FANN_ROW_RANKED)
		{
			int cell = (int) (record.key >> FANN_TID_KEY_BITS);

			starts[cell + 1]++;
			squares[cell] +=
				fann_code_l2(fann_centroid(centroids, cell), fann_row_code(row),
							 builder->space.dims);
		}
		trailer->nwild += row->kind == FANN_ROW_WILD;
		fann_write(builder->writer, row, fann_row_size(builder->space.dims));
		fann_spool_put(terms, 0, entry->terms,
					   entry->nterms * sizeof(FannTerm));
		fann_report_rows(builder->progress, number);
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
write_centroids(FannBuilder *builder, const FannCentroids *centroids)
{
	FannSegmentTrailer *trailer = &builder->segment->trailer;
	int					dims = builder->space.dims;
	FannCode		   *code = palloc(fann_code_size(dims));

	trailer->centroids = fann_writer_align(builder->writer);
	for (int cell = 0; cell < (int) trailer->ncells; cell++)
	{
		fann_encode(fann_centroid(centroids, cell), dims, code);
		fann_write(builder->writer, code, fann_code_size(dims));
	}
}

/* Write each row's terms, and return them inverted. */
static FannInverter *
write_row_terms(FannBuilder *builder, FannSpool *spool)
{
	uint32		  nmarks = (builder->nrows - 1) / FANN_ROWS_PER_MARK + 1;
	uint64		 *marks = palloc_array(uint64, nmarks);
	FannInverter *inverter = fann_inverter_begin(fann_planned_share(4));
	FannRecord	  record;

	fann_spool_rewind(spool);
	for (uint32 number = 0; fann_spool_get(spool, &record); number++)
	{
		const FannTerm *terms = record.data;
		uint32			nterms = record.length / sizeof(FannTerm);

		if (number % FANN_ROWS_PER_MARK == 0)
			marks[number / FANN_ROWS_PER_MARK] = builder->writer->file.size;
		fann_write(builder->writer, &nterms, sizeof(nterms));
		fann_write(builder->writer, terms, record.length);
		for (uint32 i = 0; i < nterms; i++)
		{
			if (i > 0 && terms[i] <= terms[i - 1])
				fann_corrupted(builder->index,
							   "A row's terms are out of order.");
			fann_inverter_add(inverter, (FannPair) {terms[i], number});
		}
		fann_report_rows(builder->progress, number);
	}
	builder->segment->trailer.term_marks =
		fann_write_section(builder->writer, marks, nmarks * sizeof(uint64));
	pfree(marks);
	fann_inverter_finish(inverter);
	return inverter;
}

/* Write the store's own sections.  builder->segment can then be read. */
void
fann_builder_write(FannBuilder *builder, FannDraft draft)
{
	MemoryContext  caller = MemoryContextSwitchTo(builder->context);
	FannCentroids *centroids = fann_find_cells(builder);
	FannSpool	  *sorted = fann_sort_by_cell(builder, centroids);
	FannSpool	  *terms =
		fann_spool_begin(FANN_SPOOL_ARRIVAL, fann_spool_share(1));
	FannSegment	 *segment = palloc0_object(FannSegment);
	FannInverter *inverter;

	Assert(builder->nrows <= FANN_MAX_SEGMENT_ROWS);
	fann_spool_end(builder->entries);
	builder->entries = NULL;
	builder->writer = fann_writer_begin(builder->index, draft);
	builder->segment = segment;
	segment->context = builder->context;
	segment->space = builder->space;
	segment->file = &builder->writer->file;
	segment->ref.nrows = segment->trailer.nrows = builder->nrows;
	segment->trailer.nranked = builder->nranked;
	segment->trailer.ncells = centroids->count;

	write_rows(builder, centroids, sorted, terms);
	fann_spool_end(sorted);
	write_centroids(builder, centroids);
	pfree(centroids);
	fann_report_phase(builder->progress, FANN_PHASE_POSTINGS);
	inverter = write_row_terms(builder, terms);
	fann_spool_end(terms);
	fann_write_postings(builder->writer, inverter, &segment->trailer);
	fann_inverter_end(inverter);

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
