/*
 * ung_groups.c
 *	  Group rows by label set, and make the label navigating graph.
 *
 * Label sets, most frequent label first, are paths in a trie.  A set with
 * enough rows is a group.  The rows of other sets lose their rarest labels one
 * by one, until enough of them agree to make a folded group.  So every row has
 * its group's labels, and in a folded group may have more.
 */
#include "postgres.h"

#include "common/int.h"

#include "engine/ung.h"

/* Labels past so many are always folded away, which bounds time and stack. */
#define MAX_DEPTH 64

typedef struct Draft
{
	FannLabelSet labels;
	bool		 folded;
	uint16		 number; /* in the order of making */
} Draft;

typedef struct Grouper
{
	const FannLabelSets *sets;
	uint32				 min_rows;
	uint16				*row_groups;
	Draft				*drafts;
	uint32				 ndrafts;
} Grouper;

/* A row, after its label at some depth plus one, or zero if it has none. */
typedef uint64 Branch;

#define ST_SORT			 sort_branches
#define ST_ELEMENT_TYPE	 Branch
#define ST_COMPARE(a, b) pg_cmp_u64(*(a), *(b))
#define ST_SCOPE		 static
#define ST_DEFINE
#include "lib/sort_template.h"

static inline uint32
branch_row(Branch branch)
{
	return (uint32) branch;
}

static inline uint32
branch_label(Branch branch)
{
	return branch >> 32;
}

/* Make a group of those rows that have none.  They share depth labels. */
static void
make_group(Grouper *grouper, const Branch *rows, uint32 count, uint32 depth,
		   bool folded)
{
	uint16		  number = grouper->ndrafts++;
	const uint32 *ids = fann_row_labels(grouper->sets, branch_row(rows[0])).ids;

	Assert(number < UNG_MAX_GROUPS);
	grouper->drafts[number] = (Draft) {{ids, depth}, folded, number};
	for (uint32 i = 0; i < count; i++)
	{
		uint16 *group = &grouper->row_groups[branch_row(rows[i])];

		if (*group == UNG_NO_GROUP)
			*group = number;
	}
}

/* Group the rows under a trie node.  Counts those left for its parent. */
static uint32
group_subtree(Grouper *grouper, Branch *rows, uint32 count, uint32 depth)
{
	uint32 left = 0;

	for (uint32 i = 0; i < count; i++)
	{
		uint32		 row = branch_row(rows[i]);
		FannLabelSet set = fann_row_labels(grouper->sets, row);
		uint64		 label = depth < set.count ? set.ids[depth] + 1 : 0;

		rows[i] = label << 32 | row;
	}
	sort_branches(rows, count);
	fann_pause();

	for (uint32 start = 0, end = 0; start < count; start = end)
	{
		uint32 label = branch_label(rows[start]);

		while (end < count && branch_label(rows[end]) == label)
			end++;
		if (end - start < grouper->min_rows || depth == MAX_DEPTH)
			left += end - start;
		else if (label == 0)
			make_group(grouper, rows, end, depth, false);
		else
			left +=
				group_subtree(grouper, rows + start, end - start, depth + 1);
	}
	if (left < (depth == 0 ? 1 : grouper->min_rows))
		return left;
	make_group(grouper, rows, count, depth, true);
	return 0;
}

/* Puts a group after any that it extends. */
static int
compare_drafts(const void *a, const void *b)
{
	const Draft *first = a;
	const Draft *second = b;

	if (first->labels.count != second->labels.count)
		return pg_cmp_u32(first->labels.count, second->labels.count);
	if (first->folded != second->folded)
		return first->folded ? 1 : -1;
	return pg_cmp_u16(first->number, second->number);
}

static bool
is_subset(FannLabelSet part, FannLabelSet whole)
{
	uint32 found = 0;

	for (uint32 i = 0; i < whole.count && found < part.count; i++)
		found += whole.ids[i] == part.ids[found];
	return found == part.count;
}

/*
 * Find the groups of which one is a minimum superset, largest sets first.  The
 * empty set is no parent: a filter that all its supersets pass is no filter.
 */
static void
find_parents(const Draft *drafts, uint32 child, UngGroup *group)
{
	for (uint32 other = child; other-- > 0;)
	{
		FannLabelSet labels = drafts[other].labels;
		bool		 nearest = is_subset(labels, drafts[child].labels);

		if (labels.count == 0 || group->nparents == UNG_MAX_PARENTS)
			break;
		for (uint32 i = 0; nearest && i < group->nparents; i++)
			nearest = !is_subset(labels, drafts[group->parents[i]].labels);
		if (nearest)
			group->parents[group->nparents++] = other;
	}
}

/* Every group but one has min_rows, and more if there would be too many. */
UngGrouping
fann_ung_group_rows(const FannSegment *segment, uint32 min_rows)
{
	uint32		   nrows = segment->trailer.nranked;
	FannLabelSets *sets = fann_load_label_sets(segment, 1);
	Branch		  *rows = palloc_array(Branch, nrows);
	uint16		  *numbers = palloc_array(uint16, UNG_MAX_GROUPS);
	UngGroup	  *groups;
	Grouper		   grouper = {
		.sets = sets,
		.min_rows = Max(min_rows, nrows / UNG_MAX_GROUPS + 1),
		.row_groups = palloc_array(uint16, nrows),
		.drafts = palloc_array(Draft, UNG_MAX_GROUPS),
	};

	for (uint32 row = 0; row < nrows; row++)
	{
		rows[row] = row;
		grouper.row_groups[row] = UNG_NO_GROUP;
	}
	group_subtree(&grouper, rows, nrows, 0);
	qsort(grouper.drafts, grouper.ndrafts, sizeof(Draft), compare_drafts);

	groups = palloc0_array(UngGroup, grouper.ndrafts);
	for (uint32 group = 0; group < grouper.ndrafts; group++)
	{
		const Draft *draft = &grouper.drafts[group];

		numbers[draft->number] = group;
		groups[group].is_uniform = !draft->folded && draft->labels.count > 0;
		find_parents(grouper.drafts, group, &groups[group]);
	}
	for (uint32 row = 0; row < nrows; row++)
	{
		grouper.row_groups[row] = numbers[grouper.row_groups[row]];
		groups[grouper.row_groups[row]].nrows++;
	}

	pfree(rows);
	pfree(sets->ids);
	pfree(sets->starts);
	pfree(sets->labels);
	return (UngGrouping) {groups, grouper.ndrafts, grouper.row_groups};
}
