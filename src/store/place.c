/*
 * place.c
 *	  Give values their places: whole numbers in the same order.
 *
 * Places never descend as values ascend.  An even place stands for exactly one
 * value, and an odd one for all that lie between its neighbours, so < and <=
 * can be told apart for round values.
 *
 * Whatever is a number gets the place of its first decimal digits.  Decimal,
 * because 9.99 should be round, and because integers, floats and numerics then
 * agree without a cast, which could fail.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "common/shortest_dec.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"
#include "varatt.h"

#include "store/place.h"

/* Numbers from 1e-64 to 1e64 are told apart. */
#define MAX_EXPONENT 64

/* A Decimal's digits stop growing here, which is past any precision. */
#define ENOUGH_DIGITS UINT64CONST(100000000000000)

/* numeric's binary format. */
#define NUMERIC_BASE_DIGITS	  4
#define NUMERIC_BASE		  10000
#define NUMERIC_NEGATIVE	  0x4000
#define NUMERIC_NAN			  0xC000
#define NUMERIC_INFINITY	  0xD000
#define NUMERIC_LESS_INFINITY 0xF000

/* Longer intervals would overflow as microseconds. */
#define MAX_INTERVAL_DAYS 100000000

/* With at most 15 digits, round values are distinct as float8. */
const FannPrecision fann_column_precision = {56, 14, ENOUGH_DIGITS};
const FannPrecision fann_path_precision = {40, 9, 1000000000};

/* digits * 10^exponent, or a little farther from zero if inexact. */
typedef struct Decimal
{
	bool   negative;
	uint64 digits;
	int	   exponent;
	bool   inexact;
} Decimal;

static uint64
infinite_place(const FannPrecision *precision, bool negative)
{
	return negative ? 2 : fann_last_place(precision) - 3;
}

static uint64
nan_place(const FannPrecision *precision)
{
	return fann_last_place(precision) - 1;
}

static uint64
decimal_place(const FannPrecision *precision, Decimal number)
{
	uint64 zero = UINT64CONST(1) << (precision->bits - 1);
	uint64 least = precision->limit / 10;
	uint64 per_order = precision->limit - least;
	uint64 magnitude;
	int	   order;

	if (number.digits == 0)
		return zero;
	for (; number.digits >= precision->limit; number.exponent++)
	{
		number.inexact |= number.digits % 10 != 0;
		number.digits /= 10;
	}
	for (; number.digits < least; number.exponent--)
		number.digits *= 10;

	/* Leave no gap between orders of magnitude: neighbours must be adjacent. */
	order = MAX_EXPONENT + number.exponent + precision->ndigits;
	if (order < 0)
		magnitude = 1;
	else if (order >= 2 * MAX_EXPONENT)
		magnitude = 2 * (per_order * 2 * MAX_EXPONENT) + 1;
	else
		magnitude = 2 * (per_order * order + number.digits - least + 1) +
					number.inexact;
	return number.negative ? zero - magnitude : zero + magnitude;
}

static uint64
integer_place(const FannPrecision *precision, int64 value)
{
	return decimal_place(
		precision,
		(Decimal) {value < 0, value < 0 ? -(uint64) value : (uint64) value});
}

/* Append a digit, of base 10^width, that stands before the decimal point. */
static void
append_digit(Decimal *number, uint64 digit, uint64 base, int width)
{
	if (number->digits < ENOUGH_DIGITS)
		number->digits = number->digits * base + digit;
	else
	{
		number->exponent += width;
		number->inexact |= digit != 0;
	}
}

/* The shortest decimals that read back as floats are in the floats' order. */
static uint64
float_place(const FannPrecision *precision, double value)
{
	char		text[DOUBLE_SHORTEST_DECIMAL_LEN];
	Decimal		number = {value < 0};
	bool		in_fraction = false;
	const char *next;

	if (isnan(value))
		return nan_place(precision);
	if (isinf(value))
		return infinite_place(precision, value < 0);

	double_to_shortest_decimal_buf(fabs(value), text);
	for (next = text; *next != '\0' && *next != 'e'; next++)
	{
		if (*next == '.')
			in_fraction = true;
		else
		{
			append_digit(&number, *next - '0', 10, 1);
			number.exponent -= in_fraction;
		}
	}
	if (*next == 'e')
		number.exponent += pg_strtoint32(next + 1);
	return decimal_place(precision, number);
}

