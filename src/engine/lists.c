/*
 * lists.c
 *	  Write, load and check inverted lists.
 *
 * A row's code is RaBitQ's (Gao and Long, 2024).  With z its cell's centroid,
 * r = x - z, P the rotation, y the signs of Pr and f = |r|^2 / <y, Pr>, the
 * product <r, u> is about f <y, Pu> for any u.  So, with m the centre,
 *
 *	 |q - x|^2 ~ |q - z|^2 + (|r|^2 + 2f <y, P(z - m)>) - 2f <y, P(q - m)>
 *	 -<q, x>   ~ -<q, z> - f <y, Pq>
 *
 * which give each row a bias and a scale, and leave one rotation per query.
 */
#include "postgres.h"

#include <math.h>

#include "common/int.h"

#include "engine/lists.h"
#include "engine/residuals.h"
#include "store/posting.h"
#include "store/stream.h"
#include "store/term.h"

/* With fewer rows, the one list of them all is scanned quickly enough. */
#define MIN_SEGMENT_ROWS 10000

/* Fewer rows are scored directly; a larger share fills the list of all. */
#define MIN_LIST_ROWS  32
#define MAX_LIST_SHARE 3

/* Stored on disk. */
typedef struct ListsHeader
{
	uint64	 centre;
	uint64	 terms;
	uint64	 lists;
	uint64	 nterms;
	FannList all;
} ListsHeader;

typedef struct ListWriter
{
	FannSegment	  *segment;
	FannWriter	  *writer;
	int			   bits;
	FannSignBlock *block;
	int			   filled;
} ListWriter;

/* Append the runs of the ranked rows of a set. */
static void
append_runs(StringInfo runs, const FannSegment *segment, const FannRowSet *set)
{
	uint32	rows[256];
	uint32	from = 0;
	uint32	count;
	FannRun run = {0, 0};

	while ((count = fann_rowset_read(set, &from, segment->trailer.nranked, rows,
									 lengthof(rows))) > 0)
	{
		for (uint32 i = 0; i < count; i++)
		{
			if (run.length == PG_UINT16_MAX ||
				(run.length > 0 &&
				 rows[i] >= segment->cell_starts[run.cell + 1]))
			{
				appendBinaryStringInfoNT(runs, &run, sizeof(run));
				run.length = 0;
			}
			while (rows[i] >= segment->cell_starts[run.cell + 1])
				run.cell++;
			run.length++;
		}
	}
	if (run.length > 0)
		appendBinaryStringInfoNT(runs, &run, sizeof(run));
}

/* Write the runs of a set's list, for its blocks to follow. */
static FannList
begin_list(ListWriter *out, const FannRowSet *set)
{
	FannList	   list = {0};
	StringInfoData runs;

	initStringInfo(&runs);
	append_runs(&runs, out->segment, set);
	list.offset = fann_write_section(out->writer, runs.data, runs.len);
	list.nruns = runs.len / sizeof(FannRun);
	for (uint32 i = 0; i < list.nruns; i++)
		list.nrows += ((FannRun *) runs.data)[i].length;
	pfree(runs.data);
	return list;
}

/* Write the block under way, if any.  No limit passes its padding. */
static void
flush_block(ListWriter *out)
{
	FannSignBlock *block = out->block;

	if (out->filled == 0)
		return;
	for (int lane = out->filled; lane < FANN_BLOCK_ROWS; lane++)
	{
		block->cells[lane] = block->cells[out->filled - 1];
		block->bias[lane] = NAN;
	}
	fann_write(out->writer, block, fann_sign_block_size(out->bits));
	memset(block, 0, fann_sign_block_size(out->bits));
	out->filled = 0;
}

/* The code's bytes lie stride apart. */
static void
add_to_block(ListWriter *out, uint32 row, uint16 cell, float bias, float scale,
			 const uint8 *signs, size_t stride)
{
	FannSignBlock *block = out->block;
	int			   lane = out->filled++;

	block->rows[lane] = row;
	block->cells[lane] = cell;
	block->bias[lane] = bias;
	block->scale[lane] = scale;
	for (int byte = 0; byte < out->bits / 8; byte++)
		block->signs[byte * FANN_BLOCK_ROWS + lane] = signs[byte * stride];
}

