/*
 * explain.c
 *	  Show the route in EXPLAIN.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "exec/node.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

static const char *const verdicts[] = {
	[FANN_CHOSEN] = "chosen",
	[FANN_SLOWER] = "slower",
	[FANN_LOW_RECALL] = "recall below the target",
	[FANN_FEW_MATCHES] = "too few matches",
	[FANN_NOT_MEASURED] = "not measured",
	[FANN_NOT_EXACT] = "not exact",
	[FANN_NOT_FORCED] = "another engine is forced",
};

/* Would evaluating this run part of the plan, or read another node's row? */
static bool
needs_execution(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN;
	return expression_tree_walker(node, needs_execution, context);
}

/* Route as the scan would have, if its values are known. */
static void
route_unexecuted(FannScanState *state)
{
	List *exprs = ((CustomScan *) state->base.ss.ps.plan)->custom_exprs;

	if (state->has_parameters &&
		!needs_execution((Node *) list_copy_tail(exprs, FANN_EXPR_LIMIT), NULL))
		fann_route_only(
			&state->finder,
			fann_first_ask(fann_bind_values(
				state,
				!needs_execution(list_nth(exprs, FANN_EXPR_QUERY), NULL))));
}

/* A network's prediction tells of the rows near the query, hidden or not. */
static bool
shows_recall(const FannScanState *state, const FannRoute *route)
{
	return isfinite(route->recall) &&
		   !(route->predicted && state->spec.hide_counts);
}

static void
explain_route(const FannScanState *state, const FannRoute *route,
			  ExplainState *es)
{
	ExplainPropertyText("Engine", route->engine->name, es);
	ExplainPropertyInteger("Effort", NULL, route->effort, es);
	if (shows_recall(state, route))
		ExplainPropertyFloat("Expected Recall", NULL, route->recall, 3, es);
}

static void
explain_rule(const FannSource *source, ExplainState *es)
{
	const char *trouble =
		source->has_rule_engine ? "not exact" : "not in the index";

	ExplainPropertyText("Rule",
						source->rule == source->route.engine ?
							source->rule->name :
							psprintf("%s (%s, so %s instead)",
									 source->rule->name, trouble,
									 source->route.engine->name),
						es);
}

/* In text, the features share one line. */
static void
explain_feature(const char *label, double value, int digits, StringInfo line,
				ExplainState *es)
{
	if (!isfinite(value))
		return;
	if (es->format == EXPLAIN_FORMAT_TEXT)
		appendStringInfo(line, "  %s: %.*f", label, digits, value);
	else
		ExplainPropertyFloat(label, NULL, value, digits, es);
}

