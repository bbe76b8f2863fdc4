/*
 * vamana.c
 *	  Search and check the graph of filtered_vamana or stitched_vamana.
 *
 * The paper's search serves a label or an OR of labels, by walking only the
 * rows that have one.  We find labels that cover the filter, whatever it is,
 * walk their rows, and count the matches alone towards the beam's width.  So an
 * AND walks its rarest label.  A label too rare for a subgraph is scanned, and
 * a filter that has no cover walks the whole graph.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/cover.h"
#include "engine/vamana.h"
#include "engine/walk.h"
#include "store/posting.h"
#include "store/term.h"

/* About how many rows a walk scores for each that it must find. */
#define SCORED_PER_FOUND 8

/* The beam that searches one label of several is so much narrower. */
#define WIDTH_PER_SCOUT 3
#define MIN_SCOUT_WIDTH 8

typedef struct Vamana
{
	FannVamanaHeader header;
	FannGraph		 graph;
	FannTerm		*terms;
	uint32			*bounds;
	uint32			*starts;
} Vamana;

/* Where one search goes. */
typedef struct Route
{
	FannSegment	 *segment;
	const Vamana *vamana;
	List		 *labels; /* to walk, by position in terms */
	FannRowSet	  walked;
	FannRowSet	  scanned;
} Route;

/* Narrower beams pass calibration, yet fail on labels far from the query. */
const int fann_vamana_efforts[] = {16, 22, 30, 42, 60, 85, 120, 200, 400, 800};

static bool
directory_is_valid(const Vamana *vamana)
{
	for (uint32 i = 0; i < vamana->header.nterms; i++)
	{
		if (vamana->bounds[i] >= vamana->bounds[i + 1] ||
			(i > 0 && vamana->terms[i - 1] >= vamana->terms[i]))
			return false;
	}
	for (uint32 i = 0; i < vamana->bounds[vamana->header.nterms]; i++)
	{
		if (vamana->starts[i] >= vamana->graph.points.count)
			return false;
	}
	return true;
}

void *
fann_open_vamana(FannSegment *segment, uint64 offset)
{
	FannFile		 *file = segment->file;
	FannPoints		  points = fann_ranked_points(segment);
	Vamana			 *vamana = palloc0_object(Vamana);
	FannVamanaHeader *header = &vamana->header;

	fann_file_read(file, offset, sizeof(*header), header);
	if (!fann_open_graph(&vamana->graph, &points, &header->graph))
		return NULL;
	vamana->terms =
		fann_file_load(file, header->terms, header->nterms, sizeof(FannTerm));
	vamana->bounds = fann_file_load(
		file, header->bounds, (uint64) header->nterms + 1, sizeof(uint32));
	if (file->overtaken)
		return NULL;
	vamana->starts = fann_file_load(
		file, header->starts, vamana->bounds[header->nterms], sizeof(uint32));
	if (file->overtaken)
		return NULL;
	if (!directory_is_valid(vamana))
		fann_file_damaged(file, "invalid starts for its labels");
	return vamana;
}

/* For a beam whose arg has a bit for each row that it may visit. */
uint32
fann_expand_within(FannBeam *beam, uint32 node, uint32 *nodes)
{
	uint32 count = fann_read_links(beam->graph, node, nodes);
	uint32 kept = 0;

	for (uint32 i = 0; i < count; i++)
	{
		nodes[kept] = nodes[i];
		kept += fann_test_bit(beam->arg, nodes[i]);
	}
	return kept;
}

/* A term's position among those with a subgraph, or -1. */
static int
find_label(const Vamana *vamana, FannTerm term)
{
	uint32 nterms = vamana->header.nterms;
	uint32 position = fann_find_term(vamana->terms, nterms, term);

	return position < nterms && vamana->terms[position] == term ?
			   (int) position :
			   -1;
}

/* The commonest labels may have gone without a subgraph. */
static double
term_cost(FannTerm term, void *arg)
{
	const Route *route = arg;
	uint32		 count = fann_posting(route->segment, term).count;

	if (count >= route->vamana->header.min_rows &&
		find_label(route->vamana, term) < 0)
		return INFINITY;
	return count;
}

