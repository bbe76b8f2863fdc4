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
 *
 * One pass over the rows makes their codes, and scatters copies to their places
 * in the terms' lists.  Fetching them list by list would instead read a page
 * for each, once the index outgrows shared_buffers.
 */
#include "postgres.h"

#include <math.h>

#include "common/int.h"

#include "engine/lists.h"
#include "engine/residuals.h"
#include "store/posting.h"
#include "store/scatter.h"
#include "store/stream.h"
#include "store/term.h"

/* With fewer rows, the one list of them all is scanned quickly enough. */
#define MIN_SEGMENT_ROWS 10000

/* Fewer rows are scored directly; a larger share fills the list of all. */
#define MIN_LIST_ROWS  32
#define MAX_LIST_SHARE 3

/* Memory for a term with a list: its item, and its slots in a hash table. */
#define BYTES_PER_LIST 80

/* One lane of a FannSignBlock. */
typedef struct SignCode
{
	uint32 row;
	float  bias;
	float  scale;
	uint16 cell;
	uint8  signs[FANN_MAX_SIGN_BITS / 8]; /* copied only as far as it is used */
} SignCode;

typedef struct Destination
{
	FannTerm term;
	uint64	 position; /* of its next row's code, among the copies */
	char	 status;
} Destination;

#define SH_PREFIX				destinations
#define SH_ELEMENT_TYPE			Destination
#define SH_KEY_TYPE				FannTerm
#define SH_KEY					term
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b)	((a) == (b))
#define SH_SCOPE				static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct ListWriter
{
	FannSegment	  *segment;
	FannWriter	  *writer;
	int			   bits;
	FannSignBlock *block;
	int			   filled;

	/* The terms that get lists, ascending, and their codes in that order */
	FannDictionaryItem *items;
	uint64				nitems;
	destinations_hash  *destinations;
	FannScatter		   *copies;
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

static void
add_to_block(ListWriter *out, const SignCode *code)
{
	FannSignBlock *block = out->block;
	int			   lane = out->filled++;
	int			   nbytes = out->bits / 8;

	block->rows[lane] = code->row;
	block->cells[lane] = code->cell;
	block->bias[lane] = code->bias;
	block->scale[lane] = code->scale;
	for (int byte = 0; byte < nbytes; byte++)
		block->signs[byte * FANN_BLOCK_ROWS + lane] = code->signs[byte];
	if (out->filled == FANN_BLOCK_ROWS)
		flush_block(out);
}

static void
scatter_copies(ListWriter *out, const FannEntry *entry, const SignCode *code)
{
	for (uint32 i = 0; i < entry->nterms; i++)
	{
		Destination *to =
			destinations_lookup(out->destinations, entry->terms[i]);

		if (to != NULL)
			fann_scatter_put(out->copies, to->position++, code);
	}
}

/* Add the codes of a cell's rows to the list of all, and to the copies. */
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
	SignCode		   code = {.cell = cell};

	fann_decode(fann_code_at(segment->centroids, dims, cell), dims, centroid);
	fann_rotate_about(segment->space, centre, centroid, centroid);

	for (uint32 row = first; row < first + count; row++)
	{
		float square = fann_read_residual(residuals, row, residual);
		float along;
		float factor;

		fann_rotate(residual, dims, residual);
		along = fann_take_signs(residual, out->bits, code.signs);
		factor = along > 0 ? square / along : 0;
		code.row = row;
		if (segment->space.metric == FANN_INNER_PRODUCT)
			code.scale = -factor;
		else
		{
			code.bias =
				square +
				2 * factor * fann_signs_dot(code.signs, centroid, out->bits);
			code.scale = -2 * factor;
		}
		add_to_block(out, &code);
		if (out->nitems > 0)
			scatter_copies(out, fann_read_terms(residuals->entries, row),
						   &code);
	}
	pfree(centroid);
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

/* Drop the items that are shorter, and return how many are left. */
static uint64
keep_longer(FannDictionaryItem *items, uint64 count, uint32 min_rows)
{
	uint64 kept = 0;

	for (uint64 i = 0; i < count; i++)
	{
		if (items[i].count >= min_rows)
			items[kept++] = items[i];
	}
	return kept;
}

/* Find the terms that are worth a list.  If too many are, the shortest go. */
static void
find_worthy_terms(ListWriter *out, uint64 most)
{
	const FannSegmentTrailer *trailer = &out->segment->trailer;
	FannStream				 *dictionary =
		fann_stream_open(out->segment->file, trailer->dictionary);
	uint32 min_rows = MIN_LIST_ROWS;

	out->items = palloc_extended((Min(most, trailer->nterms) + 1) *
									 sizeof(FannDictionaryItem),
								 MCXT_ALLOC_HUGE);
	for (uint64 i = 0; i < trailer->nterms; i++)
	{
		FannDictionaryItem *item = &out->items[out->nitems];

		fann_stream_read(dictionary, item, sizeof(*item));
		out->nitems += fann_term_kind(item->term) != FANN_TERM_SIZE &&
					   item->count >= min_rows &&
					   item->count <= trailer->nrows / MAX_LIST_SHARE;
		while (out->nitems > most)
		{
			min_rows += min_rows / 8;
			out->nitems = keep_longer(out->items, out->nitems, min_rows);
		}
	}
}

/* Past the budget of copies, the longest terms get no list. */
static void
choose_terms(ListWriter *out, int copies, uint64 most)
{
	int64  budget = (int64) copies * out->segment->trailer.nranked;
	uint64 count = 0;

	find_worthy_terms(out, most);
	qsort(out->items, out->nitems, sizeof(*out->items), compare_counts);
	while (count < out->nitems && (budget -= out->items[count].count) >= 0)
		count++;
	out->nitems = count;
	qsort(out->items, out->nitems, sizeof(*out->items), compare_terms);
}

/* Each term gets a place for each of its rows, though some may be unranked. */
static void
prepare_copies(ListWriter *out, size_t bytes)
{
	uint64 total = 0;

	out->destinations =
		destinations_create(CurrentMemoryContext, out->nitems, NULL);
	for (uint64 i = 0; i < out->nitems; i++)
	{
		bool found;

		destinations_insert(out->destinations, out->items[i].term, &found)
			->position = total;
		total += out->items[i].count;
	}
	out->copies = fann_scatter_begin(
		total, INTALIGN(offsetof(SignCode, signs) + out->bits / 8), bytes);
}

static void
write_term_lists(ListWriter *out, FannListsHeader *header)
{
	FannList *lists =
		palloc_extended(out->nitems * sizeof(FannList), MCXT_ALLOC_HUGE);
	uint64 position = 0;

	for (uint64 i = 0; i < out->nitems; position += out->items[i++].count)
	{
		FannRowSet set = fann_read_posting(out->segment, &out->items[i]);

		lists[i] = begin_list(out, &set);
		lists[i].term = out->items[i].term;
		fann_rowset_free(&set);
		for (uint32 j = 0; j < lists[i].nrows; j++)
			add_to_block(out, fann_scatter_get(out->copies, position + j));
		flush_block(out);
	}
	header->nlists = out->nitems;
	header->lists = fann_write_section(out->writer, lists,
									   header->nlists * sizeof(FannList));
	header->fences = fann_writer_align(out->writer);
	for (uint64 i = 0; i < header->nlists; i += FANN_ITEMS_PER_FENCE)
		fann_write(out->writer, &lists[i].term, sizeof(FannTerm));
}

/*
 * Terms' lists get so many copies of a code per row.  Takes about so many bytes
 * of memory.  Returns the offset for fann_load_lists().
 */
uint64
fann_write_lists(FannSegment *segment, FannWriter *writer, int copies,
				 size_t bytes)
{
	uint32		  ncells = segment->trailer.ncells;
	ListWriter	  out = {segment, writer, fann_sign_bits(segment->space.dims)};
	FannRowSet	  everything = fann_all_rows(segment->trailer.nrows);
	FannResiduals residuals = fann_residuals_open(segment);
	float		 *centre = fann_segment_centre(segment);
	FannListsHeader header = {0};

	if (segment->trailer.nranked >= MIN_SEGMENT_ROWS)
		choose_terms(&out, copies, bytes / 3 / BYTES_PER_LIST);
	prepare_copies(&out, bytes / 2);

	out.block = palloc0(fann_sign_block_size(out.bits));
	header.all = begin_list(&out, &everything);
	for (uint32 cell = 0; cell < ncells; cell++)
		encode_cell(&out, &residuals, centre, cell);
	flush_block(&out);
	destinations_destroy(out.destinations);
	write_term_lists(&out, &header);
	fann_scatter_end(out.copies);

	header.centre =
		fann_write_section(writer, centre, segment->space.dims * sizeof(float));
	return fann_write_section(writer, &header, sizeof(header));
}
