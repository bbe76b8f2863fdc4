/*
 * unit.h
 *	  What the unit tests share.
 */
#ifndef FANN_UNIT_H
#define FANN_UNIT_H

#include <float.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/pg_prng.h"

#include "kernel/dispatch.h"
#include "kernel/kernels.h"

#define MAX_DIMS 16000

/* Exit unless the condition holds.  The rest describes the case, as printf. */
#define CHECK(condition, ...) \
	do \
	{ \
		if (!(condition)) \
		{ \
			fprintf(stderr, "%s:%d: %s: failed: %s\n", __FILE__, __LINE__, \
					fann_kernels_name(), #condition); \
			fprintf(stderr, __VA_ARGS__); \
			fprintf(stderr, "\n"); \
			exit(1); \
		} \
	} while (0)

static pg_prng_state prng;

static inline double
normal(void)
{
	return pg_prng_double_normal(&prng);
}

static inline int
random_below(int limit)
{
	return (int) pg_prng_uint64_range(&prng, 0, limit - 1);
}

static inline void
fill_normal(float *vector, int dims, double mean, double deviation)
{
	for (int i = 0; i < dims; i++)
		vector[i] = (float) (mean + deviation * normal());
}

static inline double
true_l2(const float *a, const float *b, int dims)
{
	double sum = 0;

	for (int i = 0; i < dims; i++)
		sum += ((double) a[i] - b[i]) * ((double) a[i] - b[i]);
	return sum;
}

static inline double
true_dot(const float *a, const float *b, int dims)
{
	double sum = 0;

	for (int i = 0; i < dims; i++)
		sum += (double) a[i] * b[i];
	return sum;
}

/*
 * Memory full of junk that ends at an inaccessible page.  This catches overruns
 * by masked loads and stores, which sanitizers do not see.
 */
static inline void *
fenced_alloc(size_t size)
{
	size_t page = sysconf(_SC_PAGESIZE);
	size_t usable = TYPEALIGN(page, size);
	char  *start = mmap(NULL, usable + page, PROT_READ | PROT_WRITE,
						MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED && mprotect(start + usable, page, PROT_NONE) == 0,
		  "could not map %zu bytes", size);
	memset(start, 0xFF, usable);
	return start + usable - size;
}

static inline void
fenced_free(void *memory, size_t size)
{
	size_t page = sysconf(_SC_PAGESIZE);
	size_t usable = TYPEALIGN(page, size);

	munmap((char *) memory + size - usable, usable + page);
}

/* Try every remainder of every register width, and some long vectors. */
static inline void
for_many_dims(void (*test)(int dims))
{
	static const int long_ones[] = {100, 128,  129,	 192,  384,	  769,
									960, 1536, 2048, 2049, 15999, MAX_DIMS};

	for (int dims = 1; dims <= 66; dims++)
		test(dims);
	for (size_t i = 0; i < lengthof(long_ones); i++)
		test(long_ones[i]);
}

/* Run the tests on the same data with each instruction set that the CPU has. */
static inline int
run_with_all_kernels(void (*tests)(void))
{
	const FannKernels *sets[FANN_MAX_KERNEL_SETS];
	int				   count = fann_usable_kernels(sets);

	for (int i = 0; i < count; i++)
	{
		fann_kernels = sets[i];
		pg_prng_seed(&prng, 1);
		tests();
		printf("ok %s\n", fann_kernels_name());
	}
	return 0;
}

#endif
