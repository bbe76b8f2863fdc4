/*
 * options.c
 *	  The options of an index, and the engines that it should have.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "commands/defrem.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "am/options.h"
#include "am/sieve_option.h"

#define DEFAULT_ENGINES "ivf"

/* An engine's own access method is named for it. */
#define ENGINE_METHOD_PREFIX "fann_"

typedef struct FannOptions
{
	int32 vl_len_;
	int	  engines; /* offsets of the strings */
	int	  workload;
	int	  values[FANN_MAX_ENGINES][FANN_MAX_OPTIONS];
} FannOptions;

static relopt_kind router_kind;
static relopt_kind engine_kind;

/* The first is "engines", which the access methods of single engines lack. */
static relopt_parse_elt table[2 + FANN_MAX_ENGINES * FANN_MAX_OPTIONS] = {
	{"engines", RELOPT_TYPE_STRING, offsetof(FannOptions, engines)},
	{FANN_WORKLOAD_OPTION, RELOPT_TYPE_STRING, offsetof(FannOptions, workload)},
};
static int table_size = 2;

static void
report_unknown_engine(const char *name)
{
	StringInfoData known;

	initStringInfo(&known);
	for (int id = 0; id < fann_nengines; id++)
		appendStringInfo(&known, "%s, ", fann_engines[id]->name);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown engine \"%s\"", name),
			errhint("Available values: %sall.", known.data));
}

static FannEngineSet
parse_engines(const char *value)
{
	FannEngineSet set = fann_engine_bit(&fann_prefilter_engine);
	List		 *names;

	if (!SplitIdentifierString(pstrdup(value), ',', &names) || names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option \"engines\": \"%s\"", value),
				errhint("List the engines' names with commas between them."));
	foreach_ptr(char, name, names)
	{
		const FannEngine *engine = fann_engine_named(name);

		if (engine)
			set |= fann_engine_bit(engine);
		else if (strcmp(name, "all") == 0)
			set |= ((FannEngineSet) 1 << fann_nengines) - 1;
		else
			report_unknown_engine(name);
	}
	return set;
}

static void
validate_engines(const char *value)
{
	parse_engines(value);
}

static void
define_build_options(const FannEngine *engine)
{
	Assert(engine->noptions <= FANN_MAX_OPTIONS);
	for (int i = 0; i < engine->noptions; i++)
	{
		const FannOption *option = &engine->options[i];
		char			 *name = MemoryContextStrdup(
			TopMemoryContext, psprintf("%s_%s", engine->name, option->name));
		size_t position = engine->id * FANN_MAX_OPTIONS + i;

		add_int_reloption(router_kind | engine_kind, name, option->description,
						  option->default_value, option->min, option->max,
						  ShareUpdateExclusiveLock);
		table[table_size++] = (relopt_parse_elt) {
			name, RELOPT_TYPE_INT,
			(int) (offsetof(FannOptions, values) + position * sizeof(int))};
	}
}

void
fann_define_options(void)
{
	router_kind = add_reloption_kind();
	engine_kind = add_reloption_kind();
	add_string_reloption(router_kind, "engines", "Search engines to build",
						 DEFAULT_ENGINES, validate_engines,
						 ShareUpdateExclusiveLock);
	add_string_reloption(router_kind | engine_kind, FANN_WORKLOAD_OPTION,
						 "Filters for sieve to expect", NULL,
						 fann_check_workload_syntax, ShareUpdateExclusiveLock);
	for (int id = 0; id < fann_nengines; id++)
		define_build_options(fann_engines[id]);
}

bytea *
fann_router_options(Datum reloptions, bool validate)
{
	return build_reloptions(reloptions, validate, router_kind,
							sizeof(FannOptions), table, table_size);
}

bytea *
fann_engine_options(Datum reloptions, bool validate)
{
	return build_reloptions(reloptions, validate, engine_kind,
							sizeof(FannOptions), table + 1, table_size - 1);
}

FannEngineSet
fann_index_engines(Relation index)
{
	const FannOptions *options = (const FannOptions *) index->rd_options;

	if (index->rd_indam->amoptions == fann_engine_options)
		return parse_engines(get_am_name(index->rd_rel->relam) +
							 strlen(ENGINE_METHOD_PREFIX));
	if (options == NULL || options->engines == 0)
		return parse_engines(DEFAULT_ENGINES);
	return parse_engines((const char *) options + options->engines);
}

/* A value for each of the engine's options. */
const int *
fann_build_options(Relation index, const FannEngine *engine)
{
	const FannOptions *options = (const FannOptions *) index->rd_options;
	int				  *values = palloc_array(int, engine->noptions);

	for (int i = 0; i < engine->noptions; i++)
		values[i] = options ? options->values[engine->id][i] :
							  engine->options[i].default_value;
	return values;
}

/* A copy of the option's text, or NULL if it is not set. */
const char *
fann_workload_option(Relation index)
{
	const FannOptions *options = (const FannOptions *) index->rd_options;

	if (options == NULL || options->workload == 0)
		return NULL;
	return pstrdup((const char *) options + options->workload);
}
