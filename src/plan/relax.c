/*
 * relax.c
 *	  Let a scan be approximate under joins and row locks.
 *
 * They discard rows, so the scan cannot know how many to find.  When it is
 * asked for more, a wider search may turn up a row that belonged earlier.  To
 * drop that row could leave the answer short, so a relaxed scan emits it late,
 * and the plan sorts the few rows that it keeps:
 *
 *		Limit <- Sort <- Limit (count + offset) <- the rest <- relaxed scan
 *
 * Paths are shared, so we change only copies.  A scan that we do not reach
 * stays exact and in order.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "optimizer/paramassign.h"
#include "optimizer/pathnode.h"
#include "utils/fmgroids.h"

#include "plan/relax.h"
#include "plan/scan.h"

#define copy_path(type, path) \
	((type *) memcpy(palloc(sizeof(type)), path, sizeof(type)))

static Path *relax(Path *path, double final_rows);

static Path *
relax_scan(FannPath *scan, double final_rows)
{
	const RelOptInfo *rel = scan->base.path.parent;

	if (scan->limit_use != FANN_LIMIT_FILTERED ||
		scan->flow != FANN_FLOW_ORDERED)
		return NULL;
	scan = copy_path(FannPath, scan);
	scan->flow = FANN_FLOW_RELAXED;
	scan->kept_share = Min(
		final_rows / Max((rel->top_parent ? rel->top_parent : rel)->rows, 1),
		1);
	return &scan->base.path;
}

static Path *
relax_partitions(MergeAppendPath *merge, double final_rows)
{
	bool any = false;

	merge = copy_path(MergeAppendPath, merge);
	merge->subpaths = list_copy(merge->subpaths);
	for (int i = 0; i < list_length(merge->subpaths); i++)
	{
		ListCell *cell = list_nth_cell(merge->subpaths, i);
		Path	 *relaxed = relax(lfirst(cell), final_rows);

		if (relaxed)
			lfirst(cell) = relaxed;
		any |= relaxed != NULL;
	}
	return any ? &merge->path : NULL;
}

/* The parent is a copy already. */
static Path *
relax_input(void *parent, Path **input, double final_rows)
{
	*input = relax(*input, final_rows);
	return *input ? parent : NULL;
}

/*
 * Follow the order down to our scans, through nodes that lose no row if it is
 * wrong.  Returns a copy, or NULL if there is no such scan.
 */
static Path *
relax(Path *path, double final_rows)
{
	if (fann_is_our_path(path))
		return relax_scan((FannPath *) path, final_rows);
	if (IsA(path, MergeAppendPath))
		return relax_partitions((MergeAppendPath *) path, final_rows);
	if (IsA(path, AppendPath) &&
		list_length(((AppendPath *) path)->subpaths) == 1)
	{
		AppendPath *append = copy_path(AppendPath, path);
		Path	   *only = relax(linitial(append->subpaths), final_rows);

		append->subpaths = list_make1(only);
		return only ? &append->path : NULL;
	}
	if (IsA(path, NestPath))
	{
		NestPath *join = copy_path(NestPath, path);

		return relax_input(join, &join->jpath.outerjoinpath, final_rows);
	}
	if (IsA(path, ProjectionPath))
	{
		ProjectionPath *projection = copy_path(ProjectionPath, path);

		return relax_input(projection, &projection->subpath, final_rows);
	}
	if (IsA(path, IncrementalSortPath))
	{
		IncrementalSortPath *sort = copy_path(IncrementalSortPath, path);

		return relax_input(sort, &sort->spath.subpath, final_rows);
	}
	if (IsA(path, LockRowsPath))
	{
		LockRowsPath *lock = copy_path(LockRowsPath, path);

		return relax_input(lock, &lock->subpath, final_rows);
	}
	return NULL;
}

static Node *
make_bigint(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							  Int64GetDatum(value), false, FLOAT8PASSBYVAL);
}

/* LEAST (count, a number that no table reaches); that number for a NULL. */
static Node *
make_summand(Node *count)
{
	MinMaxExpr *least = makeNode(MinMaxExpr);

	least->minmaxtype = INT8OID;
	least->op = IS_LEAST;
	least->args = list_make2(count, make_bigint(PG_INT64_MAX / 2));
	least->location = -1;
	return (Node *) least;
}

/* The LIMIT above sees a bad value first, and reports it. */
static Node *
make_count_with_offset(const LimitPath *limit)
{
	CoalesceExpr *offset;

	if (limit->limitOffset == NULL)
		return limit->limitCount;
	offset = makeNode(CoalesceExpr);
	offset->coalescetype = INT8OID;
	offset->args = list_make2(limit->limitOffset, make_bigint(0));
	offset->location = -1;
	return (Node *) makeFuncExpr(F_INT8PL, INT8OID,
								 list_make2(make_summand(limit->limitCount),
											make_summand((Node *) offset)),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static void
relax_limit(PlannerInfo *root, LimitPath *limit)
{
	RelOptInfo *rel = limit->path.parent;
	Path	   *path = relax(limit->subpath, limit->subpath->rows);

	if (path == NULL)
		return;
	path = (Path *) create_limit_path(
		root, rel, path, NULL, make_count_with_offset(limit),
		LIMIT_OPTION_COUNT, 0,
		(int64) Min(fann_estimate_limit(root), PG_INT32_MAX));
	path = (Path *) create_sort_path(root, rel, path, root->sort_pathkeys, -1);

	/*
	 * WHERE CURRENT OF goes by the row that was locked last, so take each lock
	 * again as the row leaves.
	 */
	if (IsA(limit->subpath, LockRowsPath))
		path = (Path *) create_lockrows_path(
			root, rel, path,
			copyObject(((LockRowsPath *) limit->subpath)->rowMarks),
			assign_special_exec_param(root));
	limit->subpath = path;

	/* The scan was priced as relaxed, and the sort is too small to matter. */
	limit->path.startup_cost = limit->path.total_cost;
}

void
fann_relax_paths(PlannerInfo *root, RelOptInfo *final_rel)
{
	foreach_ptr(Path, path, final_rel->pathlist)
	{
		if (IsA(path, LimitPath))
			relax_limit(root, (LimitPath *) path);
	}
}
