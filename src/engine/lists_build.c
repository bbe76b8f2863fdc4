/*
 * lists_build.c
 *	  Write inverted lists.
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

typedef struct ListWriter
{
	FannSegment	  *segment;
	FannWriter	  *writer;
	int			   bits;
	FannSignBlock *block;
	int			   filled;
} ListWriter;

/* Append what goes before the blocks of a set's list, and count its rows. */
FannList
fann_index_list(const FannSegment *segment, const FannRowSet *set,
				StringInfo index)
{
	uint32	 ncells = segment->trailer.ncells;
	uint64	*cells = fann_rowset_cells(set, segment->cell_starts, ncells);
	FannList list = {0};

	appendBinaryStringInfoNT(index, cells,
							 (int) (fann_bit_words(ncells) * sizeof(uint64)));
	for (uint32 cell = 0; (cell = fann_next_bit(cells, cell, ncells)) < ncells;
		 cell++)
	{
		appendBinaryStringInfoNT(index, &list.nrows, sizeof(uint32));
		list.ncells++;
		list.nrows +=
			fann_rowset_count(set, segment->cell_starts[cell],
							  segment->cell_starts[cell + 1], PG_UINT32_MAX);
	}
	appendBinaryStringInfoNT(index, &list.nrows, sizeof(uint32));
	pfree(cells);
	return list;
}

/* Start a set's list, for its blocks to follow. */
static FannList
begin_list(ListWriter *out, const FannRowSet *set)
{
	FannList	   list;
	StringInfoData index;

	initStringInfo(&index);
	list = fann_index_list(out->segment, set, &index);
	list.offset = fann_write_section(out->writer, index.data, index.len);
	pfree(index.data);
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
	uint64	   blocks = fann_list_blocks(out->segment, all);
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
			const FannSignBlock *block =
				fann_peek(&reader,
						  blocks + rows[i] / FANN_BLOCK_ROWS *
									   fann_sign_block_size(out->bits),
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
write_term_lists(ListWriter *out, int copies, FannListsHeader *header)
{
	FannDictionaryItem *items =
		choose_terms(out->segment, copies, &header->nlists);
	FannList *lists = palloc_array(FannList, header->nlists);

	for (uint64 i = 0; i < header->nlists; i++)
	{
		FannRowSet set = fann_read_posting(out->segment, &items[i]);

		lists[i] = copy_list(out, &header->all, &set);
		lists[i].term = items[i].term;
		fann_rowset_free(&set);
	}
	header->lists = fann_write_section(out->writer, lists,
									   header->nlists * sizeof(FannList));
	header->fences = fann_writer_align(out->writer);
	for (uint64 i = 0; i < header->nlists; i += FANN_ITEMS_PER_FENCE)
		fann_write(out->writer, &lists[i].term, sizeof(FannTerm));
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
	FannListsHeader header = {0};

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
