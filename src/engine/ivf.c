/*
 * ivf.c
 *	  Scan the 1-bit codes of the nearest cells, and refine the best.
 *
 * This is IVF with RaBitQ codes and, as in ParlayANN's IVF^2, a list per
 * frequent label; see lists.c.  It suits all but the rarest filters, and does
 * not mind how far the matches lie from the query.
 *
 * Unlike those, it has no fixed number of cells to probe or rows to refine.
 * The effort is the reach of cells.c, in hundredths.  Rows are refined if their
 * estimate is within some standard deviations of the k-th best score, and that
 * number grows with the effort too.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "engine/cover.h"
#include "engine/lists.h"
#include "engine/probe.h"
#include "engine/residuals.h"
#include "store/posting.h"

/* Scoring an 8-bit code costs about as much as scanning this many 1-bit codes.
 */
#define REFINE_COST 32

/* So many are set aside before any is refined. */
#define PROSPECTS_PER_ROW 32
#define SPARE_PROSPECTS	  2048

#define PREFETCH_BYTES 4096
#define ALL_LANES	   ((1U << FANN_BLOCK_ROWS) - 1)

/* Where to find every match of a filter, among other rows. */
typedef struct Cover
{
	List *lists;	/* FannLists */
	List *unlisted; /* pointers to the terms that have none */
} Cover;

/* A list that is being scanned. */
typedef struct Source
{
	const FannList *list;
	FannRun		   *runs;
	uint64		   *queued; /* a bit per block */
} Source;

typedef struct QueuedBlock
{
	uint64 offset;
	uint32 lanes; /* that may match */
} QueuedBlock;

/* A row whose 1-bit code was promising. */
typedef struct Prospect
{
	uint32 row;
	float  estimate;
	float  lower;
} Prospect;

typedef struct Probe
{
	FannSearch		*search;
	const FannLists *lists;
	Source			*sources;
	int				 nsources;
	const uint64	*match_bits; /* NULL if all of those match */
	uint64			*taken;		 /* NULL if no row is in two of them */

	FannCells	   cells;
	FannCellTerms *terms; /* by cell number */
	uint32		   cell_mask;

	QueuedBlock *queue;
	uint32		 nqueued;
	uint32		 max_queued;

	FannSmallest  uppers; /* of the prospects */
	Prospect	 *prospects;
	uint32		  nprospects;
	uint32		  max_prospects;
	FannSignTable table;
} Probe;

static double
term_cost(FannTerm term, void *arg)
{
	const Probe	   *probe = arg;
	const FannList *list = fann_term_list(probe->lists, term);

	return list ? list->nrows :
				  (double) fann_posting(probe->search->segment, term).count *
					  REFINE_COST;
}

static Cover
choose_cover(Probe *probe)
{
	FannSearch		 *search = probe->search;
	const FannFilter *filter = search->filter;
	const FannList	 *all = &probe->lists->all;
	FannCover		  terms = fann_cover(filter, term_cost, probe);
	Cover			  cover = {NIL, NIL};
	bool only_matches = filter->children == NIL &&
						search->segment->dead == NULL &&
						(filter->kind == FANN_FILTER_OR || filter->nterms == 1);

	/* In the list of all, blocks without a match cost next to nothing. */
	if (terms.cost >=
		Min(all->nrows, (double) search->matches.count * REFINE_COST))
	{
		terms.terms = NIL;
		cover.lists = list_make1(unconstify(FannList *, all));
		only_matches = search->matches.count == search->matches.universe;
	}
	foreach_ptr(FannTerm, term, terms.terms)
	{
		const FannList *list = fann_term_list(probe->lists, *term);

		if (list)
			cover.lists = lappend(cover.lists, unconstify(FannList *, list));
		else
			cover.unlisted = lappend(cover.unlisted, term);
	}
	if (!only_matches)
		probe->match_bits = fann_rowset_bits(&search->matches);
	if (list_length(terms.terms) > 1)
		probe->taken = fann_new_bits(all->nrows);
	return cover;
}

