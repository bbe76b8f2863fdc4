/*
 * ivf.c
 *	  Scan the 1-bit codes of the nearest cells, and refine the best.
 *
 * This is IVF with RaBitQ codes and, as in ParlayANN's IVF^2, a list per
 * frequent label; see lists.h.  It suits all but the rarest filters, and does
 * not mind how far the matches lie from the query.
 *
 * Unlike those, it has no fixed number of cells to probe: the effort is the
 * reach of cells.c, in hundredths.  Where the matches are thin in every list,
 * it goes straight to their 8-bit codes.
 */
#include "postgres.h"

#include "engine/cover.h"
#include "engine/matches.h"
#include "engine/probe.h"
#include "engine/prospects.h"
#include "store/posting.h"

/* Scoring an 8-bit code costs about as much as this many 1-bit codes. */
#define CODE_COST 16

/* A scan ends by refining about this many rows for each that is wanted. */
#define REFINED_PER_ROW 4

/* Up to this many words per match, bits are worth making to test rows by. */
#define WORDS_PER_MATCH 16

#define ROWS_PER_BATCH 256

/* A list that is being scanned. */
typedef struct Source
{
	FannList list;
	uint64	*queued; /* a bit per block */
} Source;

typedef struct Probe
{
	FannSearch		*search;
	const FannLists *lists;
	FannCells		 cells;

	/* Among them, these have every match. */
	Source	  *sources;
	int		   nsources;
	FannRowSet unlisted;

	bool	only_matches; /* and no other row */
	uint64 *taken;		  /* NULL if no row is in two of them */

	FannProspector *prospector;
	FannSpan	   *spans;
} Probe;

static double
term_cost(FannTerm term, void *arg)
{
	const Probe *probe = arg;
	FannSegment *segment = probe->search->segment;
	uint32		 listed = fann_term_list(segment, probe->lists, term).nrows;

	return listed > 0 ?
			   listed :
			   (double) fann_look_up_term(segment, term).count * CODE_COST;
}

static void
add_source(Probe *probe, FannList list)
{
	probe->sources[probe->nsources++] =
		(Source) {list, fann_new_bits(list.nrows / FANN_BLOCK_ROWS + 1)};
}

/* The terms are those of a cover. */
static bool
is_union_of(const FannJoin *join, List *terms)
{
	return join && join->any &&
		   (join->nitems > 1 || list_length(terms) == 0 ||
			*(FannTerm *) linitial(terms) == join->items[0].term);
}

static void
use_terms(Probe *probe, List *terms)
{
	FannSearch *search = probe->search;
	FannRowSet *unlisted = palloc_array(FannRowSet, list_length(terms));
	int			nunlisted = 0;

	foreach_ptr(FannTerm, term, terms)
	{
		FannList list = fann_term_list(search->segment, probe->lists, *term);

		if (list.nrows > 0)
		{
			fann_file_prefetch(search->segment->file, list.offset,
							   sizeof(uint64));
			add_source(probe, list);
		}
		else
			unlisted[nunlisted++] = fann_posting(search->segment, *term);
	}
	probe->unlisted =
		fann_rowset_unite(search->matches.universe, unlisted, nunlisted);
	probe->only_matches =
		search->segment->dead == NULL && is_union_of(search->join, terms);
	if (list_length(terms) > 1)
		probe->taken = fann_new_bits(probe->lists->all.nrows);
}

/* Make the matches ready for testing rows against. */
static void
expect_tests(Probe *probe, bool by_bits)
{
	FannRowSet *matches = &probe->search->matches;

	fann_expect_cells(probe->search,
					  probe->cells.nnearest + probe->cells.nnear);
	if (by_bits || fann_bit_words(matches->universe) <=
					   (size_t) matches->count * WORDS_PER_MATCH)
		fann_rowset_bits(matches);
}

