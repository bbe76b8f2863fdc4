/*
 * dispatch.h
 *	  Choose the instruction set that the kernels use.
 */
#ifndef FANN_DISPATCH_H
#define FANN_DISPATCH_H

#define FANN_MAX_KERNEL_SETS 3

/* Use the best that the CPU has.  Call before any kernel. */
extern void fann_choose_kernels(void);

/* Of the sets that the CPU can run, slowest first; NULL past the last. */
extern const char *fann_usable_kernels_name(int number);
extern void fann_use_kernels(int number);

/* "avx512", "avx2", "neon" or "scalar" */
extern const char *fann_kernels_name(void);

#endif
