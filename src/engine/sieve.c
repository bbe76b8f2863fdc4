/*
 * sieve.c
 *	  Walk the smallest HNSW that has the matches.
 *
 * SIEVE (Li et al., 2025) keeps an HNSW of all the rows, the root, and as many
 * HNSWs of single filters' rows as a budget allows.  A filter with a graph of
 * its own is searched as if there were no other rows, so this wins on filters
 * that recur and are too broad to scan.  Any other filter costs what the
 * nearest larger graph makes it cost, at worst what postfilter would.
 *
 * The paper decides by logic which graphs cover a filter.  We compare rows,
 * which serves set equality and nested filters too, and finds that one label
 * implies another.  A graph need not have quite all the matches, since the rest
 * can be scanned, and an OR can be put together from its labels' graphs.  The
 * beam is not narrowed for a small graph: table B has an effort for each band.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/cover.h"
#include "engine/hnsw.h"
#include "engine/sieve.h"
#include "engine/walk.h"
#include "store/posting.h"

/* Matches to look for in a graph, before counting how many it has. */
#define NPROBES 8

typedef struct Graph
{
	const FannFlatFilter *filter;
	FannRowSet			  set; /* always has rows, and bits if it is dense */
	FannHnsw			 *hnsw;
} Graph;

typedef struct Sieve
{
	FannHnsw *root;
	uint32	  ngraphs;
	Graph	  graphs[FLEXIBLE_ARRAY_MEMBER]; /* fewest rows first */
} Sieve;

/* One way to serve a search, or a part of one. */
typedef struct Choice
{
	const Graph *graph; /* NULL for the root, or for a term to scan */
	double		 cost;
} Choice;

typedef struct Searcher
{
	const Sieve *sieve;
	FannSearch	*search;
	FannWalk	 walk;
} Searcher;

static const FannOption sieve_options[] = {
	[FANN_SIEVE_DEGREE] = {"degree", "Links per row in the largest graph", 32,
						   4, 128},
	[FANN_SIEVE_BUILD_WIDTH] = {"build_width",
								"Width of the beam that finds a row's links",
								64, 8, 2000},
	[FANN_SIEVE_BUDGET] =
		{"budget", "Size of the filters' graphs, in percent of the largest",
		 200, 0, 2000},
};

/* Returns false if the file is overtaken. */
static bool
open_graph(Graph *graph, const FannSegment *segment,
		   const FannSieveGraphRef *ref)
{
	const uint32 *rows =
		fann_file_load(segment->file, ref->rows, ref->nrows, sizeof(uint32));
	FannPoints points = {.segment = segment, .count = ref->nrows, .rows = rows};

	if (rows == NULL)
		return false;
	for (uint32 i = 0; i < ref->nrows; i++)
	{
		if (rows[i] >= segment->trailer.nranked ||
			(i > 0 && rows[i] <= rows[i - 1]))
		{
			fann_file_damaged(segment->file, "a graph of invalid rows");
			return false;
		}
	}
	graph->filter = &ref->filter;
	graph->set = (FannRowSet) {segment->trailer.nrows, ref->nrows, rows};
	if (fann_rowset_is_dense(graph->set.universe, graph->set.count))
		fann_rowset_bits(&graph->set);
	graph->hnsw = fann_open_hnsw(&points, ref->hnsw);
	return graph->hnsw != NULL;
}

static void *
sieve_open(FannSegment *segment, uint64 offset)
{
	FannPoints				 points = fann_ranked_points(segment);
	FannSieveHeader			 header;
	const FannSieveGraphRef *refs =
		fann_sieve_read_graphs(segment, offset, &header);
	Sieve *sieve;

	if (refs == NULL)
		return NULL;
	sieve = palloc(offsetof(Sieve, graphs) + header.ngraphs * sizeof(Graph));
	sieve->ngraphs = header.ngraphs;
	for (uint32 i = 0; i < header.ngraphs; i++)
	{
		if (!open_graph(&sieve->graphs[i], segment, &refs[i]))
			return NULL;
	}
	sieve->root = fann_open_hnsw(&points, header.root);
	return sieve->root ? sieve : NULL;
}

