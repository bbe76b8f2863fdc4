/*
 * prospects.c
 *	  Scan blocks of 1-bit codes, and refine the rows that look promising.
 *
 * There is no fixed number of rows to refine.  A row is, if its estimate is
 * within some standard deviations of the k-th best score, and that number grows
 * with the effort.
 */
#include "postgres.h"

#include "engine/probe.h"
#include "engine/prospects.h"
#include "engine/residuals.h"

/* So many are set aside before any is refined. */
#define PROSPECTS_PER_ROW 32
#define SPARE_PROSPECTS	  2048

#define MAX_QUEUED 512

/* A row whose 1-bit code was promising. */
typedef struct Prospect
{
	uint32 row;
	float  estimate;
	float  lower;
} Prospect;

struct FannProspector
{
	FannSearch *search;
	FannRowTest test;
	void	   *arg;

	FannCellTerms *terms; /* by cell number */
	uint32		   cell_mask;

	FannSmallest uppers; /* of the prospects */
	Prospect	*prospects;
	uint32		 nprospects;
	uint32		 max_prospects;

	uint32 nqueued;
	uint64 offsets[MAX_QUEUED];
	uint16 lanes[MAX_QUEUED]; /* that may match */

	FannSignTable *table;
};

/* No cell is admitted yet. */
FannProspector *
fann_prospector(FannSearch *search, const FannLists *lists, FannRowTest test,
				void *arg)
{
	FannProspector	*prospector = palloc_object(FannProspector);
	const FannQuery *query = search->query;
	uint32			 k = search->best->uppers.k;
	float *rotated = palloc_array(float, fann_rotated_dims(query->space.dims));

	prospector->search = search;
	prospector->test = test;
	prospector->arg = arg;
	prospector->cell_mask =
		pg_nextpower2_32(search->segment->trailer.ncells) - 1;
	prospector->terms = palloc_array(FannCellTerms, prospector->cell_mask + 1);
	prospector->uppers = fann_smallest(k);
	prospector->max_prospects =
		PROSPECTS_PER_ROW * Min(k, 1024) + SPARE_PROSPECTS;
	prospector->prospects = palloc_array(Prospect, prospector->max_prospects);
	prospector->nprospects = prospector->nqueued = 0;

	prospector->table = palloc_object(FannSignTable);
	fann_rotate_about(query->space, lists->centre, query->vector, rotated);
	fann_fill_sign_table(rotated, lists->bits, prospector->table);
	return prospector;
}

/* Standard deviations of a 1-bit estimate within which a row is refined. */
static float
refine_sigmas(int effort)
{
	return 1.3f + 0.013f * (float) Min(effort, 2 * FANN_FULL_REACH);
}

/*
 * From now on, let through the rows of these cells, or of those whose bit is
 * set, if only is given.  For the terms, see lists_build.c.
 */
void
fann_admit_cells(FannProspector *prospector, const FannCells *cells,
				 const uint64 *only)
{
	const FannQuery		*query = prospector->search->query;
	const FannSignTable *table = prospector->table;
	bool				 by_product = query->space.metric == FANN_INNER_PRODUCT;
	float				 sigmas = refine_sigmas(prospector->search->effort);
	float				 kept =
		(float) table->bits / (float) fann_rotated_dims(query->space.dims);
	/* The variance of <y, Pu>, for a unit u at right angles to the residual. */
	float		   sign_variance = kept * (1 - kept * (float) M_2_PI);
	float		   table_variance = table->noise * table->noise;
	float		   query_square = query->norm * query->norm;
	FannCellTerms *terms = prospector->terms;

	/* These are NaNs, which no limit passes. */
	memset(terms, 0xFF, (prospector->cell_mask + 1) * sizeof(FannCellTerms));
	for (uint32 i = 0, count = cells->count; i < count; i++)
	{
		uint16 cell = cells->numbers[i];
		float  score = cells->scores[i];

		if (only == NULL || fann_test_bit(only, cell))
			terms[cell] = (FannCellTerms) {
				score, sigmas * sqrtf(sign_variance *
										  (by_product ? query_square : score) +
									  table_variance)};
	}
}

static inline float
prospect_upper(const Prospect *prospect)
{
	return prospect->estimate + (prospect->estimate - prospect->lower) * 0.75f;
}

