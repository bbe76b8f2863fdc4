/*
 * kernels.h
 *	  The routines that exist once per instruction set.  Private to this folder.
 *
 * Their logic is written once, in the *_impl.h templates.  A file for each
 * instruction set supplies a few primitives and instantiates the templates.
 */
#ifndef FANN_KERNELS_H
#define FANN_KERNELS_H

#include "kernel/code.h"
#include "kernel/dispatch.h"
#include "kernel/rounded.h"
#include "kernel/signs.h"

#if defined(__x86_64__)
#define FANN_X86_KERNELS
#elif defined(__aarch64__) && defined(__ARM_NEON) && !defined(WORDS_BIGENDIAN)
#define FANN_NEON_KERNELS
#endif

/* Members without a comment are the public functions of the same name. */
typedef struct FannKernels
{
	const char *name;

	void (*encode)(const float *vector, int dims, FannCode *code);
	void (*decode)(const FannCode *code, int dims, float *vector);
	void (*widen_halves)(const uint16 *halves, int dims, float *vector);

	float (*l2)(const float *a, const float *b, int dims);
	float (*dot)(const float *a, const float *b, int dims);
	float (*code_l2)(const float *vector, const FannCode *code, int dims);
	float (*code_dot)(const float *vector, const FannCode *code, int dims);
	void (*codes_l2)(const float *vector, const FannCode *const *codes,
					 int count, int dims, float *results);

	/* results[i * nb + j] is the squared L2 distance from a[i] to b[j]. */
	void (*cross_l2)(const float *const *a, int na, const float *const *b,
					 int nb, int dims, float *results);

	/* result = a + weight * b, where result may be a or b. */
	void (*add_scaled)(const float *a, float weight, const float *b, int dims,
					   float *result);

	/* A layer of a FannNetwork: ninputs is even, and 32 divides nunits. */
	void (*apply_layer)(const float *inputs, int ninputs, const float *weights,
						int nunits, float *outputs);

	void (*round)(const float *vector, int dims, FannRounded *rounded);
	FannMoments (*code_moments)(const FannCode *code, int dims);
	void (*score_rounded)(const FannRounded *rounded, bool by_product,
						  const void *codes, const FannMoments *moments,
						  const uint16 *numbers, int count, float *scores);

	void (*rotate)(const float *vector, int dims, float *rotated);
	float (*take_signs)(const float *rotated, int bits, uint8 *signs);
	float (*signs_dot)(const uint8 *signs, const float *rotated, int bits);
	void (*fill_sign_table)(const float *rotated, int bits,
							FannSignTable *table);
	uint32 (*score_signs)(const FannSignBlock *block,
						  const FannSignTable *table,
						  const FannCellTerms *cells, uint32 cell_mask,
						  float limit, FannSignScores *scores);

	/* The mask that score_signs would have returned for another limit. */
	uint32 (*rows_within)(const FannSignScores *scores, float limit);
} FannKernels;

extern const FannKernels fann_scalar_kernels;
#ifdef FANN_X86_KERNELS
extern const FannKernels fann_avx2_kernels;
extern const FannKernels fann_avx512_kernels;
#endif
#ifdef FANN_NEON_KERNELS
extern const FannKernels fann_neon_kernels;
#endif

/* The set in use. */
extern const FannKernels *fann_kernels;

/* List the sets that this CPU can run, slowest first, and count them. */
extern int fann_usable_kernels(const FannKernels *sets[FANN_MAX_KERNEL_SETS]);

#endif