static bool
has_row(const Graph *graph, uint32 row)
{
	uint32 found;

	if (graph->set.bits)
		return fann_test_bit(graph->set.bits, row);
	return fann_rowset_read(&graph->set, &row, row + 1, &found, 1) > 0;
}

static uint32
count_matches(const Searcher *searcher, const Graph *graph)
{
	FannRowSet set = graph->set;

	if (set.bits)
		set.rows = NULL; /* bits are quicker to intersect */
	return fann_rowset_intersect(set, searcher->search->matches).count;
}

/* Some matches from all over the segment.  Returns how many. */
static uint32
draw_probes(const FannSearch *search, uint32 *probes)
{
	uint32 nranked = search->segment->trailer.nranked;
	uint32 from = 0;
	uint32 count = 0;

	for (uint32 i = 0; i < NPROBES; i++)
	{
		from = Max(from, i * (nranked / NPROBES));
		count += fann_rowset_read(&search->matches, &from, nranked,
								  probes + count, 1);
	}
	return count;
}

/* The graph that is cheapest to walk, with a scan of the matches it lacks. */
static Choice
choose_one_graph(const Searcher *searcher)
{
	const Sieve *sieve = searcher->sieve;
	uint32		 nmatches = searcher->walk.nmatches;
	uint32		 width = searcher->walk.width;
	uint32		 probes[NPROBES];
	uint32		 nprobes = draw_probes(searcher->search, probes);
	Choice best = {NULL,
				   fann_sieve_walk_cost(sieve->root->levels[0].points.count,
										nmatches, width)};

	for (uint32 i = 0; i < sieve->ngraphs; i++)
	{
		const Graph *graph = &sieve->graphs[i];
		uint32		 nrows = graph->set.count;
		uint32		 found = 0;
		double		 cost;

		if (nrows + best.cost <= nmatches)
			continue;
		while (found < nprobes && has_row(graph, probes[found]))
			found++;
		if (found < nprobes)
			continue;
		if (fann_sieve_walk_cost(nrows, Min(nrows, nmatches), width) >=
			Min(best.cost, nmatches))
			break; /* and larger ones cost more still */

		found = count_matches(searcher, graph);
		cost = fann_sieve_walk_cost(nrows, found, width) + (nmatches - found);
		if (cost < best.cost)
			best = (Choice) {graph, cost};
	}
	return best;
}

/* A walk of the term's own graph, or else a scan of its rows. */
static Choice
choose_for_term(const Searcher *searcher, FannTerm term)
{
	const Sieve	  *sieve = searcher->sieve;
	uint32		   nrows = fann_posting(searcher->search->segment, term).count;
	FannFlatFilter filter = fann_flat_filter_of_term(term);

	for (uint32 i = 0; i < sieve->ngraphs; i++)
	{
		const Graph *graph = &sieve->graphs[i];
		uint32		 nmatches;
		double		 cost;

		if (graph->set.count > nrows)
			break;
		if (!fann_flat_filters_equal(graph->filter, &filter))
			continue;
		nmatches = count_matches(searcher, graph);
		cost = fann_sieve_walk_cost(graph->set.count, nmatches,
									searcher->walk.width);
		return cost < nmatches ? (Choice) {graph, cost} :
								 (Choice) {NULL, nmatches};
	}
	return (Choice) {NULL, nrows};
}

static double
term_cost(FannTerm term, void *arg)
{
	return choose_for_term(arg, term).cost;
}

static bool
walk_hnsw(Searcher *searcher, const FannHnsw *hnsw)
{
	FannBeam beam = fann_walk_beam(&searcher->walk, &hnsw->levels[0]);

	searcher->search->work->codes += fann_hnsw_start(hnsw, &beam);
	return fann_walk_run(&searcher->walk, &beam);
}

