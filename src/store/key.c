/*
 * key.c
 *	  Give values their keys, and comparisons their ranges of keys.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/pg_locale.h"
#include "utils/timestamp.h"

#include "store/key.h"
#include "store/place.h"
#include "store/term.h"

/* No time zone is this far from UTC, even with a change of offset to spare. */
#define ZONE_REACH ((pg_time_t) 10 * SECS_PER_DAY)

StaticAssertDecl(INDEX_MAX_KEYS <= 32, "a key has five bits for its column");

static bool
sorts_by_bytes(Oid collation)
{
	if (!OidIsValid(collation))
		return false;
#if PG_VERSION_NUM >= 180000
	return pg_newlocale_from_collation(collation)->collate_is_c;
#else
	return lc_collate_is_c(collation);
#endif
}

/* The type must not be a domain. */
FannScale
fann_type_scale(Oid type, Oid collation)
{
	switch (type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return FANN_SCALE_NUMBER;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return FANN_SCALE_TIMESTAMP;
		case TIMEOID:
			return FANN_SCALE_TIME;
		case TIMETZOID:
			return FANN_SCALE_TIMETZ;
		case INTERVALOID:
			return FANN_SCALE_INTERVAL;
		case MONEYOID:
			return FANN_SCALE_MONEY;
		case TEXTOID:
		case VARCHAROID:
			return sorts_by_bytes(collation) ? FANN_SCALE_TEXT :
											   FANN_SCALE_NONE;
		case BPCHAROID:
			return sorts_by_bytes(collation) ? FANN_SCALE_BPCHAR :
											   FANN_SCALE_NONE;
		case BYTEAOID:
			return FANN_SCALE_BYTEA;
		case UUIDOID:
			return FANN_SCALE_UUID;
		default:
			return FANN_SCALE_NONE;
	}
}

/* Do rows rarely share a value?  Such a column gets keys, but no labels. */
bool
fann_type_is_continuous(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID ||
		   type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == TIMEOID ||
		   type == MONEYOID;
}

FannTerm
fann_column_field(int column)
{
	return (uint64) FANN_TERM_COLUMN_KEY << FANN_TERM_HASH_BITS |
		   (uint64) column << fann_column_precision.bits;
}

/* The path is a hash.  Paths that share a field only add matches. */
FannTerm
fann_path_field(uint64 path)
{
	return fann_key_field((uint64) FANN_TERM_PATH_KEY << FANN_TERM_HASH_BITS |
						  path >> (64 - FANN_TERM_HASH_BITS));
}

static const FannPrecision *
precision_of(FannTerm key)
{
	return fann_term_kind(key) == FANN_TERM_COLUMN_KEY ?
			   &fann_column_precision :
			   &fann_path_precision;
}

FannTerm
fann_key_field(FannTerm key)
{
	return key & ~fann_last_place(precision_of(key));
}

FannTerm
fann_make_key(FannTerm field, Oid type, Datum value)
{
	return field | fann_place_of(precision_of(field), type, value);
}

/*
 * Among distinct and ascending terms, replace the keys of any field that has
 * several with the bare field.  Returns how many terms remain.
 */
int
fann_merge_keys(FannTerm *terms, int count)
{
	int kept = Min(count, 1);

	for (int i = 1; i < count; i++)
	{
		if (fann_term_is_key(terms[i]) &&
			terms[kept - 1] >= fann_key_field(terms[i]))
			terms[kept - 1] = fann_key_field(terms[i]);
		else
			terms[kept++] = terms[i];
	}
	return kept;
}

static FannTerm
timestamp_key(FannTerm field, Timestamp time)
{
	return field | fann_place_of(&fann_column_precision, TIMESTAMPOID,
								 TimestampGetDatum(time));
}

/* The least and the most that the session's zone is ahead, around a time. */
static void
zone_offsets(Timestamp time, int64 *least, int64 *most)
{
	pg_time_t end = timestamptz_to_time_t(time) + ZONE_REACH;
	pg_time_t next = end - 2 * ZONE_REACH;
	int		  found;

	*least = PG_INT64_MAX;
	*most = PG_INT64_MIN;
	do
	{
		pg_time_t from = next;
		long	  before;
		long	  after;
		int		  is_dst;

		found = pg_next_dst_boundary(&from, &before, &is_dst, &next, &after,
									 &is_dst, session_timezone);
		if (found < 0)
			before = 0; /* as PostgreSQL's conversions assume */
		*least = Min(*least, before * USECS_PER_SEC);
		*most = Max(*most, before * USECS_PER_SEC);
	} while (found > 0 && next <= end);
}

/*
 * Where a value may fall among a field's.  Comparing a timestamptz with a local
 * time depends on the zone, and is not even monotonic while clocks change.
 */
static FannRange
locate_value(FannTerm field, Oid field_type, Oid type, Datum value)
{
	FannTerm  key = fann_make_key(field, type, value);
	Timestamp time;
	int64	  least;
	int64	  most;

	if ((field_type == TIMESTAMPTZOID) == (type == TIMESTAMPTZOID) ||
		!IS_VALID_TIMESTAMP(fann_as_timestamp(type, value)))
		return (FannRange) {key, key};

	time = fann_as_timestamp(type, value);
	zone_offsets(time, &least, &most);
	if (type != TIMESTAMPTZOID)
		return (FannRange) {timestamp_key(field, time - most),
							timestamp_key(field, time - least)};
	return (FannRange) {timestamp_key(field, time + least),
						timestamp_key(field, time + most)};
}

/*
 * The keys of the rows whose field may compare with a value as a B-tree
 * strategy says.  An inclusive bound takes in the odd place beyond it, where a
 * number that a cast to float8 would round to the bound may lie.
 */
FannRange
fann_make_range(FannTerm field, Oid field_type, StrategyNumber strategy,
				Oid type, Datum value)
{
	FannRange at = locate_value(field, field_type, type, value);
	FannRange range = {field + 1, field + fann_last_place(precision_of(field))};

	if (strategy >= BTEqualStrategyNumber)
		range.low = (at.low - (strategy != BTGreaterStrategyNumber)) | 1;
	if (strategy <= BTEqualStrategyNumber)
		range.high = (at.high - (strategy == BTLessStrategyNumber)) | 1;
	return range;
}
