/*
 * signs.h
 *	  1-bit RaBitQ codes: the signs of a randomly rotated vector.
 *
 * Codes are packed sixteen to a block and scanned four bits at a time through
 * lookup tables, which fit the byte shuffle of every SIMD instruction set.
 */
#ifndef FANN_SIGNS_H
#define FANN_SIGNS_H

#define FANN_BLOCK_ROWS	   16
#define FANN_MIN_SIGN_BITS 128
#define FANN_MAX_SIGN_BITS 2048

/* Length of a rotated vector.  Short ones are padded, to get more signs. */
static inline int
fann_rotated_dims(int dims)
{
	return Max((int) TYPEALIGN(64, dims), FANN_MIN_SIGN_BITS);
}

/* A code keeps the signs of this many leading rotated coordinates. */
static inline int
fann_sign_bits(int dims)
{
	return Min(fann_rotated_dims(dims), FANN_MAX_SIGN_BITS);
}

/*
 * Apply the rotation, an orthogonal map that depends on dims alone and is
 * part of the storage format.  rotated takes fann_rotated_dims(dims) floats,
 * and may be the same as vector.
 */
extern void fann_rotate(const float *vector, int dims, float *rotated);

/*
 * Write bits / 8 bytes: bit i % 8 of byte i / 8 is set if rotated[i] >= 0.
 * Returns the sum of those coordinates' magnitudes.
 */
extern float fann_take_signs(const float *rotated, int bits, uint8 *signs);

/* The inner product of a vector with signs, read as +1 and -1. */
extern float fann_signs_dot(const uint8 *signs, const float *rotated, int bits);

/* Sixteen rows' codes.  Stored on disk, aligned to four bytes only. */
typedef struct FannSignBlock
{
	uint32 rows[FANN_BLOCK_ROWS];
	uint16 cells[FANN_BLOCK_ROWS];
	float  bias[FANN_BLOCK_ROWS];
	float  scale[FANN_BLOCK_ROWS];
	uint8  signs[FLEXIBLE_ARRAY_MEMBER]; /* [byte of the code][row] */
} FannSignBlock;

static inline size_t
fann_sign_block_size(int bits)
{
	return offsetof(FannSignBlock, signs) + (size_t) bits / 8 * FANN_BLOCK_ROWS;
}

/*
 * A rotated query, as a table per four coordinates of their inner product with
 * each pattern of signs.  The inner product with a whole code is about
 * offset + step * (the sum of its entries).  Entries are below 128, so that two
 * add up within a byte.  The table for the low four bits of a code's byte i is
 * at entries[16 * i], and that for the high four FANN_HIGH_ENTRIES further on.
 */
#define FANN_HIGH_ENTRIES (FANN_MAX_SIGN_BITS / 8 * 16)

typedef struct FannSignTable
{
	int	  bits;
	float offset;
	float step;
	float noise; /* standard deviation of the rounding error */
	uint8 entries[FANN_MAX_SIGN_BITS / 4 * 16];
} FannSignTable;

extern void fann_fill_sign_table(const float *rotated, int bits,
								 FannSignTable *table);

/* What the rows of one cell have in common, for one query. */
typedef struct FannCellTerms
{
	float base;
	float spread;
} FannCellTerms;

/* One block's scores. */
typedef struct FannSignScores
{
	/* base + bias + scale * (inner product of the signs and the query) */
	float estimate[FANN_BLOCK_ROWS];
	/* estimate - |scale| * spread */
	float lower[FANN_BLOCK_ROWS];
} FannSignScores;

/*
 * Score a block, and return the mask of its rows with lower <= limit.  A row's
 * terms are cells[its cell & cell_mask], so a damaged block reads in bounds.
 */
extern uint32 fann_score_signs(const FannSignBlock *block,
							   const FannSignTable *table,
							   const FannCellTerms *cells, uint32 cell_mask,
							   float limit, FannSignScores *scores);

#endif