/* Is this a match that we have not come across yet?  If so, now we have. */
static inline bool
take_row(Probe *probe, uint32 row)
{
	if (row >= probe->lists->all.nrows || row == probe->search->held_out ||
		(probe->match_bits && !fann_test_bit(probe->match_bits, row)))
		return false;
	if (probe->taken)
	{
		if (fann_test_bit(probe->taken, row))
			return false;
		fann_set_bit(probe->taken, row);
	}
	return true;
}

static void
offer_unlisted(Probe *probe, FannTerm term)
{
	FannRowSet set = fann_posting(probe->search->segment, term);
	uint32	   rows[256];
	uint32	   from = 0;
	uint32	   count;

	while ((count = fann_rowset_read(&set, &from, probe->lists->all.nrows, rows,
									 lengthof(rows))) > 0)
	{
		uint32 kept = 0;

		for (uint32 i = 0; i < count; i++)
		{
			rows[kept] = rows[i];
			kept += take_row(probe, rows[i]);
		}
		fann_offer_rows(probe->search, rows, kept);
	}
}

static bool
runs_are_valid(const FannList *list, const FannRun *runs, uint32 ncells)
{
	uint64 nrows = 0;
	bool   valid = true;

	for (uint32 i = 0, count = list->nruns; i < count; i++)
	{
		valid &= (runs[i].cell < ncells) & (runs[i].length > 0);
		nrows += runs[i].length;
	}
	return valid && nrows == list->nrows;
}

/* Read the lists' runs. */
static void
open_sources(Probe *probe, List *lists)
{
	FannFile  *file = probe->search->segment->file;
	uint32	   ncells = probe->search->segment->trailer.ncells;
	FannReader reader = fann_reader(file);

	probe->sources = palloc_array(Source, list_length(lists));
	foreach_ptr(FannList, list, lists)
		fann_file_prefetch(file, list->offset, list->nruns * sizeof(FannRun));
	foreach_ptr(FannList, list, lists)
	{
		FannRun *runs = palloc_array(FannRun, list->nruns);

		fann_reader_copy(&reader, list->offset, list->nruns * sizeof(FannRun),
						 runs, false);
		if (runs_are_valid(list, runs, ncells))
			probe->sources[probe->nsources++] = (Source) {
				list, runs, fann_new_bits(list->nrows / FANN_BLOCK_ROWS + 1)};
		else
			fann_file_damaged(file, "a list with invalid runs");
	}
	fann_reader_release(&reader);
}

static void
fill_table(Probe *probe)
{
	const FannQuery *query = probe->search->query;
	int				 dims = query->space.dims;
	float			*rotated = palloc_array(float, fann_rotated_dims(dims));

	fann_rotate_about(query->space, probe->lists->centre, query->vector,
					  rotated);
	fann_fill_sign_table(rotated, probe->lists->bits, &probe->table);
}

/* Standard deviations of a 1-bit estimate within which a row is refined. */
static float
refine_sigmas(int effort)
{
	return 1.3f + 0.013f * (float) Min(effort, 2 * FANN_FULL_REACH);
}

/* Work out what the rows of each cell have in common; see lists.c. */
static void
fill_terms(Probe *probe)
{
	const FannQuery *query = probe->search->query;
	FannCells		 cells = probe->cells;
	bool			 by_product = query->space.metric == FANN_INNER_PRODUCT;
	float			 sigmas = refine_sigmas(probe->search->effort);
	float			 kept = (float) probe->lists->bits /
							(float) fann_rotated_dims(query->space.dims);
	/* The variance of <y, Pu>, for a unit u at right angles to the residual. */
	float			 sign_variance = kept * (1 - kept * (float) M_2_PI);
	float			 table_variance = probe->table.noise * probe->table.noise;
	float			 query_square = query->norm * query->norm;
	FannCellTerms	*terms;

	probe->cell_mask =
		pg_nextpower2_32(probe->search->segment->trailer.ncells) - 1;
	probe->terms = terms = palloc0_array(FannCellTerms, probe->cell_mask + 1);
	for (uint32 i = 0; i < cells.count; i++)
	{
		float square = by_product ? query_square : cells.scores[i];

		terms[cells.numbers[i]] = (FannCellTerms) {
			cells.scores[i],
			sigmas * sqrtf(sign_variance * square + table_variance)};
	}
}

