/*
 * ivf.c
 *	  Scan the 1-bit codes of the nearest cells, and refine the best.
 *
 * This is IVF with RaBitQ codes and, as in ParlayANN's IVF^2, a list per
 * frequent label; see lists.c.  It suits all but the rarest filters, and does
 * not mind how far the matches lie from the query.
 *
 * Unlike those, it has no fixed number of cells to probe or rows to refine.  It
 * takes up whatever lies within so many standard deviations of the k-th best
 * score so far, so one effort gives much the same recall for easy and for hard
 * queries, and for any k.  The effort is that number, for cells, in tenths.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "engine/engine.h"
#include "engine/lists.h"
#include "store/posting.h"

/* From this effort on, every cell is probed. */
#define THOROUGH_EFFORT 100

/* Scoring an 8-bit code costs about as much as scanning this many 1-bit codes.
 */
#define REFINE_COST 32

/* Matches to scan, per row wanted, before the k-th best score is trusted. */
#define FIRST_WAVE_PER_ROW 24
#define WAVE_GROWTH		   3

#define PREFETCH_BYTES 4096
#define ALL_LANES	   ((1U << FANN_BLOCK_ROWS) - 1)

/* Where to find every match of a filter, among other rows. */
typedef struct Cover
{
	List  *lists;	 /* FannLists */
	List  *unlisted; /* pointers to the terms that have none */
	uint64 cost;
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
	uint64			 nrows;		 /* in the sources */
	const uint64	*match_bits; /* NULL if all of those match */
	uint64			*taken;		 /* NULL if no row is in two of them */

	/* By cell. */
	FannCellTerms *terms;
	uint32		   cell_mask;
	bool		  *chosen;

	/* The cells still in question. */
	uint32	ncells;
	uint16 *cells;
	float  *keys; /* the best score that each is likely to hold */
	float  *sizes;

	QueuedBlock *queue;
	uint32		 nqueued;
	uint32		 max_queued;

	FannSmallest  uppers; /* of the prospects */
	Prospect	 *prospects;
	uint32		  nprospects;
	uint32		  max_prospects;
	FannSignTable table;
} Probe;

static const FannLists *
open_lists(FannSegment *segment)
{
	if (segment->engine_states[FANN_IVF] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(segment->context);

		segment->engine_states[FANN_IVF] =
			fann_load_lists(segment, segment->trailer.engines[FANN_IVF]);
		MemoryContextSwitchTo(caller);
	}
	return segment->engine_states[FANN_IVF];
}

static Cover
cover_term(const Probe *probe, FannTerm *term)
{
	const FannList *list = fann_term_list(probe->lists, *term);
	uint64			count;

	if (list)
		return (Cover) {list_make1(unconstify(FannList *, list)), NIL,
						list->nrows};
	count = fann_posting(probe->search->segment, *term).count;
	return (Cover) {NIL, count > 0 ? list_make1(term) : NIL,
					count * REFINE_COST};
}

/* An AND is covered by its cheapest part, an OR by all of its parts. */
static Cover
cover_filter(const Probe *probe, const FannFilter *filter)
{
	int	  nparts = filter->nterms + list_length(filter->children);
	Cover whole = {NIL, NIL,
				   filter->kind == FANN_FILTER_OR ? 0 : PG_UINT32_MAX};

	check_stack_depth();
	for (int i = 0; filter->kind != FANN_FILTER_SUBSET && i < nparts; i++)
	{
		Cover part = i < filter->nterms ?
						 cover_term(probe, &filter->terms[i]) :
						 cover_filter(probe, list_nth(filter->children,
													  i - filter->nterms));

		if (filter->kind == FANN_FILTER_OR)
		{
			whole.lists = list_concat(whole.lists, part.lists);
			whole.unlisted = list_concat(whole.unlisted, part.unlisted);
			whole.cost += part.cost;
		}
		else if (part.cost < whole.cost)
			whole = part;
	}
	return whole;
}

