/*
 * beam.c
 *	  Walk a graph towards a target, nearest node first.
 *
 * Any node may be walked through, but only wanted ones count towards the width.
 * The walk ends when it has that many, all nearer than any node it has yet to
 * expand.  No node is scored twice, so it ends whatever the links and scores.
 */
#include "postgres.h"

#include "engine/beam.h"
#include "store/rowset.h"

#define ST_SORT			 fann_sort_hits
#define ST_ELEMENT_TYPE	 FannHit
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE
#define ST_DEFINE
#include "lib/sort_template.h"

#define HT_PREFIX		hits
#define HT_ELEMENT_TYPE FannHit
#define HT_BEFORE(a, b) ((a) < (b))
#include "engine/heap_template.h"

#define INITIAL_CAPACITY 256

static FannHitHeap
empty_heap(void)
{
	return (FannHitHeap) {palloc_array(FannHit, INITIAL_CAPACITY), 0,
						  INITIAL_CAPACITY};
}

static inline void
heap_push(FannHitHeap *heap, FannHit hit)
{
	uint32 position = heap->count++;

	if (unlikely(position == heap->capacity))
	{
		heap->capacity *= 2;
		heap->hits = repalloc_array(heap->hits, FannHit, heap->capacity);
	}
	hits_sift_up(heap->hits, position, hit);
}

static inline void
heap_replace_first(FannHitHeap *heap, FannHit hit)
{
	hits_sift_down(heap->hits, heap->count, 0, hit);
}

static inline FannHit
heap_pop(FannHitHeap *heap)
{
	FannHit first = heap->hits[0];

	heap_replace_first(heap, heap->hits[--heap->count]);
	return first;
}

/* Equal for equal scores, and in their order. */
static inline uint32
score_key(FannHit hit)
{
	return hit >> 32;
}

FannBeam
fann_beam(const FannGraph *graph, FannTarget *target, uint32 width)
{
	Assert(width > 0);
	return (FannBeam) {
		.graph = graph,
		.target = target,
		.width = width,
		.absent_row = PG_UINT32_MAX,
		.max_ties = PG_UINT32_MAX,
		.budget = PG_UINT32_MAX,
		.visited = fann_new_bits(graph->points.count),
		.trail = palloc_array(uint32, FANN_MAX_SLOTS),
		.max_scored = FANN_MAX_SLOTS,
		.frontier = empty_heap(),
		.found = empty_heap(),
	};
}

/* Make ready for another walk, in time that does not grow with the graph. */
void
fann_beam_reset(FannBeam *beam)
{
	for (uint32 i = 0; i < beam->nscored; i++)
		beam->visited[beam->trail[i] / 64] = 0;
	beam->nscored = 0;
	beam->frontier.count = 0;
	beam->found.count = 0;
	beam->nties = 0;
}

/* Score the nodes that are new to us, and count them. */
static uint32
score_new_nodes(FannBeam *beam, const uint32 *nodes, uint32 count,
				FannHit *hits)
{
	const FannPoints *points = &beam->graph->points;
	float			  scores[FANN_MAX_SLOTS];
	uint32			 *fresh;
	uint32			  nfresh = 0;

	Assert(count <= FANN_MAX_SLOTS);
	if (beam->nscored + count > beam->max_scored)
	{
		beam->max_scored *= 2;
		beam->trail = repalloc_array(beam->trail, uint32, beam->max_scored);
	}
	fresh = beam->trail + beam->nscored;
	for (uint32 i = 0; i < count; i++)
	{
		uint32 node = nodes[i];

		if (unlikely(fann_node_row(points, node) == beam->absent_row))
			continue;
		fresh[nfresh] = node;
		nfresh += !fann_test_bit(beam->visited, node);
		fann_set_bit(beam->visited, node);
	}
	beam->nscored += nfresh;

	fann_score_nodes(beam->target, points, fresh, nfresh, scores);
	if (beam->adjust)
		beam->adjust(beam, fresh, nfresh, scores);
	for (uint32 i = 0; i < nfresh; i++)
		hits[i] = fann_hit(scores[i], fresh[i]);
	return nfresh;
}

static inline bool
is_full(const FannBeam *beam)
{
	return beam->found.count == beam->width;
}

static inline bool
is_wanted(const FannBeam *beam, FannHit hit)
{
	return beam->wanted == NULL ||
		   fann_test_bit(beam->wanted, fann_node_row(&beam->graph->points,
													 fann_hit_node(hit)));
}

static inline void
admit(FannBeam *beam, FannHit hit)
{
	if (is_full(beam) && score_key(hit) >= score_key(~beam->found.hits[0]))
		return;
	heap_push(&beam->frontier, hit);
	if (!is_wanted(beam, hit))
		return;
	if (is_full(beam))
		heap_replace_first(&beam->found, ~hit);
	else
		heap_push(&beam->found, ~hit);
}

/* Add places to walk from, at most FANN_MAX_SLOTS at a time. */
void
fann_beam_start(FannBeam *beam, const uint32 *nodes, uint32 count)
{
	FannHit hits[FANN_MAX_SLOTS];

	count = score_new_nodes(beam, nodes, count, hits);
	for (uint32 i = 0; i < count; i++)
		admit(beam, hits[i]);
}

/*
 * Should we take a node that scores the same as the one that led to it?  A
 * long chain of twins would fill the beam, and end the walk where it stands.
 */
static bool
take_tie(FannBeam *beam, FannHit hit)
{
	if (beam->tie_key != score_key(hit))
	{
		beam->tie_key = score_key(hit);
		beam->nties = 0;
	}
	beam->nties += is_wanted(beam, hit);
	return beam->nties <= beam->max_ties;
}

/* Walk to the end.  Returns false if the budget ran out first. */
bool
fann_beam_run(FannBeam *beam)
{
	while (beam->frontier.count > 0)
	{
		FannHit nearest = heap_pop(&beam->frontier);
		uint32	links[FANN_MAX_SLOTS];
		FannHit hits[FANN_MAX_SLOTS];
		uint32	count;

		if (is_full(beam) && nearest > ~beam->found.hits[0])
			break;
		if (beam->nscored > beam->budget)
			return false;

		/* The runner-up is the likeliest to be expanded next. */
		if (beam->frontier.count > 0)
			fann_prefetch_links(beam->graph,
								fann_hit_node(beam->frontier.hits[0]));
		if (beam->expand)
			count = beam->expand(beam, fann_hit_node(nearest), links);
		else
			count = fann_read_links(beam->graph, fann_hit_node(nearest), links);
		count = score_new_nodes(beam, links, count, hits);
		for (uint32 i = 0; i < count; i++)
		{
			if (score_key(hits[i]) != score_key(nearest) ||
				take_tie(beam, hits[i]))
				admit(beam, hits[i]);
		}
	}
	return true;
}

/* The wanted nodes found, nearest first.  Only a reset may follow. */
const FannHit *
fann_beam_finish(FannBeam *beam, uint32 *count)
{
	FannHitHeap *found = &beam->found;

	*count = found->count;
	while (found->count > 0)
	{
		FannHit farthest = ~heap_pop(found);

		found->hits[found->count] = farthest;
	}
	return found->hits;
}