static inline void
queue_block(Probe *probe, Source *source, uint32 block)
{
	uint32 lanes = ALL_LANES;

	if (fann_test_bit(source->queued, block))
		return;
	fann_set_bit(source->queued, block);
	if (probe->match_bits && source->list == &probe->lists->all)
	{
		uint32 row = block * FANN_BLOCK_ROWS;

		if ((lanes &= probe->match_bits[row / 64] >> (row % 64)) == 0)
			return;
	}
	if (probe->nqueued == probe->max_queued)
	{
		probe->max_queued *= 2;
		probe->queue =
			repalloc_array(probe->queue, QueuedBlock, probe->max_queued);
	}
	probe->queue[probe->nqueued++] = (QueuedBlock) {
		fann_block_offset(source->list, probe->lists->bits, block), lanes};
}

/* Queue the blocks that have rows in cells of a rank. */
static void
queue_cells(Probe *probe, FannCellRank rank)
{
	const uint8 *ranks = probe->cells.ranks;

	probe->nqueued = 0;
	for (int s = 0; s < probe->nsources; s++)
	{
		Source		  *source = &probe->sources[s];
		const FannRun *runs = source->runs;
		uint32		   end = 0;

		for (uint32 i = 0, count = source->list->nruns; i < count; i++)
		{
			FannRun run = runs[i];

			end += run.length;
			if (ranks[run.cell] != rank)
				continue;
			for (uint32 block = (end - run.length) / FANN_BLOCK_ROWS;
				 block * FANN_BLOCK_ROWS < end; block++)
				queue_block(probe, source, block);
		}
	}
}

static inline float
prospect_upper(const Prospect *prospect)
{
	return prospect->estimate + (prospect->estimate - prospect->lower) * 0.75f;
}

static inline float
probe_limit(const Probe *probe)
{
	return Min(probe->uppers.limit, fann_topk_limit(probe->search->best));
}

/*
 * Refine the prospects within the limit: those that are likely to be among the
 * best first, since they draw the limit in for the others.
 */
static void
refine_prospects(Probe *probe)
{
	uint32 *rows = palloc_array(uint32, probe->nprospects);

	for (int pass = 0; pass < 3; pass++)
	{
		float  limit = pass == 0 ? probe_limit(probe) :
								   fann_topk_limit(probe->search->best);
		uint32 count = 0;
		uint32 kept = 0;

		for (uint32 i = 0; i < probe->nprospects; i++)
		{
			Prospect prospect = probe->prospects[i];
			float key = pass == 0 ? prospect_upper(&prospect) :
						pass == 1 ? (prospect.estimate + prospect.lower) / 2 :
									prospect.lower;

			rows[count] = prospect.row;
			probe->prospects[kept] = prospect;
			count += key <= limit;
			kept += (key > limit) & (prospect.lower <= limit);
		}
		probe->nprospects = kept;
		fann_offer_rows(probe->search, rows, count);
	}
	pfree(rows);
}

static inline void
scan_block(Probe *probe, const FannSignBlock *block, uint32 lanes)
{
	FannSignScores scores;

	lanes &= fann_score_signs(block, &probe->table, probe->terms,
							  probe->cell_mask, probe_limit(probe), &scores);
	for (; lanes != 0; lanes &= lanes - 1)
	{
		int		  lane = pg_rightmost_one_pos32(lanes);
		Prospect *prospect = &probe->prospects[probe->nprospects];

		if (!take_row(probe, block->rows[lane]))
			continue;
		*prospect = (Prospect) {block->rows[lane], scores.estimate[lane],
								scores.lower[lane]};
		probe->nprospects++;
		fann_smallest_add(&probe->uppers, prospect_upper(prospect));
	}
}

