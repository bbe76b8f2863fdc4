/*
 * models.h
 *	  The network that predicts each engine's recall on an index.
 */
#ifndef FANN_MODELS_H
#define FANN_MODELS_H

#include "utils/array.h"

#include "engine/engine.h"
#include "kernel/network.h"

/* The index's own, or else the one that we ship.  NULL if there is neither. */
extern const FannNetwork *fann_model(FannSegment	  *segment,
									 const FannEngine *engine);
extern const FannNetwork *fann_shipped_model(const FannEngine *engine);

extern ArrayType *fann_floats_to_array(const float *floats, int count);

/* The caller must have the maintenance lock.  No engine stands for all. */
extern void fann_forget_models(Relation index, const FannEngine *engine);
extern void fann_store_model(Relation index, const FannEngine *engine,
							 const FannNetwork *network);

#endif
