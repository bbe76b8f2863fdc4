/*
 * code.h
 *	  The 8-bit code of a vector.
 *
 * A code has its own offset and step, so it means the same wherever it is
 * stored: a merge copies it as it is, and errors never add up.
 */
#ifndef FANN_CODE_H
#define FANN_CODE_H

/* Coordinate i decodes to offset + step * levels[i].  Stored on disk. */
typedef struct FannCode
{
	float offset;
	float step;
	float error; /* never less than |vector - decoded| */
	uint8 levels[FLEXIBLE_ARRAY_MEMBER];
} FannCode;

/* Codes are stored end to end at this stride. */
static inline size_t
fann_code_size(int dims)
{
	return TYPEALIGN(sizeof(float), offsetof(FannCode, levels) + dims);
}

static inline FannCode *
fann_code_at(const void *codes, int dims, size_t position)
{
	return (FannCode *) ((const char *) codes +
						 position * fann_code_size(dims));
}

/* Past this magnitude, a float4 sum of squares could overflow. */
#define FANN_MAX_COORDINATE 1e15f

/*
 * The coordinates must be within FANN_MAX_COORDINATE.  The error allows for
 * the rounding of every kernel's way of decoding.  Padding is zeroed.
 */
extern void fann_encode(const float *vector, int dims, FannCode *code);
extern void fann_decode(const FannCode *code, int dims, float *vector);

/* Widen IEEE half-precision numbers, as stored in a halfvec. */
extern void fann_widen_halves(const uint16 *halves, int dims, float *vector);

#endif
