/*
 * prefilter.c
 *	  Score the 8-bit code of every match.
 *
 * This misses nothing and needs no structure of its own.  It wins when the
 * matches are few, serves exact search, and finishes what other engines leave.
 */
#include "postgres.h"

#include "engine/engine.h"

/* Enough cache misses in flight to hide the latency of one. */
#define PREFETCH_BYTES 4096
#define ROWS_PER_BATCH 512

/* Score rows of the segment, and offer them. */
void
fann_offer_rows(FannSearch *search, const uint32 *rows, uint32 count)
{
	const FannSegment *segment = search->segment;
	FannReader		   reader = fann_reader(segment->file);
	uint32			   ahead =
		PREFETCH_BYTES / Max(fann_row_size(segment->space.dims), 256) + 1;
	uint32 prefetched = 0;

	for (uint32 i = 0; i < count; i++)
	{
		const FannRow *row;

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

/*
 * Search all of a segment: its ranked rows with the engine, if it can, and the
 * others here.  Returns false if the engine gave up.
 */
bool
fann_search_segment(const FannEngine *engine, FannSearch *search)
{
	const FannSegmentTrailer *trailer = &search->segment->trailer;
	uint32					  last_rows = trailer->nranked + trailer->nwild;
	const void				 *state;
	bool					  finished;

	if (search->matches.count == 0)
		return true;
	if (search->query->kind != FANN_ROW_RANKED)
		engine = &fann_prefilter_engine;
	state = fann_engine_state(engine, search->segment);
	if (search->segment->file->overtaken)
		return true;
	finished = engine->search(search, state);
	if (!finished)
		prefilter_search(search, NULL);

	offer_matches(search, trailer->nranked, last_rows);
	if (fann_topk_limit(search->best) >= FANN_SCORE_NAN)
		offer_matches(search, last_rows, trailer->nrows);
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