static Cover
choose_cover(Probe *probe)
{
	FannSearch		 *search = probe->search;
	const FannFilter *filter = search->filter;
	const FannList	 *all = &probe->lists->all;
	Cover			  cover = cover_filter(probe, filter);
	bool only_matches = filter->children == NIL &&
						search->segment->dead == NULL &&
						(filter->kind == FANN_FILTER_OR || filter->nterms == 1);

	/* In the list of all, blocks without a match cost next to nothing. */
	if (cover.cost >=
		Min(all->nrows, (uint64) search->matches.count * REFINE_COST))
	{
		cover = (Cover) {list_make1(unconstify(FannList *, all)), NIL};
		only_matches = search->matches.count == search->matches.universe;
	}
	if (!only_matches)
		probe->match_bits = fann_rowset_bits(&search->matches);
	if (list_length(cover.lists) + list_length(cover.unlisted) > 1)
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

/* Read the lists' runs, and note the cells that they have rows in. */
static void
open_sources(Probe *probe, List *lists)
{
	FannSegment *segment = probe->search->segment;
	uint32		 ncells = segment->trailer.ncells;
	uint32		*sizes = palloc0_array(uint32, ncells);
	FannReader	 reader = fann_reader(segment->file);

	probe->sources = palloc_array(Source, list_length(lists));
	foreach_ptr(FannList, list, lists)
		fann_file_prefetch(segment->file, list->offset,
						   list->nruns * sizeof(FannRun));
	foreach_ptr(FannList, list, lists)
	{
		FannRun *runs = palloc_array(FannRun, list->nruns);
		uint64	 nrows = 0;
		uint32	 i;

		fann_reader_copy(&reader, list->offset, list->nruns * sizeof(FannRun),
						 runs, false);
		for (i = 0;
			 i < list->nruns && runs[i].cell < ncells && runs[i].length > 0;
			 i++)
		{
			sizes[runs[i].cell] += runs[i].length;
			nrows += runs[i].length;
		}
		if (i < list->nruns || nrows != list->nrows)
			fann_file_damaged(segment->file, "a list with invalid runs");
		else
		{
			probe->sources[probe->nsources++] = (Source) {
				list, runs, fann_new_bits(nrows / FANN_BLOCK_ROWS + 1)};
			probe->nrows += nrows;
		}
	}
	fann_reader_release(&reader);

	probe->cells = palloc_array(uint16, ncells);
	probe->sizes = palloc_array(float, ncells);
	for (uint32 cell = 0; cell < ncells; cell++)
	{
		probe->cells[probe->ncells] = cell;
		probe->sizes[probe->ncells] = (float) sizes[cell];
		probe->ncells += sizes[cell] > 0;
	}
}

static void
fill_table(Probe *probe)
{
	const FannQuery *query = probe->search->query;
	int				 dims = query->space.dims;
	float			*rotated = palloc_array(float, fann_rotated_dims(dims));

	memcpy(rotated, query->vector, dims * sizeof(float));
	if (query->space.metric != FANN_INNER_PRODUCT)
	{
		for (int i = 0; i < dims; i++)
			rotated[i] -= probe->lists->centre[i];
	}
	fann_rotate(rotated, dims, rotated);
	fann_fill_sign_table(rotated, probe->lists->bits, &probe->table);
}

/* Standard deviations of a 1-bit estimate within which a row is refined. */
static float
refine_sigmas(int effort)
{
	return 0.7f + 0.035f * (float) Min(effort, 2 * THOROUGH_EFFORT);
}

/* Measure the query against each cell in question. */
static void
rank_cells(Probe *probe)
{
	const FannSegment *segment = probe->search->segment;
	const FannQuery	  *query = probe->search->query;
	int				   dims = query->space.dims;
	int				   effort = probe->search->effort;
	bool			   by_product = query->space.metric == FANN_INNER_PRODUCT;
	const FannCode **centroids = palloc_array(const FannCode *, probe->ncells);
	float			 row_sigmas = refine_sigmas(effort);
	float			 cell_sigmas = (float) effort / 10;
	float kept = (float) probe->lists->bits / (float) fann_rotated_dims(dims);
	/* The variance of <y, Pu>, for a unit u at right angles to the residual. */
	float sign_variance = kept * (1 - kept * (float) M_2_PI);
	float table_variance = probe->table.noise * probe->table.noise;

	probe->cell_mask = pg_nextpower2_32(segment->trailer.ncells) - 1;
	probe->terms = palloc0_array(FannCellTerms, probe->cell_mask + 1);
	probe->chosen = palloc0_array(bool, segment->trailer.ncells);
	probe->keys = palloc_array(float, probe->ncells);
	for (uint32 i = 0; i < probe->ncells; i++)
		centroids[i] = fann_code_at(segment->centroids, dims, probe->cells[i]);
	(by_product ? fann_codes_dot : fann_codes_l2)(
		query->vector, centroids, (int) probe->ncells, dims, probe->keys);

	for (uint32 i = 0; i < probe->ncells; i++)
	{
		const FannCellShape *shape = &probe->lists->shapes[probe->cells[i]];
		FannCellTerms		*terms = &probe->terms[probe->cells[i]];
		float square = by_product ? query->norm * query->norm : probe->keys[i];
		float along = sqrtf(square) * shape->reach;

		terms->base = by_product ? -probe->keys[i] : square;
		terms->spread =
			row_sigmas * sqrtf(sign_variance * square + table_variance);
		if (by_product)
			probe->keys[i] = terms->base - cell_sigmas * along;
		else
			probe->keys[i] =
				square + shape->square_mean -
				cell_sigmas * (2 * along + shape->square_stddev * 0.5f);
	}
}

/* A key such that the cells up to it hold from quota to twice as many rows. */
static float
key_for_quota(const Probe *probe, float quota)
{
	float low = FLT_MAX;
	float high = -FLT_MAX;
	float total = 0;

	for (uint32 i = 0; i < probe->ncells; i++)
	{
		low = Min(low, probe->keys[i]);
		high = Max(high, probe->keys[i]);
		total += probe->sizes[i];
	}
	for (int step = 0; step < 16 && total > 2 * quota; step++)
	{
		float middle = low + (high - low) / 4;
		int32 below = 0;

		for (uint32 i = 0; i < probe->ncells; i++)
			below += (int32) probe->sizes[i] & -(probe->keys[i] <= middle);
		if ((float) below < quota)
			low = middle;
		else
		{
			high = middle;
			total = (float) below;
		}
	}
	return high;
}

/* Keep in question only the cells with keys above low and up to high. */
static void
keep_cells(Probe *probe, float low, float high)
{
	uint32 kept = 0;

	for (uint32 i = 0; i < probe->ncells; i++)
	{
		float key = probe->keys[i];

		probe->cells[kept] = probe->cells[i];
		probe->sizes[kept] = probe->sizes[i];
		probe->keys[kept] = key;
		kept += (key > low) & (key <= high);
	}
	probe->ncells = kept;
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

/* Queue the blocks that have rows of the cells up to a key. */
static void
queue_cells(Probe *probe, float key)
{
	for (uint32 i = 0; i < probe->ncells; i++)
		probe->chosen[probe->cells[i]] = !(probe->keys[i] > key);

	probe->nqueued = 0;
	for (int s = 0; s < probe->nsources; s++)
	{
		Source *source = &probe->sources[s];
		uint32	end = 0;

		for (uint32 i = 0; i < source->list->nruns; i++)
		{
			FannRun run = source->runs[i];

			end += run.length;
			if (!probe->chosen[run.cell])
				continue;
			for (uint32 block = (end - run.length) / FANN_BLOCK_ROWS;
				 block * FANN_BLOCK_ROWS < end; block++)
				queue_block(probe, source, block);
		}
	}
	memset(probe->chosen, 0, probe->search->segment->trailer.ncells);
}

static inline float
prospect_upper(const Prospect *prospect)
{
	return prospect->estimate + (prospect->estimate - prospect->lower) / 2;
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
scan_queue(Probe *probe)
{
	FannFile  *file = probe->search->segment->file;
	FannReader reader = fann_reader(file);
	size_t	   size = fann_sign_block_size(probe->lists->bits);
	uint32	   ahead = PREFETCH_BYTES / size + 1;
	uint32	   prefetched = 0;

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

/* Scan ever larger waves of cells, until none is left within the limit. */
static void
probe_cells(Probe *probe)
{
	FannSearch *search = probe->search;
	uint32		k = search->best->uppers.k;
	float quota = (float) k * FIRST_WAVE_PER_ROW *
				  Max((float) probe->nrows / (float) search->matches.count, 1);

	probe->uppers = fann_smallest(k);
	probe->max_prospects = Min(2 * (size_t) k, fann_topk_max_k()) + 600;
	probe->prospects = palloc_array(Prospect, probe->max_prospects);
	probe->max_queued = 256;
	probe->queue = palloc_array(QueuedBlock, probe->max_queued);

	while (probe->ncells > 0)
	{
		float key = key_for_quota(probe, quota);

		queue_cells(probe, key);
		scan_queue(probe);
		keep_cells(probe, key,
				   search->effort >= THOROUGH_EFFORT ? INFINITY :
													   probe_limit(probe));
		quota *= WAVE_GROWTH;
	}
	refine_prospects(probe);
}

static bool
ivf_search(FannSearch *search)
{
	Probe probe;
	Cover cover;

	memset(&probe, 0, offsetof(Probe, table));
	probe.search = search;
	probe.lists = open_lists(search->segment);
	if (probe.lists == NULL)
		return false;

	cover = choose_cover(&probe);
	if (cover.lists != NIL)
	{
		open_sources(&probe, cover.lists);
		fill_table(&probe);
		rank_cells(&probe);
		probe_cells(&probe);
	}
	foreach_ptr(FannTerm, term, cover.unlisted)
		offer_unlisted(&probe, *term);
	return true;
}

static void
ivf_verify(FannSegment *segment)
{
	fann_verify_lists(segment, open_lists(segment));
}

static const int ivf_efforts[] = {5,  10, 14, 18, 22, 26,
								  30, 35, 42, 50, 65, THOROUGH_EFFORT};

const FannEngine fann_ivf_engine = {
	.id = FANN_IVF,
	.name = "ivf",
	.efforts = ivf_efforts,
	.nefforts = lengthof(ivf_efforts),
	.thorough_effort = THOROUGH_EFFORT,
	.build = fann_write_lists,
	.search = ivf_search,
	.verify = ivf_verify,
};