/* Add the codes of a cell's rows to the list of all. */
static void
encode_cell(ListWriter *out, FannResiduals *residuals, const float *centre,
			uint16 cell)
{
	const FannSegment *segment = out->segment;
	int				   dims = segment->space.dims;
	int				   width = fann_rotated_dims(dims);
	float			  *centroid = palloc0_array(float, 2 * (size_t) width);
	float			  *residual = centroid + width;
	uint32			   first = segment->cell_starts[cell];
	uint32			   count = segment->cell_starts[cell + 1] - first;
	uint8			   signs[FANN_MAX_SIGN_BITS / 8];

	fann_decode(fann_code_at(segment->centroids, dims, cell), dims, centroid);
	fann_rotate_about(segment->space, centre, centroid, centroid);

	for (uint32 row = first; row < first + count; row++)
	{
		float square = fann_read_residual(residuals, row, residual);
		float along;
		float factor;

		fann_rotate(residual, dims, residual);
		along = fann_take_signs(residual, out->bits, signs);
		factor = along > 0 ? square / along : 0;
		if (segment->space.metric == FANN_INNER_PRODUCT)
			add_to_block(out, row, cell, 0, -factor, signs, 1);
		else
			add_to_block(out, row, cell,
						 square +
							 2 * factor *
								 fann_signs_dot(signs, centroid, out->bits),
						 -2 * factor, signs, 1);
		if (out->filled == FANN_BLOCK_ROWS)
			flush_block(out);
	}
	pfree(centroid);
}

/* Write a set's list, with codes from the list of all. */
static FannList
copy_list(ListWriter *out, const FannList *all, const FannRowSet *set)
{
	FannList   list = begin_list(out, set);
	FannReader reader = fann_reader(out->segment->file);
	uint32	   rows[FANN_BLOCK_ROWS];
	uint32	   from = 0;
	uint32	   count;

	while ((count =
				fann_rowset_read(set, &from, all->nrows, rows, lengthof(rows))))
	{
		for (uint32 i = 0; i < count; i++)
		{
			int					 lane = (int) (rows[i] % FANN_BLOCK_ROWS);
			const FannSignBlock *block = fann_peek(
				&reader,
				fann_block_offset(all, out->bits, rows[i] / FANN_BLOCK_ROWS),
				fann_sign_block_size(out->bits));

			add_to_block(out, rows[i], block->cells[lane], block->bias[lane],
						 block->scale[lane], block->signs + lane,
						 FANN_BLOCK_ROWS);
		}
		fann_reader_release(&reader);
		flush_block(out);
	}
	if (reader.scratch)
		pfree(reader.scratch);
	return list;
}

static int
compare_counts(const void *a, const void *b)
{
	const FannDictionaryItem *left = a;
	const FannDictionaryItem *right = b;

	return left->count != right->count ? pg_cmp_u32(left->count, right->count) :
										 pg_cmp_u64(left->term, right->term);
}

static int
compare_terms(const void *a, const void *b)
{
	return pg_cmp_u64(((const FannDictionaryItem *) a)->term,
					  ((const FannDictionaryItem *) b)->term);
}

/* The terms that get lists, ascending.  Past the budget, the longest do not. */
static FannDictionaryItem *
choose_terms(const FannSegment *segment, int copies, uint64 *count)
{
	const FannSegmentTrailer *trailer = &segment->trailer;
	FannStream				 *dictionary =
		fann_stream_open(segment->file, trailer->dictionary);
	int64				budget = (int64) copies * trailer->nranked;
	FannDictionaryItem *items;
	StringInfoData		worthy;

	initStringInfo(&worthy);
	for (uint64 i = 0;
		 trailer->nranked >= MIN_SEGMENT_ROWS && i < trailer->nterms; i++)
	{
		FannDictionaryItem item;

		fann_stream_read(dictionary, &item, sizeof(item));
		if (fann_term_kind(item.term) != FANN_TERM_SIZE &&
			item.count >= MIN_LIST_ROWS &&
			item.count <= trailer->nrows / MAX_LIST_SHARE)
			appendBinaryStringInfoNT(&worthy, &item, sizeof(item));
	}

	items = (FannDictionaryItem *) worthy.data;
	qsort(items, worthy.len / sizeof(*items), sizeof(*items), compare_counts);
	for (*count = 0; *count < worthy.len / sizeof(*items); (*count)++)
	{
		if ((budget -= items[*count].count) < 0)
			break;
	}
	qsort(items, *count, sizeof(*items), compare_terms);
	return items;
}

static void
write_term_lists(ListWriter *out, int copies, ListsHeader *header)
{
	FannDictionaryItem *items =
		choose_terms(out->segment, copies, &header->nterms);
	FannTerm *terms = palloc_array(FannTerm, header->nterms);
	FannList *lists = palloc_array(FannList, header->nterms);

	for (uint64 i = 0; i < header->nterms; i++)
	{
		FannRowSet set = fann_read_posting(out->segment, &items[i]);

		terms[i] = items[i].term;
		lists[i] = copy_list(out, &header->all, &set);
		fann_rowset_free(&set);
	}
	header->terms = fann_write_section(out->writer, terms,
									   header->nterms * sizeof(FannTerm));
	header->lists = fann_write_section(out->writer, lists,
									   header->nterms * sizeof(FannList));
}

/*
 * Terms' lists get so many copies of a code per row.  Returns the offset for
 * fann_load_lists().
 */