/* Divide a cover into the labels to walk and those to scan. */
static void
follow_cover(Route *route, const FannCover *cover)
{
	uint32		nrows = route->segment->trailer.nrows;
	FannRowSet *walked = palloc_array(FannRowSet, list_length(cover->terms));
	FannRowSet *scanned = palloc_array(FannRowSet, list_length(cover->terms));
	int			nwalked = 0;
	int			nscanned = 0;

	foreach_ptr(FannTerm, term, cover->terms)
	{
		FannRowSet rows = fann_posting(route->segment, *term);
		int		   label = find_label(route->vamana, *term);

		if (label < 0)
			scanned[nscanned++] = rows;
		else
		{
			walked[nwalked++] = rows;
			route->labels = lappend_int(route->labels, label);
		}
	}
	route->walked = fann_rowset_unite(nrows, walked, nwalked);
	route->scanned = fann_rowset_unite(nrows, scanned, nscanned);
}

/* The rows that a walk must pass among so many, to fill its beam. */
static double
rows_to_pass(const FannWalk *walk, uint32 nrows)
{
	return (double) walk->width * nrows / Max(walk->nmatches, 1);
}

static Route
plan_route(const Vamana *vamana, const FannWalk *walk)
{
	FannSegment *segment = walk->search->segment;
	uint32		 nrows = segment->trailer.nrows;
	Route		 whole = {segment, vamana, NIL, fann_all_rows(nrows),
						  fann_no_rows(nrows)};
	Route		 route = whole;
	FannCover	 cover = fann_cover(walk->search->filter, term_cost, &route);

	if (isinf(cover.cost))
		return whole;
	follow_cover(&route, &cover);

	/* Many rare labels may take longer to scan than the other rows to pass. */
	if (Min(route.scanned.count, walk->nmatches) >
		SCORED_PER_FOUND * rows_to_pass(walk, nrows - route.walked.count))
		return whole;
	return route;
}

static void
start_at_label(const Vamana *vamana, int label, FannBeam *beam)
{
	uint32 end = vamana->bounds[label + 1];

	for (uint32 i = vamana->bounds[label]; i < end; i += FANN_MAX_SLOTS)
		fann_beam_start(beam, vamana->starts + i, Min(end - i, FANN_MAX_SLOTS));
}

/* Has a label had under half its share of the rows that a beam walked to? */
static bool
is_neglected(const Route *route, FannRowSet *rows, const FannBeam *beam,
			 uint32 nstarts)
{
	const uint64 *bits = fann_rowset_bits(rows);
	uint64		  seen = 0;

	for (uint32 i = nstarts; i < beam->nscored; i++)
		seen += fann_test_bit(bits, beam->trail[i]);
	return 2 * seen * route->walked.count <=
		   (uint64) (beam->nscored - nstarts) * rows->count;
}

/*
 * Search one label with the scout, and let the beam go on from what it finds.
 * Returns whether any of that is near enough for the beam to take.
 */
static bool
scout_label(const Route *route, int label, FannWalk *walk, FannBeam *scout,
			FannBeam *beam)
{
	uint32		   waiting = beam->frontier.count;
	const FannHit *hits;
	uint32		   count;

	fann_beam_reset(scout);
	start_at_label(route->vamana, label, scout);
	fann_beam_run(scout);
	hits = fann_beam_finish(scout, &count);
	for (uint32 i = 0; i < count; i++)
	{
		uint32 row = fann_hit_node(hits[i]);

		fann_beam_start(beam, &row, 1);
	}
	walk->search->work->codes += scout->nscored;
	beam->budget -= Min(beam->budget, scout->nscored);
	return beam->frontier.count > waiting;
}

/*
 * Labels that lie apart have few links between them, so the beam stays with the
 * one whose start happened to be nearest.  Run it, and then give each label
 * that it has passed over a short search of its own, and a wide one if that
 * shows promise.
 */
