/*
 * options.h
 *	  The options of an index.
 */
#ifndef FANN_OPTIONS_H
#define FANN_OPTIONS_H

#include "engine/engine.h"

extern void fann_define_options(void);
extern bytea *fann_router_options(Datum reloptions, bool validate);
extern bytea *fann_engine_options(Datum reloptions, bool validate);
extern FannEngineSet fann_index_engines(Relation index);
extern const int *fann_build_options(Relation index, const FannEngine *engine);
extern const char *fann_workload_option(Relation index);

#endif