uint64
fann_write_lists(FannSegment *segment, FannWriter *writer, int copies)
{
	uint32		  ncells = segment->trailer.ncells;
	ListWriter	  out = {segment, writer, fann_sign_bits(segment->space.dims)};
	FannRowSet	  everything = fann_all_rows(segment->trailer.nrows);
	FannResiduals residuals = fann_residuals_open(segment);
	float		 *centre = fann_segment_centre(segment);
	ListsHeader	  header = {0};

	out.block = palloc0(fann_sign_block_size(out.bits));
	header.all = begin_list(&out, &everything);
	for (uint32 cell = 0; cell < ncells; cell++)
		encode_cell(&out, &residuals, centre, cell);
	flush_block(&out);
	write_term_lists(&out, copies, &header);

	header.centre =
		fann_write_section(writer, centre, segment->space.dims * sizeof(float));
	return fann_write_section(writer, &header, sizeof(header));
}

static bool
list_is_valid(const FannSegment *segment, const FannList *list)
{
	return list->offset % sizeof(uint64) == 0 && list->nruns <= list->nrows &&
		   list->nrows <= segment->trailer.nranked;
}

/* Returns NULL if the file is overtaken. */
FannLists *
fann_load_lists(const FannSegment *segment, uint64 offset)
{
	FannLists  *lists = palloc_object(FannLists);
	FannFile   *file = segment->file;
	ListsHeader header;
	bool		valid;

	fann_file_read(file, offset, sizeof(header), &header);
	lists->bits = fann_sign_bits(segment->space.dims);
	lists->all = header.all;
	lists->nterms = header.nterms;
	lists->centre =
		fann_file_load(file, header.centre, segment->space.dims, sizeof(float));
	lists->terms =
		fann_file_load(file, header.terms, header.nterms, sizeof(FannTerm));
	lists->lists =
		fann_file_load(file, header.lists, header.nterms, sizeof(FannList));
	if (file->overtaken)
		return NULL;

	valid = list_is_valid(segment, &lists->all) &&
			lists->all.nrows == segment->trailer.nranked;
	for (uint32 i = 0; i < lists->nterms; i++)
		valid &= list_is_valid(segment, &lists->lists[i]);
	if (!valid)
		fann_file_damaged(file, "an invalid list");
	return lists;
}

/* NULL if the term has none. */
const FannList *
fann_term_list(const FannLists *lists, FannTerm term)
{
	uint32 position = fann_find_term(lists->terms, lists->nterms, term);

	if (position == lists->nterms || lists->terms[position] != term)
		return NULL;
	return &lists->lists[position];
}

/* Does a list have the ranked rows of a set, each in its cell? */
static bool
list_matches(const FannSegment *segment, int bits, const FannList *list,
			 const FannRowSet *set)
{
	FannStream	  *stream = fann_stream_open(segment->file, list->offset);
	FannSignBlock *block = palloc(fann_sign_block_size(bits));
	FannRun		  *stored = palloc_array(FannRun, list->nruns);
	uint32		   rows[FANN_BLOCK_ROWS];
	uint32		   from = 0;
	uint32		   total = 0;
	uint32		   count;
	StringInfoData runs;
	bool		   same;

	initStringInfo(&runs);
	append_runs(&runs, segment, set);
	fann_stream_read(stream, stored, list->nruns * sizeof(FannRun));
	same = (size_t) runs.len == list->nruns * sizeof(FannRun) &&
		   memcmp(runs.data, stored, runs.len) == 0;
	while (same &&
		   (count = fann_rowset_read(set, &from, segment->trailer.nranked, rows,
									 lengthof(rows))) > 0)
	{
		fann_stream_read(stream, block, fann_sign_block_size(bits));
		for (uint32 i = 0; i < count; i++)
		{
			uint32 cell = block->cells[i];

			same &= block->rows[i] == rows[i] &&
					cell < segment->trailer.ncells &&
					segment->cell_starts[cell] <= rows[i] &&
					rows[i] < segment->cell_starts[cell + 1];
		}
		total += count;
	}
	pfree(runs.data);
	pfree(stored);
	pfree(block);
	pfree(stream);
	return same && total == list->nrows;
}

void
fann_verify_lists(FannSegment *segment, const FannLists *lists)
{
	FannRowSet set = fann_all_rows(segment->trailer.nrows);
	bool	   valid = list_matches(segment, lists->bits, &lists->all, &set);

	for (uint32 i = 0; valid && i < lists->nterms; i++)
	{
		set = fann_posting(segment, lists->terms[i]);
		valid = (i == 0 || lists->terms[i - 1] < lists->terms[i]) &&
				list_matches(segment, lists->bits, &lists->lists[i], &set);
		fann_limit_postings(segment);
	}
	if (!valid)
		fann_file_damaged(segment->file,
						  "a list that differs from its posting");
}