static void
scout_neglected_labels(const Route *route, FannWalk *walk, FannBeam *beam)
{
	uint32	 nstarts = beam->nscored;
	FannBeam scout = fann_beam(beam->graph, beam->target, beam->width);

	scout.absent_row = beam->absent_row;
	scout.max_ties = 0;
	scout.expand = fann_expand_within;
	fann_beam_run(beam);
	foreach_int(label, route->labels)
	{
		FannRowSet rows =
			fann_posting(route->segment, route->vamana->terms[label]);
		bool had_bits = rows.bits != NULL;

		CHECK_FOR_INTERRUPTS();
		if (beam->nscored > beam->budget)
			return;
		if (is_neglected(route, &rows, beam, nstarts))
		{
			scout.arg = unconstify(uint64 *, rows.bits);
			scout.width = Max(beam->width / WIDTH_PER_SCOUT, MIN_SCOUT_WIDTH);
			if (scout_label(route, label, walk, &scout, beam))
			{
				scout.width = 2 * beam->width;
				scout_label(route, label, walk, &scout, beam);
			}
		}
		if (!had_bits)
			pfree(unconstify(uint64 *, rows.bits));
	}
}

bool
fann_search_vamana(FannSearch *search, const void *state)
{
	const Vamana *vamana = state;
	FannWalk	  walk = fann_walk(search);
	Route		  route = plan_route(vamana, &walk);
	uint32		  root = 0;
	FannBeam	  beam;

	if (route.walked.count == 0 || Min(rows_to_pass(&walk, route.walked.count),
									   route.walked.count) > walk.budget)
		return false;

	beam = fann_walk_beam(&walk, &vamana->graph);
	if (route.labels == NIL)
		fann_beam_start(&beam, &root, 1);
	else
	{
		beam.expand = fann_expand_within;
		beam.arg = unconstify(uint64 *, fann_rowset_bits(&route.walked));
		foreach_int(label, route.labels)
			start_at_label(vamana, label, &beam);
	}
	fann_walk_start_at_matches(&walk, &beam, fann_flat_starts(walk.nmatches));
	if (list_length(route.labels) > 1)
		scout_neglected_labels(&route, &walk, &beam);
	if (!fann_walk_run(&walk, &beam) || beam.nscored > beam.budget)
		return false;
	fann_walk_add_rows(&walk, &route.scanned);
	return fann_walk_offer(&walk);
}

/* Reached must have every bit set, and is left so. */
static bool
label_is_connected(FannSegment *segment, const Vamana *vamana, uint32 label,
				   uint64 *reached, uint32 *stack)
{
	FannRowSet set = fann_posting(segment, vamana->terms[label]);
	uint32	   from = 0;
	uint32 unreached = fann_rowset_read(&set, &from, segment->trailer.nranked,
										stack, segment->trailer.nranked);

	for (uint32 i = 0; i < unreached; i++)
		fann_clear_bit(reached, stack[i]);
	for (uint32 i = vamana->bounds[label]; i < vamana->bounds[label + 1]; i++)
	{
		if (fann_test_bit(reached, vamana->starts[i]))
			return false;
		unreached -= fann_mark_reachable(&vamana->graph, vamana->starts[i],
										 reached, stack);
	}
	return unreached == 0;
}

void
fann_verify_vamana(FannSegment *segment, const void *state)
{
	const Vamana *vamana = state;
	uint32		  nrows = vamana->graph.points.count;
	uint64		 *reached = fann_new_bits(nrows);
	uint32		 *stack = palloc_array(uint32, nrows);

	fann_verify_graph(&vamana->graph);
	memset(reached, 0xFF, fann_bit_words(nrows) * sizeof(uint64));
	for (uint32 label = 0; label < vamana->header.nterms; label++)
	{
		if (!label_is_connected(segment, vamana, label, reached, stack))
			fann_file_damaged(segment->file, "a label with unreachable rows");
		fann_limit_postings(segment);
	}
	pfree(stack);
	pfree(reached);
}
