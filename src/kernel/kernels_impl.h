/*
 * kernels_impl.h
 *	  Instantiate every kernel for one instruction set.
 *
 * The including file defines KERNELS and KERNELS_NAME for the resulting table,
 * includes lanes_impl.h, and defines the primitives that are declared there.
 */
#include "kernel/code_impl.h"
#include "kernel/distance_impl.h"
#include "kernel/kernels.h"
#include "kernel/network_impl.h"
#include "kernel/rotate_impl.h"
#include "kernel/rounded_impl.h"
#include "kernel/signs_impl.h"

const FannKernels KERNELS = {
	.name = KERNELS_NAME,
	.encode = encode,
	.decode = decode,
	.widen_halves = widen_halves,
	.l2 = l2,
	.dot = dot,
	.code_l2 = code_l2,
	.code_dot = code_dot,
	.codes_l2 = codes_l2,
	.cross_l2 = cross_l2,
	.add_scaled = add_scaled,
	.apply_layer = apply_layer,
	.round = round_vector,
	.code_moments = code_moments,
	.score_rounded = score_rounded,
	.rotate = rotate,
	.take_signs = take_signs,
	.signs_dot = signs_dot,
	.fill_sign_table = fill_sign_table,
	.score_signs = score_signs,
	.rows_within = rows_within,
};
