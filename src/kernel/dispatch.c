/*
 * dispatch.c
 *	  Choose an instruction set, and pass each call on to its kernels.
 */
#include "c.h"

#include "kernel/dispatch.h"
#include "kernel/distance.h"
#include "kernel/kernels.h"

const FannKernels *fann_kernels = &fann_scalar_kernels;

int
fann_usable_kernels(const FannKernels *sets[FANN_MAX_KERNEL_SETS])
{
	int count = 0;

	sets[count++] = &fann_scalar_kernels;
#ifdef FANN_X86_KERNELS
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
		sets[count++] = &fann_avx2_kernels;
	if (__builtin_cpu_supports("avx512f") &&
		__builtin_cpu_supports("avx512bw") &&
		__builtin_cpu_supports("avx512dq") &&
		__builtin_cpu_supports("avx512vl"))
		sets[count++] = &fann_avx512_kernels;
#endif
#ifdef FANN_NEON_KERNELS
	sets[count++] = &fann_neon_kernels;
#endif
	return count;
}

void
fann_choose_kernels(void)
{
	const FannKernels *sets[FANN_MAX_KERNEL_SETS];
	int				   count = fann_usable_kernels(sets);

	fann_kernels = sets[count - 1];
}

const char *
fann_usable_kernels_name(int number)
{
	const FannKernels *sets[FANN_MAX_KERNEL_SETS];

	return number < fann_usable_kernels(sets) ? sets[number]->name : NULL;
}

void
fann_use_kernels(int number)
{
	const FannKernels *sets[FANN_MAX_KERNEL_SETS];

	if (number < fann_usable_kernels(sets))
		fann_kernels = sets[number];
}

const char *
fann_kernels_name(void)
{
	return fann_kernels->name;
}

void
fann_encode(const float *vector, int dims, FannCode *code)
{
	fann_kernels->encode(vector, dims, code);
}

void
fann_decode(const FannCode *code, int dims, float *vector)
{
	fann_kernels->decode(code, dims, vector);
}

void
fann_widen_halves(const uint16 *halves, int dims, float *vector)
{
	fann_kernels->widen_halves(halves, dims, vector);
}

float
fann_l2(const float *a, const float *b, int dims)
{
	return fann_kernels->l2(a, b, dims);
}

float
fann_dot(const float *a, const float *b, int dims)
{
	return fann_kernels->dot(a, b, dims);
}

float
fann_code_l2(const float *vector, const FannCode *code, int dims)
{
	return fann_kernels->code_l2(vector, code, dims);
}

float
fann_code_dot(const float *vector, const FannCode *code, int dims)
{
	return fann_kernels->code_dot(vector, code, dims);
}

void
fann_codes_l2(const float *vector, const FannCode *const *codes, int count,
			  int dims, float *results)
{
	fann_kernels->codes_l2(vector, codes, count, dims, results);
}

void
fann_round(const float *vector, int dims, FannRounded *rounded)
{
	fann_kernels->round(vector, dims, rounded);
}

FannMoments
fann_code_moments(const FannCode *code, int dims)
{
	return fann_kernels->code_moments(code, dims);
}

void
fann_score_rounded(const FannRounded *rounded, bool by_product,
				   const void *codes, const FannMoments *moments,
				   const uint16 *numbers, int count, float *scores)
{
	fann_kernels->score_rounded(rounded, by_product, codes, moments, numbers,
								count, scores);
}

void
fann_rotate(const float *vector, int dims, float *rotated)
{
	fann_kernels->rotate(vector, dims, rotated);
}

float
fann_take_signs(const float *rotated, int bits, uint8 *signs)
{
	return fann_kernels->take_signs(rotated, bits, signs);
}

float
fann_signs_dot(const uint8 *signs, const float *rotated, int bits)
{
	return fann_kernels->signs_dot(signs, rotated, bits);
}

void
fann_fill_sign_table(const float *rotated, int bits, FannSignTable *table)
{
	fann_kernels->fill_sign_table(rotated, bits, table);
}

uint32
fann_score_signs(const FannSignBlock *block, const FannSignTable *table,
				 const FannCellTerms *cells, uint32 cell_mask, float limit,
				 FannSignScores *scores)
{
	return fann_kernels->score_signs(block, table, cells, cell_mask, limit,
									 scores);
}
