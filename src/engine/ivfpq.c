/*
 * ivfpq.c
 *	  Scan the product-quantized residuals of the nearest cells, and rerank.
 *
 * This is IVFADC (Jegou, Douze and Schmid, 2011).  It ignores labels when it
 * builds, so its size does not depend on them, and it suits broad filters of
 * any form.  It departs from the original in these ways:
 *
 * - A slice has 16 codewords, not 256, so that its table fits a register and
 *	 one shuffle serves sixteen rows (Andre, Kermarrec and Le Scouarnec, 2017).
 * - Residuals are rotated and cut to unit length, so one codebook fits every
 *	 cell, tight or wide.  What depends on the cell is worked out per row in the
 *	 build, and a query needs one table, not one per cell.
 * - The filter comes first: a block without a match is never read, and probe.c
 *	 goes by the matches in the cells.  So no search has to start over.
 * - Quantization does not cap recall.  A row is reranked by its 8-bit code if
 *	 its estimate is within some standard deviations of the k-th best score.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "engine/ivfpq.h"
#include "engine/probe.h"
#include "engine/residuals.h"

/* So many rows are set aside before any is reranked. */
#define SHORTLIST_ROWS 2048

/* A block, and its matches in the cells that are being scanned. */
typedef struct Visit
{
	uint32 block;
	uint32 lanes;
} Visit;

typedef struct Estimate
{
	uint32 row;
	float  score;
	float  lower;
} Estimate;

typedef struct PqScan
{
	FannSearch		*search;
	const FannIvfpq *ivfpq;
	FannCellTerms	*terms; /* by cell number; NULL until the table is filled */
	uint32			 cell_mask;
	uint32			 nlisted;
	Estimate		 shortlist[SHORTLIST_ROWS];
	FannSignTable	 table;
} PqScan;

/* Fill the table, and work out what the rows of each cell have in common. */
static void
prepare_query(PqScan *scan, const FannCells *cells)
{
	const FannSearch *search = scan->search;
	const FannQuery	 *query = search->query;
	const FannIvfpq	 *ivfpq = scan->ivfpq;
	float *rotated = palloc0_array(float, fann_pq_dims(&ivfpq->book));
	float  sigmas =
		1.3f + 0.015f * (float) Min(search->effort, 2 * FANN_FULL_REACH);

	fann_rotate_about(query->space, ivfpq->centre, query->vector, rotated);
	fann_pq_fill_table(&ivfpq->book, rotated, &scan->table);

	scan->cell_mask = pg_nextpower2_32(search->segment->trailer.ncells) - 1;
	scan->terms = palloc0_array(FannCellTerms, scan->cell_mask + 1);
	for (uint32 i = 0; i < cells->count; i++)
	{
		float square = query->space.metric == FANN_INNER_PRODUCT ?
						   query->norm * query->norm :
						   cells->scores[i];

		scan->terms[cells->numbers[i]] = (FannCellTerms) {
			cells->scores[i],
			sigmas * sqrtf(ivfpq->variance * square +
						   scan->table.noise * scan->table.noise)};
	}
}

/* The score up to which the shortlist has a number of rows. */
static float
cutoff_for(const PqScan *scan, uint32 count)
{
	FannSmallest scores;

	if (scan->nlisted <= count)
		return INFINITY;
	scores = fann_smallest(count);
	for (uint32 i = 0; i < scan->nlisted; i++)
		fann_smallest_add(&scores, scan->shortlist[i].score);
	pfree(scores.values);
	return scores.limit;
}

/*
 * Empty the shortlist in growing batches.  The best estimates go first, since
 * they draw the limit in, and that spares many of the others.
 */
static void
rerank(PqScan *scan)
{
	FannTopK *best = scan->search->best;
	uint32	  rows[SHORTLIST_ROWS];

	for (uint32 batch = best->uppers.k; scan->nlisted > 0; batch *= 3)
	{
		float  cutoff = cutoff_for(scan, batch);
		uint32 count = 0;
		uint32 kept = 0;

		for (uint32 i = 0; i < scan->nlisted; i++)
		{
			rows[count] = scan->shortlist[i].row;
			count += !(scan->shortlist[i].score > cutoff);
		}
		fann_offer_rows(scan->search, rows, count);
		for (uint32 i = 0; i < scan->nlisted; i++)
		{
			Estimate estimate = scan->shortlist[i];

			scan->shortlist[kept] = estimate;
			kept += (estimate.score > cutoff) &
					(estimate.lower <= fann_topk_limit(best));
		}
		scan->nlisted = kept;
	}
}

