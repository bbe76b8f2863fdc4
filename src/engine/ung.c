/*
 * ung.c
 *	  The Unified Navigating Graph (Cai, Shi, Chen and Zheng, 2024).
 *
 * Rows with the same labels form a group, which has a graph of its own.  The
 * label navigating graph joins each group to its minimum supersets, and rows
 * are linked across those edges, so that one walk covers all the groups that
 * match.  It suits equality, and AND or OR where label sets repeat.
 *
 * It departs from the paper in three ways.  Small groups are folded into larger
 * ones, since on real data most would have one row, and no graph.  Cross-group
 * edges go both ways, or a walk could not leave a group that it entered far
 * from the query; each is tested against the matches instead.  And a sparse
 * graph of bridges joins groups of which neither contains the other, so that a
 * broad OR takes one walk rather than one for each entry group.
 */
#include "postgres.h"

#include "engine/ung.h"
#include "store/stream.h"

static const FannOption ung_options[] = {
	[UNG_OPTION_DEGREE] = {"degree", "Links per row within its group", 32, 4,
						   UNG_MAX_DEGREE},
	[UNG_OPTION_BUILD_WIDTH] = {"build_width",
								"Width of the beam that finds a row's links",
								100, 8, 2000},
	[UNG_OPTION_CROSS_EDGES] = {"cross_edges",
								"Links per row to groups with fewer labels", 6,
								1,
								UNG_MAX_CROSS_SLOTS / UNG_SLOTS_PER_CROSS_EDGE},
	[UNG_OPTION_BRIDGE_DEGREE] = {"bridge_degree",
								  "Links per row that ignore groups", 24, 4,
								  UNG_MAX_BRIDGE_DEGREE},
	[UNG_OPTION_GROUP_ROWS] = {"group_rows", "Fewest rows that make a group",
							   64, 1, 1000000},
};

static bool
group_is_valid(const UngGroup *group, uint32 number, uint32 nrows)
{
	if (group->nrows == 0 || group->nparents > UNG_MAX_PARENTS)
		return false;
	for (uint32 i = 0; i < group->nparents; i++)
	{
		if (group->parents[i] >= number)
			return false;
	}
	for (uint32 i = 0; i < UNG_STARTS; i++)
	{
		if (group->starts[i] >= nrows)
			return false;
	}
	return true;
}

static void *
ung_open(FannSegment *segment, uint64 offset)
{
	FannFile  *file = segment->file;
	FannPoints points = fann_ranked_points(segment);
	Ung		  *ung = palloc0_object(Ung);
	UngHeader  header;

	fann_file_read(file, offset, sizeof(header), &header);
	if (header.ngroups == 0 || header.ngroups > UNG_MAX_GROUPS ||
		header.row_groups % sizeof(uint16) != 0)
	{
		fann_file_damaged(file, "an invalid set of groups");
		return NULL;
	}
	ung->ngroups = header.ngroups;
	ung->row_groups = header.row_groups;
	ung->groups =
		fann_file_load(file, header.groups, ung->ngroups, sizeof(UngGroup));
	ung->bridges = fann_open_hnsw(&points, header.bridges);
	if (ung->groups == NULL || ung->bridges == NULL ||
		!fann_open_graph(&ung->inner, &points, &header.inner) ||
		!fann_open_graph(&ung->cross, &points, &header.cross) ||
		!fann_file_has(file, ung->row_groups, points.count, sizeof(uint16)))
		return NULL;

	for (uint32 group = 0; group < ung->ngroups; group++)
	{
		if (!group_is_valid(&ung->groups[group], group, points.count))
			fann_file_damaged(file, "an invalid group");
	}
	return ung;
}

static bool
is_parent(const UngGroup *child, uint32 group)
{
	for (uint32 i = 0; i < child->nparents; i++)
	{
		if (child->parents[i] == group)
			return true;
	}
	return false;
}

