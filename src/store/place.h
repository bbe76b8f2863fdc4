/*
 * place.h
 *	  Give values their places: whole numbers in the same order.
 */
#ifndef FANN_PLACE_H
#define FANN_PLACE_H

#include "datatype/timestamp.h"

typedef struct FannPrecision
{
	int	   bits; /* of a place */
	int	   ndigits;
	uint64 limit; /* 10^ndigits; place.c needs room for 512 times that */
} FannPrecision;

extern const FannPrecision fann_column_precision;
extern const FannPrecision fann_path_precision;

static inline uint64
fann_last_place(const FannPrecision *precision)
{
	return (UINT64CONST(1) << precision->bits) - 1;
}

extern uint64 fann_place_of(const FannPrecision *precision, Oid type,
							Datum value);
extern Timestamp fann_as_timestamp(Oid type, Datum value);

#endif