static void
scan_cells(Probe *probe, FannCellRank rank)
{
	FannFile  *file = probe->search->segment->file;
	FannReader reader = fann_reader(file);
	size_t	   size = fann_sign_block_size(probe->lists->bits);
	uint32	   ahead = PREFETCH_BYTES / size + 1;
	uint32	   prefetched = 0;

	queue_cells(probe, rank);
	for (uint32 i = 0; i < probe->nqueued; i++)
	{
		if (probe->nprospects + FANN_BLOCK_ROWS > probe->max_prospects)
		{
			fann_reader_release(&reader);
			refine_prospects(probe);
		}
		while (prefetched < Min(probe->nqueued, i + ahead + 1))
			fann_file_prefetch(file, probe->queue[prefetched++].offset, size);
		scan_block(probe, fann_peek(&reader, probe->queue[i].offset, size),
				   probe->queue[i].lanes);
	}
	fann_reader_release(&reader);
	probe->search->work->signs += (int64) probe->nqueued * FANN_BLOCK_ROWS;
}

/* The nearest cells go first, since their rows draw the limit in. */
static void
probe_cells(Probe *probe)
{
	FannSearch *search = probe->search;
	uint32		k = search->best->uppers.k;

	probe->cells = fann_rank_cells(search, fann_reach(search->effort));
	if (probe->cells.count == 0)
		return;
	fill_table(probe);
	fill_terms(probe);

	probe->uppers = fann_smallest(k);
	probe->max_prospects = PROSPECTS_PER_ROW * Min(k, 1024) + SPARE_PROSPECTS;
	probe->prospects = palloc_array(Prospect, probe->max_prospects);
	probe->max_queued = 512;
	probe->queue = palloc_array(QueuedBlock, probe->max_queued);

	scan_cells(probe, FANN_CELL_NEAREST);
	scan_cells(probe, FANN_CELL_NEAR);
	refine_prospects(probe);
	if (fann_rank_farther_cells(search, &probe->cells))
	{
		scan_cells(probe, FANN_CELL_FARTHER);
		refine_prospects(probe);
	}
}

static bool
ivf_search(FannSearch *search, const void *state)
{
	Probe probe;
	Cover cover;

	memset(&probe, 0, offsetof(Probe, table));
	probe.search = search;
	probe.lists = state;

	cover = choose_cover(&probe);
	open_sources(&probe, cover.lists);
	foreach_ptr(FannTerm, term, cover.unlisted)
		offer_unlisted(&probe, *term);
	if (probe.nsources > 0)
		probe_cells(&probe);
	return true;
}

static uint64
ivf_build(const FannBuild *build)
{
	return fann_write_lists(build->segment, build->writer, build->options[0]);
}

static void *
ivf_open(FannSegment *segment, uint64 offset)
{
	return fann_load_lists(segment, offset);
}

static void
ivf_verify(FannSegment *segment, const void *state)
{
	fann_verify_lists(segment, state);
}

static const FannOption ivf_options[] = {
	{"copies", "Copies of a row's 1-bit code, on average, for lists per label",
	 8, 0, 100},
};

static const int ivf_efforts[] = {
	2, 10, 18, 26, 34, 42, 50, 58, 68, 80, 100, 135, FANN_FULL_REACH};

const FannEngine fann_ivf_engine = {
	.id = FANN_IVF,
	.name = "ivf",
	.efforts = ivf_efforts,
	.nefforts = lengthof(ivf_efforts),
	.thorough_effort = FANN_FULL_REACH,
	.options = ivf_options,
	.noptions = lengthof(ivf_options),
	.build = ivf_build,
	.open = ivf_open,
	.search = ivf_search,
	.verify = ivf_verify,
};