static inline float
current_limit(const FannProspector *prospector)
{
	return Min(prospector->uppers.limit,
			   fann_topk_limit(prospector->search->best));
}

/*
 * Refine the prospects within the limit: those that are likely to be among the
 * best first, since they draw the limit in for the others.
 */
void
fann_refine_prospects(FannProspector *prospector)
{
	Prospect *prospects = prospector->prospects;
	uint32	 *rows = palloc_array(uint32, prospector->nprospects);

	for (int pass = 0; pass < 3; pass++)
	{
		float  limit = pass == 0 ? current_limit(prospector) :
								   fann_topk_limit(prospector->search->best);
		uint32 count = 0;
		uint32 kept = 0;

		for (uint32 i = 0, end = prospector->nprospects; i < end; i++)
		{
			Prospect prospect = prospects[i];
			float key = pass == 0 ? prospect_upper(&prospect) :
						pass == 1 ? (prospect.estimate + prospect.lower) / 2 :
									prospect.lower;

			rows[count] = prospect.row;
			prospects[kept] = prospect;
			count += key <= limit;
			kept += (key > limit) & (prospect.lower <= limit);
		}
		prospector->nprospects = kept;
		fann_offer_rows(prospector->search, rows, count);
	}
	pfree(rows);
}

static inline void
scan_block(FannProspector *prospector, const FannSignBlock *block, uint32 lanes)
{
	FannSignScores scores;

	lanes &= fann_score_signs(block, prospector->table, prospector->terms,
							  prospector->cell_mask, current_limit(prospector),
							  &scores);
	for (; lanes != 0; lanes &= lanes - 1)
	{
		int		  lane = pg_rightmost_one_pos32(lanes);
		Prospect *prospect = &prospector->prospects[prospector->nprospects];

		if (!prospector->test(block->rows[lane], prospector->arg))
			continue;
		*prospect = (Prospect) {block->rows[lane], scores.estimate[lane],
								scores.lower[lane]};
		prospector->nprospects++;
		fann_smallest_add(&prospector->uppers, prospect_upper(prospect));
	}
}

void
fann_scan_queue(FannProspector *prospector)
{
	FannFile	 *file = prospector->search->segment->file;
	FannReader	  reader = fann_reader(file);
	const uint64 *offsets = prospector->offsets;
	uint32		  count = prospector->nqueued;
	size_t		  size = fann_sign_block_size(prospector->table->bits);
	uint32		  ahead = fann_items_ahead(size);
	uint32		  prefetched = 0;

	fann_file_read_batch(file, offsets, count, size);
	for (uint32 i = 0; i < count; i++)
	{
		if (prospector->nprospects + FANN_BLOCK_ROWS >
			prospector->max_prospects)
		{
			fann_reader_release(&reader);
			fann_refine_prospects(prospector);
		}
		while (prefetched < Min(count, i + ahead + 1))
			fann_file_prefetch(file, offsets[prefetched++], size);
		scan_block(prospector, fann_peek(&reader, offsets[i], size),
				   prospector->lanes[i]);
	}
	fann_reader_release(&reader);
	if (reader.scratch)
		pfree(reader.scratch);
	prospector->search->work->signs += (int64) count * FANN_BLOCK_ROWS;
	prospector->nqueued = 0;
}

/*
 * Queue some of the blocks that start at an offset.  wanted, if given, has a
 * bit for each of their rows.  Hold no buffer.
 */
void
fann_queue_blocks(FannProspector *prospector, uint64 blocks, uint32 first,
				  uint32 end, const uint64 *wanted)
{
	size_t size = fann_sign_block_size(prospector->table->bits);

	for (uint32 block = first; block < end; block++)
	{
		uint32 row = block * FANN_BLOCK_ROWS;
		uint16 lanes = wanted ? wanted[row / 64] >> (row % 64) : PG_UINT16_MAX;

		if (prospector->nqueued == MAX_QUEUED)
			fann_scan_queue(prospector);
		prospector->offsets[prospector->nqueued] = blocks + block * size;
		prospector->lanes[prospector->nqueued] = lanes;
		prospector->nqueued += lanes != 0;
	}
}
