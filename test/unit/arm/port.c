/*
 * port.c
 *	  Stand-ins for what the units take from libpgport and libpgcommon, of which
 *	  a cross-compiler has no build.
 */
#include "c.h"

#include <math.h>

#include "common/pg_prng.h"

#undef qsort
#undef vfprintf

int
pg_fprintf(FILE *stream, const char *fmt, ...)
{
	va_list arguments;
	int		length;

	va_start(arguments, fmt);
	length = vfprintf(stream, fmt, arguments);
	va_end(arguments);
	return length;
}

int
pg_printf(const char *fmt, ...)
{
	va_list arguments;
	int		length;

	va_start(arguments, fmt);
	length = vfprintf(stdout, fmt, arguments);
	va_end(arguments);
	return length;
}

void
pg_qsort(void *base, size_t nel, size_t elsize,
		 int (*cmp)(const void *, const void *))
{
	qsort(base, nel, elsize, cmp);
}

void
pg_prng_seed(pg_prng_state *state, uint64 seed)
{
	*state = (pg_prng_state) {seed};
}

/* SplitMix64 */
uint64
pg_prng_uint64(pg_prng_state *state)
{
	uint64 bits = state->s0 += UINT64CONST(0x9E3779B97F4A7C15);

	bits = (bits ^ bits >> 30) * UINT64CONST(0xBF58476D1CE4E5B9);
	bits = (bits ^ bits >> 27) * UINT64CONST(0x94D049BB133111EB);
	return bits ^ bits >> 31;
}

uint64
pg_prng_uint64_range(pg_prng_state *state, uint64 rmin, uint64 rmax)
{
	return rmax > rmin ? rmin + pg_prng_uint64(state) % (rmax - rmin + 1) :
						 rmin;
}

double
pg_prng_double(pg_prng_state *state)
{
	return (double) (pg_prng_uint64(state) >> 11) * 0x1p-53;
}

double
pg_prng_double_normal(pg_prng_state *state)
{
	double radius = sqrt(-2 * log(1 - pg_prng_double(state)));

	return radius * sin(2 * M_PI * pg_prng_double(state));
}