/* List the blocks with matches in the cells of a rank, and count them. */
static uint32
plan_visits(FannSearch *search, const FannCells *cells, FannCellRank rank,
			Visit *visits)
{
	const uint64 *matches = fann_rowset_bits(&search->matches);
	const uint32 *starts = search->segment->cell_starts;
	uint32		  count = 0;

	for (uint32 i = 0; i < cells->count; i++)
	{
		uint16 cell = cells->numbers[i];

		if (cells->ranks[cell] != rank)
			continue;
		for (uint32 row = starts[cell], end; row < starts[cell + 1]; row = end)
		{
			uint32 block = row / FANN_BLOCK_ROWS;
			uint32 lanes;

			end = Min((block + 1) * FANN_BLOCK_ROWS, starts[cell + 1]);
			lanes = (matches[row / 64] & fann_bit_range(row, end)) >>
					(block * FANN_BLOCK_ROWS % 64);
			if (count > 0 && visits[count - 1].block == block)
				visits[count - 1].lanes |= lanes;
			else
			{
				visits[count] = (Visit) {block, lanes};
				count += lanes != 0;
			}
		}
	}
	return count;
}

/*
 * A block costs more to read than one 8-bit code, so offer the matches that are
 * alone in theirs.  Returns how many visits remain.
 */
static uint32
offer_lone_matches(FannSearch *search, Visit *visits, uint32 count)
{
	uint32 *rows = palloc_array(uint32, count);
	uint32	kept = 0;

	for (uint32 i = 0; i < count; i++)
	{
		Visit visit = visits[i];

		rows[i - kept] =
			visit.block * FANN_BLOCK_ROWS + pg_rightmost_one_pos32(visit.lanes);
		visits[kept] = visit;
		kept += (visit.lanes & (visit.lanes - 1)) != 0;
	}
	fann_offer_rows(search, rows, count - kept);
	pfree(rows);
	return kept;
}

static inline void
scan_block(PqScan *scan, const FannSignBlock *block, Visit visit)
{
	FannSignScores scores;
	uint32		   lanes =
		visit.lanes &
		fann_score_signs(block, &scan->table, scan->terms, scan->cell_mask,
						 fann_topk_limit(scan->search->best), &scores);

	for (; lanes != 0; lanes &= lanes - 1)
	{
		int	   lane = pg_rightmost_one_pos32(lanes);
		uint32 row = visit.block * FANN_BLOCK_ROWS + lane;

		scan->shortlist[scan->nlisted] =
			(Estimate) {row, scores.estimate[lane], scores.lower[lane]};
		scan->nlisted += row != scan->search->held_out;
	}
}

static void
scan_blocks(PqScan *scan, const Visit *visits, uint32 count)
{
	FannFile  *file = scan->search->segment->file;
	FannReader reader = fann_reader(file);
	uint64	   start = scan->ivfpq->blocks;
	size_t	   size = fann_sign_block_size(scan->table.bits);
	uint32	   ahead = fann_items_ahead(size);
	uint32	   prefetched = 0;

	for (uint32 i = 0; i < count; i++)
	{
		if (scan->nlisted + FANN_BLOCK_ROWS > SHORTLIST_ROWS)
		{
			fann_reader_release(&reader);
			rerank(scan);
		}
		while (prefetched < Min(count, i + ahead + 1))
			fann_file_prefetch(file, start + visits[prefetched++].block * size,
							   size);
		scan_block(scan,
				   fann_peek(&reader, start + visits[i].block * size, size),
				   visits[i]);
	}
	fann_reader_release(&reader);
	scan->search->work->signs += (int64) count * FANN_BLOCK_ROWS;
}

static void
scan_cells(const FannCells *cells, FannCellRank rank, void *arg)
{
	PqScan	   *scan = arg;
	FannSearch *search = scan->search;
	Visit	   *visits = palloc_array(
		Visit, search->segment->trailer.nranked / FANN_BLOCK_ROWS + 1);
	uint32 count = plan_visits(search, cells, rank, visits);

	count = offer_lone_matches(search, visits, count);
	if (count > 0)
	{
		if (scan->terms == NULL)
			prepare_query(scan, cells);
		scan_blocks(scan, visits, count);
		rerank(scan);
	}
	pfree(visits);
}

static bool
ivfpq_search(FannSearch *search, const void *state)
{
	PqScan *scan = palloc_object(PqScan);

	memset(scan, 0, offsetof(PqScan, shortlist));
	scan->search = search;
	scan->ivfpq = state;
	fann_probe_cells(search, scan_cells, scan);
	return true;
}

static const FannOption ivfpq_options[] = {
	{"slice_dims", "Dimensions that each four bits of a row's code stand for",
	 4, 1, FANN_IVFPQ_MAX_SLICE_DIMS},
};

const FannEngine fann_ivfpq_engine = {
	.id = FANN_IVFPQ,
	.name = "ivfpq",
	.efforts = fann_reaches,
	.nefforts = FANN_NREACHES,
	.probes_cells = true,
	.options = ivfpq_options,
	.noptions = lengthof(ivfpq_options),
	.build = fann_ivfpq_build,
	.open = fann_ivfpq_open,
	.search = ivfpq_search,
	.verify = fann_ivfpq_verify,
};