/* Take the cheapest of the terms' lists, the list of all, and the matches. */
static void
choose_sources(Probe *probe)
{
	FannSearch *search = probe->search;
	uint32		nmatches = search->matches.count;
	uint32		ncells = probe->cells.nnearest + probe->cells.nnear;
	FannCover	cover = fann_cover(search->filter, term_cost, probe);
	/* In the list of all, blocks without a match cost next to nothing. */
	double		all_cost =
		Min(probe->lists->all.nrows, (double) nmatches * FANN_BLOCK_ROWS);
	double refining = (double) search->best->uppers.k * REFINED_PER_ROW *
					  CODE_COST * probe->cells.count / ncells;

	probe->sources = palloc_array(Source, list_length(cover.terms) + 1);
	if ((double) nmatches * CODE_COST <= Min(cover.cost, all_cost) + refining)
	{
		fann_expect_cells(search, ncells);
		probe->unlisted = search->matches;
		probe->only_matches = !search->deferred;
		return;
	}
	if (cover.cost < all_cost)
		use_terms(probe, cover.terms);
	else
	{
		add_source(probe, probe->lists->all);
		probe->only_matches = nmatches == search->matches.universe;
	}
	if (!probe->only_matches)
		expect_tests(probe, cover.cost >= all_cost);
}

/* Is this a match that we have not come across yet?  If so, now we have. */
static bool
take_row(uint32 row, void *arg)
{
	Probe			 *probe = arg;
	const FannRowSet *matches = &probe->search->matches;

	if (row >= probe->lists->all.nrows || row == probe->search->held_out)
		return false;
	if (!probe->only_matches &&
		!(matches->bits ? fann_test_bit(matches->bits, row) :
						  fann_has_row(matches->rows, matches->count, row)))
		return false;
	if (probe->taken)
	{
		if (fann_test_bit(probe->taken, row))
			return false;
		fann_set_bit(probe->taken, row);
	}
	return true;
}

/* Offer the matches among the unlisted rows of some cells. */
static void
offer_unlisted(Probe *probe, const uint64 *cells)
{
	const uint32 *starts = probe->search->segment->cell_starts;
	uint32		  ncells = probe->search->segment->trailer.ncells;
	uint32		  rows[2 * ROWS_PER_BATCH];
	uint32		  kept = 0;

	for (uint32 cell = 0; (cell = fann_next_bit(cells, cell, ncells)) < ncells;
		 cell++)
	{
		for (uint32 from = starts[cell]; from < starts[cell + 1];)
		{
			uint32 end = kept + fann_rowset_read(&probe->unlisted, &from,
												 starts[cell + 1], rows + kept,
												 ROWS_PER_BATCH);

			for (uint32 i = kept; i < end; i++)
			{
				rows[kept] = rows[i];
				kept += take_row(rows[i], probe);
			}
			if (kept >= ROWS_PER_BATCH)
			{
				fann_offer_rows(probe->search, rows, kept);
				kept = 0;
			}
		}
	}
	fann_offer_rows(probe->search, rows, kept);
}

/* Queue the blocks of a list that have rows in some cells. */
static void
queue_blocks(Probe *probe, Source *source, const uint64 *cells)
{
	const FannSearch *search = probe->search;
	uint64			  blocks = fann_list_blocks(search->segment, &source->list);
	uint32			  nspans =
		fann_list_spans(search->segment, &source->list, cells, probe->spans);
	/* In the list of all, positions are row numbers. */
	const uint64 *wanted = source->list.offset == probe->lists->all.offset ?
							   search->matches.bits :
							   NULL;

	/* Only a span's first and last blocks can have other cells' rows. */
	for (uint32 i = 0; i < nspans; i++)
	{
		uint32 first = probe->spans[i].first / FANN_BLOCK_ROWS;
		uint32 last = (probe->spans[i].end - 1) / FANN_BLOCK_ROWS;

		fann_queue_blocks(probe->prospector, blocks,
						  first + fann_test_bit(source->queued, first),
						  last + !fann_test_bit(source->queued, last), wanted);
		fann_set_bit(source->queued, first);
		fann_set_bit(source->queued, last);
	}
}

