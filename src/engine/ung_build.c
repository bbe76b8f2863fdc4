/*
 * ung_build.c
 *	  Build the links of the ung engine: within groups, across them, and
 * bridges.
 *
 * The paper has every row search each child of its group, which is ruinous for
 * a large group with many children.  Here every row searches its group's few
 * parents, and is linked both ways with the nearest rows that it finds.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/ung.h"

/* Bridges only add to the other links, so are sparser and quicker to build. */
#define INNER_ALPHA	 1.2f
#define BRIDGE_ALPHA 1.05f

/* A search of a parent also starts where the last one ended, so needs few. */
#define CROSS_WIDTH	 6
#define CROSS_STARTS 4

#define NO_HIT PG_UINT64_MAX

typedef struct Builder
{
	FannPoints	points;
	UngGrouping grouping;
	uint32	  **members; /* each group's rows, ascending */
	FannGraph	inner;

	/* For each row: its links to parents, then the nearest from children. */
	uint32	 cross_edges;
	uint32	 cross_slots;
	FannHit *cross;
} Builder;

static FannGraph
empty_graph(const FannPoints *points, uint32 slots)
{
	size_t	  size = (size_t) points->count * slots * sizeof(uint32);
	FannGraph graph = {*points, slots, palloc_extended(size, MCXT_ALLOC_HUGE)};

	memset(graph.lists, 0xFF, size); /* FANN_NO_NODE */
	return graph;
}

static uint32 **
list_members(const UngGrouping *grouping, uint32 nrows)
{
	uint32 **members = palloc_array(uint32 *, grouping->ngroups);
	uint32	*counts = palloc0_array(uint32, grouping->ngroups);

	for (uint32 group = 0; group < grouping->ngroups; group++)
		members[group] = palloc_array(uint32, grouping->groups[group].nrows);
	for (uint32 row = 0; row < nrows; row++)
	{
		uint32 group = grouping->row_groups[row];

		members[group][counts[group]++] = row;
	}
	return members;
}

/* Rows are in cell order, so evenly spaced ones make scattered starts. */
static void
link_within(Builder *builder, uint32 number, const FannGraphOptions *options)
{
	UngGroup  *group = &builder->grouping.groups[number];
	FannPoints points = builder->points;
	FannGraph  graph;

	points.count = group->nrows;
	points.rows = builder->members[number];
	graph = fann_build_graph(&points, options);
	for (uint32 node = 0; node < points.count; node++)
	{
		uint32 *list = fann_node_list(&builder->inner, points.rows[node]);
		uint32	links[FANN_MAX_SLOTS];
		uint32	count = fann_read_links(&graph, node, links);

		for (uint32 i = 0; i < count; i++)
			list[i] = points.rows[links[i]];
	}
	for (uint32 i = 0; i < UNG_STARTS; i++)
		group->starts[i] = points.rows[i * points.count / UNG_STARTS];
}

static inline FannHit *
cross_list(const Builder *builder, uint32 row)
{
	return builder->cross + (size_t) row * builder->cross_slots;
}

/* Put a hit in place of the farthest, if it is nearer. */
static void
keep_nearest(FannHit *hits, uint32 count, FannHit hit)
{
	uint32 farthest = 0;

	for (uint32 i = 1; i < count; i++)
	{
		if (hits[i] > hits[farthest])
			farthest = i;
	}
	hits[farthest] = Min(hits[farthest], hit);
}

/* Give each row of a group so many links to a parent, from a slot onwards. */
static void
link_to_parent(Builder *builder, uint32 child, const UngGroup *parent,
			   uint32 slot, uint32 nlinks)
{
	FannTarget target = fann_node_target(builder->points.segment);
	FannBeam   beam =
		fann_beam(&builder->inner, &target, Max(nlinks, CROSS_WIDTH));
	uint32 starts[CROSS_STARTS + 1] = {parent->starts[0]};

	for (uint32 i = 0; i < CROSS_STARTS; i++)
		starts[i + 1] = parent->starts[i * UNG_STARTS / CROSS_STARTS];
	for (uint32 i = 0; i < builder->grouping.groups[child].nrows; i++)
	{
		uint32		   row = builder->members[child][i];
		const FannHit *hits;
		uint32		   count;

		fann_pause();
		fann_aim_at_node(&target, &builder->points, row);
		fann_beam_reset(&beam);
		fann_beam_start(&beam, starts, lengthof(starts));
		fann_beam_run(&beam);
		hits = fann_beam_finish(&beam, &count);
		starts[0] = fann_hit_node(hits[0]);

		for (uint32 j = 0; j < Min(count, nlinks); j++)
		{
			FannHit *back = cross_list(builder, fann_hit_node(hits[j]));

			cross_list(builder, row)[slot + j] = hits[j];
			keep_nearest(back + builder->cross_edges,
						 builder->cross_slots - builder->cross_edges,
						 fann_hit(fann_hit_score(hits[j]), row));
		}
	}
}

