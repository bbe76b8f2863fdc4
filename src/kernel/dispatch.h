/*
 * dispatch.h
 *	  Choose the instruction set that the kernels use.
 */
#ifndef FANN_DISPATCH_H
#define FANN_DISPATCH_H

/* Use the best that the CPU has.  Call once, before any kernel. */
extern void fann_choose_kernels(void);

/* "avx512", "avx2", "neon" or "scalar" */
extern const char *fann_kernels_name(void);

#endif