/* Unlike its text, a numeric's binary form is short even for 1e100000. */
static uint64
numeric_place(const FannPrecision *precision, Datum value)
{
	bytea *sent = DatumGetByteaP(DirectFunctionCall1(numeric_send, value));
	StringInfoData message = {.data = VARDATA(sent),
							  .len = (int) (VARSIZE(sent) - VARHDRSZ)};
	int			   ndigits = (int) pq_getmsgint(&message, 2);
	int			   weight = (int16) pq_getmsgint(&message, 2);
	unsigned	   sign = pq_getmsgint(&message, 2);
	Decimal number = {.negative = sign == NUMERIC_NEGATIVE,
					  .exponent = (weight + 1 - ndigits) * NUMERIC_BASE_DIGITS};

	pq_getmsgint(&message, 2); /* the display scale */
	for (int i = 0; i < ndigits; i++)
		append_digit(&number, pq_getmsgint(&message, 2), NUMERIC_BASE,
					 NUMERIC_BASE_DIGITS);
	pfree(sent);

	if (sign == NUMERIC_NAN)
		return nan_place(precision);
	if (sign == NUMERIC_INFINITY || sign == NUMERIC_LESS_INFINITY)
		return infinite_place(precision, sign == NUMERIC_LESS_INFINITY);
	return decimal_place(precision, number);
}

/* Dates that no timestamp reaches all come just before infinity. */
Timestamp
fann_as_timestamp(Oid type, Datum value)
{
	int		  overflow;
	Timestamp result;

	if (type != DATEOID)
		return DatumGetTimestamp(value);
	result = date2timestamp_opt_overflow(DatumGetDateADT(value), &overflow);
	return overflow ? DT_NOEND - 1 : result;
}

static uint64
timestamp_place(const FannPrecision *precision, Timestamp value)
{
	if (TIMESTAMP_NOT_FINITE(value))
		return infinite_place(precision, TIMESTAMP_IS_NOBEGIN(value));
	return integer_place(precision, value);
}

/* Intervals compare by their length, with months of 30 days. */
static int64
interval_length(const Interval *interval)
{
	int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day +
				 interval->time / USECS_PER_DAY;
	int64 rest = interval->time % USECS_PER_DAY;

	if (rest < 0)
	{
		days--;
		rest += USECS_PER_DAY;
	}
	if (days < -MAX_INTERVAL_DAYS || days > MAX_INTERVAL_DAYS)
		return days < 0 ? PG_INT64_MIN : PG_INT64_MAX;
	return days * USECS_PER_DAY + rest;
}

/* The first bytes.  Padding with zeroes makes those at the end ambiguous. */
static uint64
bytes_place(const FannPrecision *precision, const void *data, int length)
{
	const uint8 *bytes = data;
	int			 width = precision->bits / BITS_PER_BYTE;
	uint64		 place = 0;

	for (int i = 0; i < width; i++)
		place = place << BITS_PER_BYTE | (i < length ? bytes[i] : 0);
	return place | (length == 0 || length > width || bytes[length - 1] == 0);
}

static uint64
string_place(const FannPrecision *precision, Oid type, Datum value)
{
	struct varlena *string = PG_DETOAST_DATUM_PACKED(value);
	int				length = (int) VARSIZE_ANY_EXHDR(string);

	if (type == BPCHAROID)
		length = bpchartruelen(VARDATA_ANY(string), length);
	return bytes_place(precision, VARDATA_ANY(string), length);
}

uint64
fann_place_of(const FannPrecision *precision, Oid type, Datum value)
{
	switch (type)
	{
		case INT2OID:
			return integer_place(precision, DatumGetInt16(value));
		case INT4OID:
			return integer_place(precision, DatumGetInt32(value));
		case INT8OID:
		case TIMEOID:
		case MONEYOID:
			return integer_place(precision, DatumGetInt64(value));
		case FLOAT4OID:
			return float_place(precision, DatumGetFloat4(value));
		case FLOAT8OID:
			return float_place(precision, DatumGetFloat8(value));
		case NUMERICOID:
			return numeric_place(precision, value);
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return timestamp_place(precision, fann_as_timestamp(type, value));
		case TIMETZOID:
			/* Never even, since the zone breaks ties. */
			return 1 | integer_place(precision,
									 DatumGetTimeTzADTP(value)->time +
										 DatumGetTimeTzADTP(value)->zone *
											 USECS_PER_SEC);
		case INTERVALOID:
			return integer_place(precision,
								 interval_length(DatumGetIntervalP(value)));
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case BYTEAOID:
			return string_place(precision, type, value);
		case UUIDOID:
			return bytes_place(precision, DatumGetUUIDP(value), UUID_LEN);
		default:
			elog(ERROR, "type %u has no scale", type);
	}
}