/* The parents share a row's cross-group edges evenly. */
static void
link_across(Builder *builder, uint32 child)
{
	const UngGroup *groups = builder->grouping.groups;
	uint32			nparents = groups[child].nparents;
	uint32			slot = 0;

	for (uint32 i = 0; i < nparents && slot < builder->cross_edges; i++)
	{
		uint32 nlinks = Max((builder->cross_edges - slot) / (nparents - i), 1);

		link_to_parent(builder, child, &groups[groups[child].parents[i]], slot,
					   nlinks);
		slot += nlinks;
	}
}

static FannGraphRef
write_cross_links(const Builder *builder, FannWriter *writer)
{
	FannGraph	 graph = empty_graph(&builder->points, builder->cross_slots);
	uint32		 slots = 1;
	FannGraphRef ref;

	for (uint32 row = 0; row < graph.points.count; row++)
	{
		const FannHit *hits = cross_list(builder, row);
		uint32		   count = 0;

		for (uint32 i = 0; i < graph.slots; i++)
		{
			if (hits[i] != NO_HIT)
				fann_node_list(&graph, row)[count++] = fann_hit_node(hits[i]);
		}
		slots = Max(slots, count);
	}
	ref = fann_write_graph(writer, &graph, slots);
	pfree(graph.lists);
	return ref;
}

/* Build and write the inner and the cross-group links. */
static void
write_group_links(Builder *builder, const FannBuild *build, UngHeader *header)
{
	FannGraphOptions options = {.degree = build->options[UNG_OPTION_DEGREE],
								.width = build->options[UNG_OPTION_BUILD_WIDTH],
								.alpha = INNER_ALPHA};
	size_t			 size =
		(size_t) builder->points.count * builder->cross_slots * sizeof(FannHit);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute ung group", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;

	builder->inner = empty_graph(&builder->points, options.degree);
	builder->cross = palloc_extended(size, MCXT_ALLOC_HUGE);
	memset(builder->cross, 0xFF, size); /* NO_HIT */

	caller = MemoryContextSwitchTo(scratch);
	for (uint32 group = 0; group < builder->grouping.ngroups; group++)
	{
		link_within(builder, group, &options);
		link_across(builder, group);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	header->inner =
		fann_write_graph(build->writer, &builder->inner, options.degree);
	pfree(builder->inner.lists);
	header->cross = write_cross_links(builder, build->writer);
	pfree(builder->cross);
}

uint64
fann_ung_build(const FannBuild *build)
{
	const int		*options = build->options;
	FannGraphOptions bridge_options = {
		.degree = options[UNG_OPTION_BRIDGE_DEGREE],
		.width = options[UNG_OPTION_BUILD_WIDTH] / 2,
		.alpha = BRIDGE_ALPHA};
	UngGrouping grouping =
		fann_ung_group_rows(build->segment, options[UNG_OPTION_GROUP_ROWS]);
	uint32	nrows = build->segment->trailer.nranked;
	Builder builder = {
		.points = fann_cached_points(build->segment, build->spare_bytes),
		.grouping = grouping,
		.members = list_members(&grouping, nrows),
		.cross_edges = options[UNG_OPTION_CROSS_EDGES],
		.cross_slots =
			options[UNG_OPTION_CROSS_EDGES] * UNG_SLOTS_PER_CROSS_EDGE,
	};
	UngHeader header = {.ngroups = grouping.ngroups};

	write_group_links(&builder, build, &header);
	header.bridges =
		fann_write_hnsw(build->writer, &builder.points, &bridge_options);
	header.row_groups = fann_write_section(build->writer, grouping.row_groups,
										   nrows * sizeof(uint16));
	header.groups = fann_write_section(build->writer, grouping.groups,
									   grouping.ngroups * sizeof(UngGroup));
	return fann_write_section(build->writer, &header, sizeof(header));
}