static void
explain_features(const FannTraits *traits, ExplainState *es)
{
	const char	  *predicate = fann_predicate_names[traits->predicate];
	StringInfoData line;

	initStringInfo(&line);
	ExplainOpenGroup("Features", "Features", true, es);
	if (es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Predicate", predicate, es);
	explain_feature("Selectivity", traits->selectivity, 6, &line, es);
	explain_feature("LID Mean", traits->lid, 1, &line, es);
	explain_feature("K", traits->k, 0, &line, es);
	if (traits->ncells > 0)
	{
		explain_feature("Remoteness", traits->remoteness, 2, &line, es);
		explain_feature("Affinity", traits->affinity, 2, &line, es);
		explain_feature("Crowding", traits->crowd[FANN_MIDDLE_RING], 0, &line,
						es);
	}
	if (es->format == EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("Predicate", psprintf("%s%s", predicate, line.data),
							es);
	ExplainCloseGroup("Features", "Features", true, es);
}

static void
explain_candidate(const FannScanState *state, const FannSource *source,
				  const FannRoute *route, ExplainState *es)
{
	const char *index = RelationGetRelationName(source->index);
	const char *verdict =
		route->verdict == FANN_CHOSEN && source != state->finder.source ?
			"another index was chosen" :
		route->verdict == FANN_NOT_FORCED && source->rule ?
			"the rule names another engine" :
			verdicts[route->verdict];
	bool has_qps = isnormal(route->seconds) && !state->spec.hide_counts;

	if (es->format == EXPLAIN_FORMAT_TEXT)
	{
		StringInfoData line;

		initStringInfo(&line);
		appendStringInfo(&line, "%s on %s: effort=%d", route->engine->name,
						 index, route->effort);
		if (shows_recall(state, route))
			appendStringInfo(&line, " recall=%.3f", route->recall);
		if (has_qps)
			appendStringInfo(&line, " qps=%.0f", 1 / route->seconds);
		appendStringInfo(&line, " (%s)", verdict);
		ExplainPropertyText("Candidate", line.data, es);
		return;
	}

	ExplainOpenGroup("Candidate", NULL, true, es);
	ExplainPropertyText("Index Name", index, es);
	explain_route(state, route, es);
	if (has_qps)
		ExplainPropertyFloat("Expected QPS", NULL, 1 / route->seconds, 0, es);
	ExplainPropertyText("Verdict", verdict, es);
	ExplainCloseGroup("Candidate", NULL, true, es);
}

static void
explain_candidates(const FannScanState *state, ExplainState *es)
{
	ExplainOpenGroup("Candidates", "Candidates", false, es);
	for (int i = 0; i < state->finder.nsources; i++)
	{
		const FannSource *source = &state->finder.sources[i];

		for (int j = 0; j < source->candidates->count; j++)
			explain_candidate(state, source, &source->candidates->routes[j],
							  es);
	}
	ExplainCloseGroup("Candidates", "Candidates", false, es);
}

/* Counts are totals over all loops; times are per loop, like the node's. */
static void
explain_execution(const FannScanState *state, ExplainState *es)
{
	const FannFinderStats *stats = &state->finder.stats;
	const Instrumentation *instrument = state->base.ss.ps.instrument;
	double scale = 1000 / (instrument ? Max(instrument->nloops, 1) : 1);

	if (!state->spec.hide_counts)
	{
		ExplainPropertyInteger("Searches", NULL, stats->searches, es);
		ExplainPropertyInteger("1-bit Codes Scored", NULL, stats->work.signs,
							   es);
		ExplainPropertyInteger("8-bit Codes Scored", NULL, stats->work.codes,
							   es);
		ExplainPropertyInteger("Heap Fetches", NULL, state->recheck.nfetched,
							   es);
		if (state->recheck.nsequential > 0 || es->format != EXPLAIN_FORMAT_TEXT)
			ExplainPropertyInteger("Rows Read Sequentially", NULL,
								   state->recheck.nsequential, es);
		ExplainPropertyBool(
			"Matches Exhausted",
			state->ranking && fann_ranking_is_exhausted(state->ranking), es);
	}
	ExplainPropertyBool("Fell Back", stats->fell_back, es);
	if (!es->timing && !es->summary)
		return;
	ExplainPropertyFloat("Matching Time", "ms", stats->matching_seconds * scale,
						 4, es);
	ExplainPropertyFloat("Routing Time", "ms", stats->routing_seconds * scale,
						 4, es);
}

void
fann_explain(CustomScanState *node, List *ancestors, ExplainState *es)
{
	FannScanState	 *state = (FannScanState *) node;
	const FannSource *source;

	/* auto_explain comes after a real run, perhaps with no snapshot left. */
	if (node->ss.ps.state->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY)
		route_unexecuted(state);
	source = state->finder.source;
	if (source || state->finder.nsources == 1)
		ExplainPropertyText(
			"Index Name",
			RelationGetRelationName(
				(source ? source : state->finder.sources)->index),
			es);
	if (source == NULL)
		return;

	explain_route(state, &source->route, es);
	if (source->rule)
		explain_rule(source, es);
	/* A scan that only auto_explain looks at did not know to count. */
	if (!state->spec.hide_counts)
		ExplainPropertyInteger(state->finder.explains ?
								   "Matching Rows" :
								   "Estimated Matching Rows",
							   NULL, source->matches, es);
	if (es->analyze)
		explain_execution(state, es);
	if (!es->verbose || !state->finder.explains)
		return;
	if (source->candidates->traits.k > 0 && !state->spec.hide_counts)
		explain_features(&source->candidates->traits, es);
	explain_candidates(state, es);
}
