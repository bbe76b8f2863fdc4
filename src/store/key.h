/*
 * key.h
 *	  Keys: terms that are ordered as the values that they stand for.
 *
 * A key is a field in its top bits, and a place in the rest.  A field is a
 * column, or a path in a JSON column, and a row has at most one key of each.
 */
#ifndef FANN_KEY_H
#define FANN_KEY_H

#include "access/stratnum.h"

#include "store/format.h"

/* The types of one scale share their places. */
typedef enum FannScale
{
	FANN_SCALE_NONE,
	FANN_SCALE_NUMBER,
	FANN_SCALE_TIMESTAMP, /* dates too */
	FANN_SCALE_TIME,
	FANN_SCALE_TIMETZ,
	FANN_SCALE_INTERVAL,
	FANN_SCALE_MONEY,
	FANN_SCALE_TEXT,
	FANN_SCALE_BPCHAR,
	FANN_SCALE_BYTEA,
	FANN_SCALE_UUID,
} FannScale;

/*
 * The keys of one field from low to high, inclusive.  A row whose key is the
 * bare field may have any value, and so is in every range.
 */
typedef struct FannRange
{
	FannTerm low;
	FannTerm high;
} FannRange;

extern FannScale fann_type_scale(Oid type, Oid collation);
extern bool fann_type_is_continuous(Oid type);

extern FannTerm fann_column_field(int column);
extern FannTerm fann_path_field(uint64 path);
extern FannTerm fann_key_field(FannTerm key);

extern FannTerm fann_make_key(FannTerm field, Oid type, Datum value);
extern int fann_merge_keys(FannTerm *terms, int count);

extern FannRange fann_make_range(FannTerm field, Oid field_type,
								 StrategyNumber strategy, Oid type,
								 Datum value);

#endif