static bool
search_one_graph(Searcher *searcher, const Graph *graph)
{
	FannRowSet set;

	if (graph == NULL)
		return walk_hnsw(searcher, searcher->sieve->root);
	set = graph->set;
	set =
		fann_rowset_subtract(searcher->search->matches, fann_rowset_bits(&set));
	fann_walk_add_rows(&searcher->walk, &set);
	return walk_hnsw(searcher, graph->hnsw);
}

static bool
search_terms(Searcher *searcher, List *terms)
{
	foreach_ptr(FannTerm, term, terms)
	{
		const Graph *graph = choose_for_term(searcher, *term).graph;

		if (graph == NULL)
		{
			FannRowSet set = fann_posting(searcher->search->segment, *term);

			fann_walk_add_rows(&searcher->walk, &set);
		}
		else if (!walk_hnsw(searcher, graph->hnsw))
			return false;
	}
	return true;
}

static bool
sieve_search(FannSearch *search, const void *state)
{
	const FannFilter *filter = search->filter;
	Searcher		  searcher = {state, search, fann_walk(search)};
	Choice			  single = choose_one_graph(&searcher);
	FannCover		  cover = {NIL, INFINITY};

	/* An AND of terms is covered by one of them, which we have tried. */
	if (filter->kind == FANN_FILTER_OR || filter->children != NIL)
		cover = fann_cover(filter, term_cost, &searcher);

	if (Min(single.cost, cover.cost) >= searcher.walk.nmatches)
		return false;
	if (cover.cost < single.cost ? search_terms(&searcher, cover.terms) :
								   search_one_graph(&searcher, single.graph))
		return fann_walk_offer(&searcher.walk);
	return false;
}

/* Its live rows must be those of its filter. */
static void
verify_graph(FannSegment *segment, const Graph *graph)
{
	uint32	  *rows = palloc_array(uint32, segment->trailer.nranked);
	uint32	   count = fann_sieve_rows(segment, graph->filter, rows);
	FannRowSet live = graph->set;

	if (segment->dead)
		live = fann_rowset_subtract(live, segment->dead);
	if (live.count != count ||
		memcmp(live.rows, rows, count * sizeof(uint32)) != 0)
		fann_file_damaged(segment->file,
						  "a graph that does not match its filter");
	fann_verify_hnsw(graph->hnsw);
}

static void
sieve_verify(FannSegment *segment, const void *state)
{
	const Sieve	 *sieve = state;
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute sieve graph", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	fann_sieve_history(segment);
	fann_verify_hnsw(sieve->root);
	for (uint32 i = 0; i < sieve->ngraphs; i++)
	{
		MemoryContextReset(context);
		verify_graph(segment, &sieve->graphs[i]);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Single terms are left out: the frequent ones get drawn anyway. */
static List *
sieve_favored_filters(const void *state)
{
	const Sieve *sieve = state;
	List		*filters = NIL;

	for (uint32 i = 0; i < sieve->ngraphs; i++)
	{
		const FannFlatFilter *filter = sieve->graphs[i].filter;

		if (filter->nterms > 1)
			filters = lappend(filters, fann_unflatten_filter(filter));
	}
	return filters;
}

static const int sieve_efforts[] = {10, 16, 24, 36, 54, 80, 120, 200, 400, 800};

static size_t
sieve_build_bytes(const int *options)
{
	return fann_node_build_bytes(options[FANN_SIEVE_DEGREE]);
}

const FannEngine fann_sieve_engine = {
	.id = FANN_SIEVE,
	.name = "sieve",
	.efforts = sieve_efforts,
	.nefforts = lengthof(sieve_efforts),
	.options = sieve_options,
	.noptions = lengthof(sieve_options),
	.build = fann_sieve_build,
	.build_bytes = sieve_build_bytes,
	.open = sieve_open,
	.search = sieve_search,
	.verify = sieve_verify,
	.favored_filters = sieve_favored_filters,
};