/*
 * A block's rows in other cells come free, unless we cannot tell yet whether
 * they match.  Then the block must be scanned again when their turn comes.
 */
static void
prepare_cells(Probe *probe, const uint64 *cells)
{
	const uint32 *starts = probe->search->segment->cell_starts;
	uint32		  ncells = probe->search->segment->trailer.ncells;

	for (uint32 cell = 0; (cell = fann_next_bit(cells, cell, ncells)) < ncells;
		 cell++)
		fann_prepare_matches(probe->search, starts[cell], starts[cell + 1]);
	if (probe->prospector)
		fann_admit_cells(probe->prospector, &probe->cells, cells);
	for (int i = 0; i < probe->nsources; i++)
	{
		Source *source = &probe->sources[i];

		memset(source->queued, 0,
			   fann_bit_words(source->list.nrows / FANN_BLOCK_ROWS + 1) *
				   sizeof(uint64));
	}
}

static bool
needs_preparing(const Probe *probe)
{
	return probe->search->deferred && !probe->only_matches;
}

static void
scan_cells(Probe *probe, FannCellRank rank)
{
	uint32		 ncells = probe->search->segment->trailer.ncells;
	const uint8 *ranks = probe->cells.ranks;
	uint64		*cells = fann_new_bits(ncells);

	for (const uint8 *next = ranks;
		 (next = memchr(next, rank, ranks + ncells - next)) != NULL; next++)
		fann_set_bit(cells, next - ranks);
	if (needs_preparing(probe))
		prepare_cells(probe, cells);
	for (int i = 0; i < probe->nsources; i++)
		queue_blocks(probe, &probe->sources[i], cells);
	if (probe->prospector)
		fann_scan_queue(probe->prospector);
	if (probe->unlisted.count > 0)
		offer_unlisted(probe, cells);
}

static void
refine(Probe *probe)
{
	if (probe->prospector)
		fann_refine_prospects(probe->prospector);
}

/* The nearest cells go first, since their rows draw the limit in. */
static bool
ivf_search(FannSearch *search, const void *state)
{
	Probe probe = {search, state,
				   fann_rank_cells(search, fann_reach(search->effort))};

	if (probe.cells.count == 0)
		return true;
	choose_sources(&probe);
	if (probe.nsources > 0)
	{
		probe.spans = palloc_array(FannSpan, search->segment->trailer.ncells);
		probe.prospector =
			fann_prospector(search, probe.lists, take_row, &probe);
		if (!needs_preparing(&probe))
			fann_admit_cells(probe.prospector, &probe.cells, NULL);
	}

	scan_cells(&probe, FANN_CELL_NEAREST);
	if (probe.cells.nnear > 0)
		scan_cells(&probe, FANN_CELL_NEAR);
	refine(&probe);
	if (fann_rank_farther_cells(search, &probe.cells))
	{
		scan_cells(&probe, FANN_CELL_FARTHER);
		refine(&probe);
	}
	return true;
}

static uint64
ivf_build(const FannBuild *build)
{
	return fann_write_lists(build->segment, build->writer, build->options[0],
							build->spare_bytes);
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

static const int ivf_efforts[] = {2,  10, 18, 26,  34,	42,	 50,
								  58, 68, 80, 100, 135, 165, FANN_FULL_REACH};

const FannEngine fann_ivf_engine = {
	.id = FANN_IVF,
	.name = "ivf",
	.efforts = ivf_efforts,
	.nefforts = lengthof(ivf_efforts),
	.thorough_effort = FANN_FULL_REACH,
	.prepares_matches = true,
	.probes_cells = true,
	.options = ivf_options,
	.noptions = lengthof(ivf_options),
	.build = ivf_build,
	.open = ivf_open,
	.search = ivf_search,
	.verify = ivf_verify,
};