/* Do a row's links ascend, and lead to the groups that their kind should? */
static bool
list_is_valid(const Ung *ung, const FannGraph *graph, const uint16 *row_groups,
			  uint32 row, const uint32 *list)
{
	uint32 ours = row_groups[row];

	for (uint32 i = 0; i < graph->slots; i++)
	{
		uint32 theirs;

		if (list[i] == FANN_NO_NODE)
			continue;
		if (list[i] >= graph->points.count || list[i] == row ||
			(i > 0 && list[i] <= list[i - 1]))
			return false;
		theirs = row_groups[list[i]];
		if (graph == &ung->inner ?
				ours != theirs :
				!is_parent(&ung->groups[Max(ours, theirs)], Min(ours, theirs)))
			return false;
	}
	return true;
}

static void
verify_links(const Ung *ung, const FannGraph *graph, const uint16 *row_groups)
{
	FannFile   *file = graph->points.segment->file;
	FannStream *stream = fann_stream_open(file, graph->offset);

	for (uint32 row = 0; row < graph->points.count; row++)
	{
		uint32 list[FANN_MAX_SLOTS];

		fann_stream_read(stream, list, graph->slots * sizeof(uint32));
		if (!list_is_valid(ung, graph, row_groups, row, list))
			fann_file_damaged(file, "an invalid list of links");
	}
	pfree(stream);
}

/* The links must have been checked. */
static void
verify_groups(const Ung *ung, const uint16 *row_groups)
{
	FannFile *file = ung->inner.points.segment->file;
	uint32	  unreached = ung->inner.points.count;
	uint64	 *reached = fann_new_bits(unreached);
	uint32	 *stack = palloc_array(uint32, unreached);

	for (uint32 number = 0; number < ung->ngroups; number++)
	{
		const UngGroup *group = &ung->groups[number];

		for (uint32 i = 0; i < UNG_STARTS; i++)
		{
			if (row_groups[group->starts[i]] != number)
				fann_file_damaged(file, "a start outside its group");
		}
		if (fann_mark_reachable(&ung->inner, group->starts[0], reached,
								stack) != group->nrows)
			fann_file_damaged(file, "a group of the wrong size");
		unreached -= group->nrows;
	}
	if (unreached != 0)
		fann_file_damaged(file, "a graph with unreachable rows");
	pfree(stack);
	pfree(reached);
}

static void
ung_verify(FannSegment *segment, const void *state)
{
	const Ung *ung = state;
	uint32	   nrows = segment->trailer.nranked;
	uint16	  *row_groups =
		fann_file_load(segment->file, ung->row_groups, nrows, sizeof(uint16));

	for (uint32 row = 0; row < nrows; row++)
	{
		if (row_groups[row] >= ung->ngroups)
			fann_file_damaged(segment->file, "a row of an unknown group");
	}
	verify_links(ung, &ung->inner, row_groups);
	verify_links(ung, &ung->cross, row_groups);
	verify_groups(ung, row_groups);
	fann_verify_hnsw(ung->bridges);
	pfree(row_groups);
}

static const int ung_efforts[] = {10, 16, 24, 36, 54, 80, 120, 200, 400, 800};

/* The graph under way, the inner links, the cross links, and the grouping. */
static size_t
ung_build_bytes(const int *options)
{
	return fann_node_build_bytes(Max(options[UNG_OPTION_DEGREE],
									 options[UNG_OPTION_BRIDGE_DEGREE])) +
		   options[UNG_OPTION_DEGREE] * sizeof(uint32) +
		   (options[UNG_OPTION_CROSS_EDGES] *
				(size_t) UNG_SLOTS_PER_CROSS_EDGE +
			4) *
			   sizeof(FannHit);
}

const FannEngine fann_ung_engine = {
	.id = FANN_UNG,
	.name = "ung",
	.efforts = ung_efforts,
	.nefforts = lengthof(ung_efforts),
	.options = ung_options,
	.noptions = lengthof(ung_options),
	.build = fann_ung_build,
	.build_bytes = ung_build_bytes,
	.open = ung_open,
	.search = fann_ung_search,
	.verify = ung_verify,
};
