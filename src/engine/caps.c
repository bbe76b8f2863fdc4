/*
 * caps.c
 *	  Gather matches from the buckets of the nearest cells, and score them all.
 *
 * This is CAPS (Gupta, Yi, Coleman, Luo, Lakshman and Shrivastava, 2023).  Each
 * cell's rows are bucketed by its most frequent labels, and only the buckets
 * that can hold a match are tested.  It keeps no more than a number per row and
 * builds quickly, and suits filters that leave a cell few matches to score.
 *
 * It departs from the original in these ways:
 *
 * - That has fixed attribute columns, and only AND.  We work out the eligible
 *	 buckets for any filter over label sets.
 * - Equality reaches us as the hash of a set, with no labels to follow down the
 *	 tree.  So each bucket has a signature of its rows' sets.
 * - A label's frequency counts only the rows that no earlier bucket took, and
 *	 one that all of them have is passed over, since it would split nothing.
 * - Cells are chosen by probe.c, not until a fixed number of matches is
 *	 gathered: no one number suits every selectivity and k.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "engine/caps.h"
#include "engine/probe.h"
#include "store/term.h"

#define ROWS_PER_BATCH 512

/* A bit for each bucket of a tree. */
typedef uint64 BucketSet;

typedef struct Tree
{
	const FannBucket *buckets;
	uint32			  depth; /* the position of the last bucket */
} Tree;

typedef struct Gathering
{
	FannSearch	   *search;
	const FannCaps *caps;
	/* A bit per row, so that they are scored in the order of their pages. */
	uint64		   *gathered;
} Gathering;

static inline BucketSet
buckets_up_to(uint32 level)
{
	return PG_UINT64_MAX >> (63 - level);
}

/* The buckets whose rows may have a term. */
static BucketSet
buckets_for_term(Tree tree, FannTerm term)
{
	BucketSet eligible = 0;
	uint32	  level = 0;

	if (fann_term_kind(term) == FANN_TERM_SET)
	{
		for (; level <= tree.depth; level++)
			eligible |= (BucketSet) ((tree.buckets[level].sets &
									  fann_set_mark(term)) != 0)
						<< level;
		return eligible;
	}

	/* A label's own bucket took all its rows that were left. */
	while (level < tree.depth && tree.buckets[level].label != term)
		level++;
	return buckets_up_to(level);
}

/* The buckets whose rows may pass a filter. */
static BucketSet
eligible_buckets(Tree tree, const FannFilter *filter)
{
	int		  nparts = filter->nterms + list_length(filter->children);
	bool	  any = filter->kind == FANN_FILTER_OR;
	BucketSet all = buckets_up_to(tree.depth);
	BucketSet eligible = any ? 0 : all;

	/* A label that is not among a subset's may be of another column. */
	if (filter->kind == FANN_FILTER_SUBSET)
		return all;

	check_stack_depth();
	for (int i = 0; i < nparts && eligible != (any ? all : 0); i++)
	{
		BucketSet part =
			i < filter->nterms ?
				buckets_for_term(tree, filter->terms[i]) :
				eligible_buckets(
					tree, list_nth(filter->children, i - filter->nterms));

		eligible = any ? eligible | part : eligible & part;
	}
	return eligible;
}

/* Test a range of a cell's members. */
static void
test_members(Gathering *gathering, FannReader *reader, uint32 cell, uint32 from,
			 uint32 end)
{
	const FannSegment *segment = gathering->search->segment;
	const uint64	  *matches = gathering->search->matches.bits;
	uint32			   first_row = segment->cell_starts[cell];
	uint32			   nrows = segment->cell_starts[cell + 1] - first_row;

	for (; from < end; from += ROWS_PER_BATCH)
	{
		uint32		  count = Min(end - from, ROWS_PER_BATCH);
		const uint32 *rows =
			fann_peek(reader, gathering->caps->members + from * sizeof(uint32),
					  count * sizeof(uint32));

		for (uint32 i = 0; i < count; i++)
		{
			if (unlikely(rows[i] - first_row >= nrows))
			{
				fann_file_damaged(segment->file, "a row in the wrong cell");
				return;
			}
			if (fann_test_bit(matches, rows[i]))
				fann_set_bit(gathering->gathered, rows[i]);
		}
	}
}

/* Adjacent buckets' members are adjacent too, and are tested in one go. */
static void
gather_cell(Gathering *gathering, FannReader *reader, uint32 cell)
{
	const uint32 *starts = gathering->caps->tree_starts;
	Tree		  tree = {&gathering->caps->buckets[starts[cell]],
						  starts[cell + 1] - starts[cell] - 1};
	BucketSet	  eligible = eligible_buckets(tree, gathering->search->filter);

	while (eligible != 0)
	{
		int first = pg_rightmost_one_pos64(eligible);
		int last = pg_rightmost_one_pos64(eligible & ~(eligible >> 1));

		test_members(gathering, reader, cell, tree.buckets[first].first,
					 tree.buckets[last].first + tree.buckets[last].count);
		eligible &= ~buckets_up_to(last);
	}
}

static void
offer_gathered(Gathering *gathering)
{
	uint32	   nrows = gathering->search->segment->trailer.nranked;
	FannRowSet set = fann_rowset_from_bits(nrows, gathering->gathered);
	uint32	   rows[ROWS_PER_BATCH];
	uint32	   from = 0;
	uint32	   count;

	while ((count = fann_rowset_read(&set, &from, nrows, rows, lengthof(rows))))
		fann_offer_rows(gathering->search, rows, count);
	memset(gathering->gathered, 0, fann_bit_words(nrows) * sizeof(uint64));
}

static void
scan_cells(const FannCells *cells, FannCellRank rank, void *arg)
{
	Gathering *gathering = arg;
	FannReader reader = fann_reader(gathering->search->segment->file);

	for (uint32 i = 0; i < cells->count; i++)
	{
		if (cells->ranks[cells->numbers[i]] == rank)
			gather_cell(gathering, &reader, cells->numbers[i]);
	}
	fann_reader_release(&reader);
	offer_gathered(gathering);
}

static bool
caps_search(FannSearch *search, const void *state)
{
	Gathering gathering = {search, state,
						   fann_new_bits(search->segment->trailer.nranked)};

	fann_rowset_bits(&search->matches);
	fann_probe_cells(search, scan_cells, &gathering);
	return true;
}

static const FannOption caps_options[] = {
	{"depth", "Labels that get a bucket in each cell", 20, 0,
	 FANN_CAPS_MAX_DEPTH},
};

const FannEngine fann_caps_engine = {
	.id = FANN_CAPS,
	.name = "caps",
	.efforts = fann_reaches,
	.nefforts = FANN_NREACHES,
	.probes_cells = true,
	.options = caps_options,
	.noptions = lengthof(caps_options),
	.build = fann_caps_build,
	.open = fann_caps_open,
	.search = caps_search,
	.verify = fann_caps_verify,
};
