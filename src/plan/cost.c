/*
 * cost.c
 *	  Price a scan: the search from table B, the rest as PostgreSQL would.
 */
#include "postgres.h"

#include "access/genam.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "exec/spec.h"
#include "plan/cost.h"
#include "plan/limit.h"
#include "router/router.h"
#include "router/settings.h"
#include "store/store.h"

/* The work that the default of cpu_tuple_cost stands for. */
#define SECONDS_PER_TUPLE 100e-9

/* Fetching a row that the user gets anyway, in tuples' worth of work. */
#define TUPLES_PER_FETCH 10

static Cost
search_cost(IndexOptInfo *info, const FannClauses *clauses, double selectivity,
			double k, double target)
{
	Relation	index = index_open(info->indexoid, NoLock);
	FannRequest request = {.predicate = clauses->seen ? FANN_PREDICATE_AND :
														FANN_PREDICATE_NONE,
						   .k = (uint32) Min(k, PG_INT32_MAX),
						   .target = target};
	FannStore  *store;
	double		seconds = 0;

	fann_cache_trim();
	store = fann_store_open(index);
	for (int i = 0; i < store->nsegments; i++)
	{
		request.matches =
			(uint32) (selectivity * fann_live_rows(&store->segments[i]->ref));
		seconds += fann_route(store->segments[i], &request).seconds;
	}
	index_close(index, NoLock);

	/* An edit of B must not price us out: no search is slower than this. */
	return Min(seconds / SECONDS_PER_TUPLE, selectivity * info->tuples) *
		   cpu_tuple_cost;
}

/* As for an Index Scan with no correlation, which is what we compete with. */
static Cost
fetch_cost(PlannerInfo *root, const IndexOptInfo *index, double rows)
{
	const RelOptInfo *rel = index->rel;

	if (rows < 1)
		return 0;
	return index_pages_fetched(rows, rel->pages, index->pages, root) *
			   random_page_cost +
		   rows * (cpu_tuple_cost + rel->baserestrictcost.per_tuple);
}

/*
 * Under a LIMIT, all the work for its rows comes before the first.  Those rows
 * are cheap: they are few, and any plan has to read them.  What decides between
 * plans is the rows that we fetch in vain.
 */
FannCost
fann_estimate_cost(PlannerInfo *root, IndexOptInfo *index,
				   const FannClauses *clauses, List *thresholds, bool bounded)
{
	RelOptInfo *rel = index->rel;
	double		selectivity = clauselist_selectivity(
		root, clauses->seen, (int) rel->relid, JOIN_INNER, NULL);
	double	 matches = Max(selectivity * index->tuples, 1);
	double	 k = bounded ? fann_estimate_limit(root) : FANN_CALIBRATED_K;
	double	 fetched;
	FannCost cost;

	cost.pass_rate = clauselist_selectivity(
		root, fann_without_thresholds(clauses->unseen, thresholds),
		(int) rel->relid, JOIN_INNER, NULL);
	cost.pass_rate = Max(cost.pass_rate, 1.0 / FANN_PASS_RATE_SCALE);
	fetched = Min(k / cost.pass_rate, matches);
	cost.startup = search_cost(index, clauses, selectivity, fetched,
							   bounded ? fann_recall_target : 1);

	/* The planner guesses a third, but people choose a radius to keep few. */
	cost.total =
		cost.startup +
		fetch_cost(root, index,
				   thresholds ? matches * DEFAULT_RANGE_INEQ_SEL : matches);
	if (bounded)
	{
		cost.startup += fetch_cost(root, index, fetched * (1 - cost.pass_rate));

		/*
		 * The pass rate is often a blind guess.  If it is too high, we end up
		 * reading the table as a sequential scan would; if too low, we win by
		 * far.  So yield to that scan only if we expect no early stop at all.
		 */
		if (fetched < matches && cost.pass_rate < 1)
			cost.startup = Min(cost.startup, rel->pages * seq_page_cost);
		cost.startup +=
			fetched * cost.pass_rate * TUPLES_PER_FETCH * cpu_tuple_cost;
	}
	cost.startup += rel->baserestrictcost.startup;
	cost.total = Max(cost.total + rel->baserestrictcost.startup, cost.startup);
	return cost;
}
