/*
 * prefilter.c
 *	  Score the 8-bit code of every match.
 *
 * This misses nothing and needs no structure of its own.  It wins when the
 * matches are few, serves exact search, and finishes what other engines leave.
 */
#include "postgres.h"

#include "engine/matches.h"

#define ROWS_PER_BATCH 512
#define ROWS_PER_READ  256

static void
read_rows(const FannSegment *segment, const uint32 *rows, uint32 count)
{
	uint64 offsets[ROWS_PER_READ];

	for (uint32 i = 0; i < count; i++)
		offsets[i] = fann_row_offset(segment, rows[i]);
	fann_file_read_batch(segment->file, offsets, count,
						 fann_row_size(segment->space.dims));
}

/* Score rows of the segment, and offer them. */
void
fann_offer_rows(FannSearch *search, const uint32 *rows, uint32 count)
{
	const FannSegment *segment = search->segment;
	FannReader		   reader = fann_reader(segment->file);
	uint32			   ahead = fann_rows_ahead(segment->space.dims);
	uint32			   prefetched = 0;

	for (uint32 i = 0; i < count; i++)
	{
		const FannRow *row;

		if (i % ROWS_PER_READ == 0)
		{
			fann_reader_release(&reader);
			read_rows(segment, rows + i, Min(count - i, ROWS_PER_READ));
		}
		while (prefetched < Min(count, i + ahead + 1))
			fann_prefetch_row(segment, rows[prefetched++]);
		if (rows[i] == search->held_out)
			continue;
		row = fann_peek_row(segment, &reader, rows[i]);
		fann_topk_offer(search->best, row,
						fann_bound_row(search->query, row, search->sigmas));
	}
	fann_reader_release(&reader);
	if (reader.scratch)
		pfree(reader.scratch);
	search->work->codes += count;
}

static void
offer_matches(FannSearch *search, uint32 from, uint32 end)
{
	uint32 rows[ROWS_PER_BATCH];
	uint32 count;

	fann_prepare_matches(search, from, end);
	while ((count = fann_rowset_read(&search->matches, &from, end, rows,
									 lengthof(rows))) > 0)
		fann_offer_rows(search, rows, count);
}

static bool
prefilter_search(FannSearch *search, const void *state)
{
	offer_matches(search, 0, search->segment->trailer.nranked);
	return true;
}

/* The rows are in the order of their kinds. */
static uint32
first_null_row(const FannSegment *segment)
{
	FannReader reader = fann_reader(segment->file);
	uint32	   low = segment->trailer.nranked + segment->trailer.nwild;
	uint32	   high = segment->trailer.nrows;

	while (low < high)
	{
		uint32 middle = low + (high - low) / 2;

		if (fann_peek_row(segment, &reader, middle)->kind == FANN_ROW_NULL)
			high = middle;
		else
			low = middle + 1;
	}
	fann_reader_release(&reader);
	return low;
}

/* Those whose distance is NaN or NULL, unless there is no room for them. */
static void
offer_undefined(FannSearch *search)
{
	const FannSegmentTrailer *trailer = &search->segment->trailer;
	const FannQuery			 *query = search->query;
	uint32					  nans = trailer->nranked + trailer->nwild;
	uint32					  nulls;

	if (nans == trailer->nrows || fann_topk_limit(search->best) <
									  Min(query->nan_score, query->null_score))
		return;
	nulls = first_null_row(search->segment);
	if (fann_topk_limit(search->best) >= query->nan_score)
		offer_matches(search, nans, nulls);
	if (fann_topk_limit(search->best) >= query->null_score)
		offer_matches(search, nulls, trailer->nrows);
}

/*
 * Search all of a segment: its ranked rows with the engine, if it can, and the
 * others here.  Returns false if the engine gave up.
 */
bool
fann_search_segment(const FannEngine *engine, FannSearch *search)
{
	const FannSegmentTrailer *trailer = &search->segment->trailer;
	const void				 *state;
	bool					  finished = true;

	if (!engine->prepares_matches)
		fann_complete_matches(search);
	if (search->matches.count == 0)
		return true;
	if (search->query->kind != FANN_ROW_RANKED)
	{
		offer_matches(search, 0, trailer->nrows);
		return true;
	}
	state = fann_engine_state(engine, search->segment);
	if (search->segment->file->overtaken)
		return true;

	/* Rows that sort before every number may have taken all the places. */
	if (fann_topk_limit(search->best) > -FANN_SCORE_HUGE)
		finished = engine->search(search, state);
	if (!finished)
		prefilter_search(search, NULL);

	offer_matches(search, trailer->nranked, trailer->nranked + trailer->nwild);
	offer_undefined(search);
	return finished;
}

static const int prefilter_efforts[] = {0};

const FannEngine fann_prefilter_engine = {
	.id = FANN_PREFILTER,
	.name = "prefilter",
	.efforts = prefilter_efforts,
	.nefforts = lengthof(prefilter_efforts),
	.search = prefilter_search,
};
