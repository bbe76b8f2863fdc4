/*
 * inverter.h
 *	  Turn each row's terms into each term's rows, within a memory limit.
 */
#ifndef FANN_INVERTER_H
#define FANN_INVERTER_H

#include "store/format.h"

typedef struct FannInverter FannInverter;

typedef struct FannPair
{
	FannTerm term;
	uint32	 row;
} FannPair;

/*
 * Add pairs by ascending row, finish, and read them back by term and then by
 * row.
 */
extern FannInverter *fann_inverter_begin(size_t bytes);
extern void fann_inverter_add(FannInverter *inverter, FannPair pair);
extern void fann_inverter_finish(FannInverter *inverter);
extern bool fann_inverter_next(FannInverter *inverter, FannPair *pair);
extern void fann_inverter_end(FannInverter *inverter);

#endif
