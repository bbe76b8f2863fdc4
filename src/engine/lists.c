/*
 * lists.c
 *	  Find inverted lists, and rows in them, and check them.
 */
#include "postgres.h"

#include "engine/lists.h"
#include "store/posting.h"
#include "store/stream.h"

#define RECENT_LISTS 4096

static bool
list_is_valid(const FannSegment *segment, const FannList *list)
{
	return list->offset % sizeof(uint64) == 0 &&
		   list->ncells <= segment->trailer.ncells &&
		   list->nrows <= segment->trailer.nranked;
}

/* Returns NULL if the file is overtaken. */
FannLists *
fann_load_lists(const FannSegment *segment, uint64 offset)
{
	FannLists	   *lists = palloc_object(FannLists);
	FannFile	   *file = segment->file;
	FannListsHeader header;

	fann_file_read(file, offset, sizeof(header), &header);
	if (!fann_file_has(file, header.lists, header.nlists, sizeof(FannList)))
		return NULL;
	lists->bits = fann_sign_bits(segment->space.dims);
	lists->all = header.all;
	lists->centre =
		fann_file_load(file, header.centre, segment->space.dims, sizeof(float));
	lists->directory = (FannTermTable) {
		header.lists, header.nlists, sizeof(FannList),
		fann_file_load(file, header.fences, fann_count_fences(header.nlists),
					   sizeof(FannTerm))};
	if (file->overtaken)
		return NULL;
	if (!list_is_valid(segment, &lists->all) ||
		lists->all.nrows != segment->trailer.nranked)
		fann_file_damaged(file, "an invalid list");
	lists->recent =
		header.nlists > 0 ? palloc0_array(FannList, RECENT_LISTS) : NULL;
	return lists;
}

/* It has no rows if the term has no list. */
FannList
fann_term_list(const FannSegment *segment, const FannLists *lists,
			   FannTerm term)
{
	FannList list;

	if (lists->recent == NULL)
		return (FannList) {term};
	if (lists->recent[term % RECENT_LISTS].term == term)
		return lists->recent[term % RECENT_LISTS];

	if (!fann_find_item(segment->file, lists->directory, term, &list))
		list = (FannList) {term};
	if (!list_is_valid(segment, &list))
		fann_file_damaged(segment->file, "an invalid list");
	return lists->recent[term % RECENT_LISTS] = list;
}

/*
 * Find where a list has the rows of some cells, and return how many spans that
 * makes.  They are ascending, and no more than the cells.
 */
uint32
fann_list_spans(const FannSegment *segment, const FannList *list,
				const uint64 *cells, FannSpan *spans)
{
	size_t	   nwords = fann_bit_words(segment->trailer.ncells);
	uint64	   own[FANN_MAX_CELLS / 64];
	uint64	   starts = fann_list_starts(segment, list);
	FannReader reader = fann_reader(segment->file);
	uint32	   count = 0;
	uint32	   end = 0;

	fann_reader_copy(&reader, list->offset, nwords * sizeof(uint64), own,
					 false);
	for (size_t i = 0; i < nwords;
		 starts += pg_popcount64(own[i++]) * sizeof(uint32))
	{
		for (uint64 word = own[i] & cells[i]; word != 0; word &= word - 1)
		{
			int		 before = pg_popcount64(own[i] & (word - 1) & ~word);
			FannSpan span = *(const FannSpan *) fann_peek(
				&reader, starts + before * sizeof(uint32), sizeof(span));

			if (unlikely(span.first < end || span.first >= span.end ||
						 span.end > list->nrows))
				fann_file_damaged(segment->file, "a list with invalid starts");
			else
				end = (spans[count++] = span).end;
		}
	}
	fann_reader_release(&reader);
	return count;
}

/* Does a list have the ranked rows of a set, each in its cell? */
static bool
list_matches(const FannSegment *segment, int bits, const FannList *list,
			 const FannRowSet *set)
{
	FannStream	  *stream = fann_stream_open(segment->file, list->offset);
	FannSignBlock *block = palloc(fann_sign_block_size(bits));
	uint32		   rows[FANN_BLOCK_ROWS];
	uint32		   from = 0;
	uint32		   count;
	StringInfoData index;
	FannList	   expected;
	char		  *stored;
	bool		   same;

	initStringInfo(&index);
	expected = fann_index_list(segment, set, &index);
	stored = palloc(index.len);
	fann_stream_read(stream, stored, index.len);
	same = list->ncells == expected.ncells && list->nrows == expected.nrows &&
		   memcmp(index.data, stored, index.len) == 0;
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
	}
	pfree(index.data);
	pfree(stored);
	pfree(block);
	pfree(stream);
	return same;
}

void
fann_verify_lists(FannSegment *segment, const FannLists *lists)
{
	FannStream *directory =
		fann_stream_open(segment->file, lists->directory.offset);
	FannRowSet set = fann_all_rows(segment->trailer.nrows);
	bool	   valid = list_matches(segment, lists->bits, &lists->all, &set);
	FannTerm   previous = 0;

	for (uint64 i = 0; valid && i < lists->directory.count; i++)
	{
		FannList list;

		fann_stream_read(directory, &list, sizeof(list));
		set = fann_posting(segment, list.term);
		valid =
			(i == 0 || previous < list.term) &&
			(i % FANN_ITEMS_PER_FENCE != 0 ||
			 lists->directory.fences[i / FANN_ITEMS_PER_FENCE] == list.term) &&
			list_is_valid(segment, &list) &&
			list_matches(segment, lists->bits, &list, &set);
		previous = list.term;
		fann_limit_postings(segment);
	}
	if (!valid)
		fann_file_damaged(segment->file,
						  "a list that differs from its posting");
}
