/*
 * registry.c
 *	  The list of engines.
 */
#include "postgres.h"

#include "engine/engine.h"

const FannEngine *const fann_engines[] = {
	[FANN_PREFILTER] = &fann_prefilter_engine,
	[FANN_IVF] = &fann_ivf_engine,
	[FANN_POSTFILTER] = &fann_postfilter_engine,
	[FANN_IVFPQ] = &fann_ivfpq_engine,
	[FANN_UNG] = &fann_ung_engine,
	[FANN_SIEVE] = &fann_sieve_engine,
	[FANN_ACORN] = &fann_acorn_engine,
	[FANN_ACORN1] = &fann_acorn1_engine,
	[FANN_FILTERED_VAMANA] = &fann_filtered_vamana_engine,
	[FANN_STITCHED_VAMANA] = &fann_stitched_vamana_engine,
	[FANN_NHQ] = &fann_nhq_engine,
	[FANN_CAPS] = &fann_caps_engine,
};

const int fann_nengines = lengthof(fann_engines);

StaticAssertDecl(lengthof(fann_engines) <= FANN_MAX_ENGINES,
				 "too many engines");

/* NULL if there is none. */
const FannEngine *
fann_engine_named(const char *name)
{
	for (int id = 0; id < fann_nengines; id++)
	{
		if (pg_strcasecmp(name, fann_engines[id]->name) == 0)
			return fann_engines[id];
	}
	return NULL;
}

/* The engines that can search a segment. */
FannEngineSet
fann_built_engines(const FannSegment *segment)
{
	FannEngineSet set = 0;

	for (int id = 0; id < fann_nengines; id++)
	{
		if (fann_engines[id]->build == NULL ||
			segment->trailer.engines[id] != 0)
			set |= fann_engine_bit(fann_engines[id]);
	}
	return set;
}

/* What the engine's open() gave, once per segment.  NULL if it has none. */
const void *
fann_engine_state(const FannEngine *engine, FannSegment *segment)
{
	if (engine->open && segment->engine_states[engine->id] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(segment->context);

		segment->engine_states[engine->id] =
			engine->open(segment, segment->trailer.engines[engine->id]);
		MemoryContextSwitchTo(caller);
	}
	return segment->engine_states[engine->id];
}
