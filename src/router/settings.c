/*
 * settings.c
 *	  Define the extension's settings.
 *
 * All but fannroute.enable are read when a scan starts, so they also apply to
 * cached plans.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/plancache.h"

#include "router/settings.h"

#define AUTO_ENGINE (-1)
#define MAX_EFFORT	1000000

bool	   fann_enable = true;
int		   fann_router = FANN_ROUTER_LEARNED;
double	   fann_recall_target = 0.95;
int		   fann_forced_effort = 0;
static int forced_engine = AUTO_ENGINE;

static const struct config_enum_entry routers[] = {
	{"learned", FANN_ROUTER_LEARNED, false},
	{"rule", FANN_ROUTER_RULE, false},
	{0}};

static void
assign_enable(bool value, void *extra)
{
	if (value != fann_enable)
		ResetPlanCache();
}

void
fann_define_settings(void)
{
	static struct config_enum_entry engines[FANN_MAX_ENGINES + 2] = {
		{"auto", AUTO_ENGINE, false}};

	for (int id = 0; id < fann_nengines; id++)
		engines[id + 1] =
			(struct config_enum_entry) {fann_engines[id]->name, id, false};

	DefineCustomBoolVariable("fannroute.enable",
							 "Enables the planner's use of fannroute indexes.",
							 NULL, &fann_enable, true, PGC_USERSET, GUC_EXPLAIN,
							 NULL, assign_enable, NULL);
	DefineCustomRealVariable(
		"fannroute.recall_target",
		"Sets the share of the true nearest rows to find, on average.",
		"1 means exact search.", &fann_recall_target, 0.95, 0, 1, PGC_USERSET,
		GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomEnumVariable(
		"fannroute.router", "Selects how each query's engine is chosen.",
		"\"learned\" predicts the query's recall; \"rule\" goes by the predicate and the data alone.",
		&fann_router, FANN_ROUTER_LEARNED, routers, PGC_USERSET, GUC_EXPLAIN,
		NULL, NULL, NULL);
	DefineCustomEnumVariable(
		"fannroute.engine", "Forces a search engine.",
		"With \"auto\", the router chooses one for each query.", &forced_engine,
		AUTO_ENGINE, engines, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"fannroute.effort", "Forces the engine's search parameter.",
		"With 0, the router chooses it.", &fann_forced_effort, 0, 0, MAX_EFFORT,
		PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	MarkGUCPrefixReserved("fannroute");
}

/* NULL if the router is to choose. */
const FannEngine *
fann_forced_engine(void)
{
	return forced_engine == AUTO_ENGINE ? NULL : fann_engines[forced_engine];
}
