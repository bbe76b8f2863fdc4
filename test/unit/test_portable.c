/*
 * test_portable.c
 *	  Every instruction set, on every architecture, stores the same bytes.
 *
 * Only sums differ, such as a code's error, since each adds in its own order;
 * and a level that is within a rounding of the next, which none here is.
 */
#include "c.h"

#include "unit.h"

static uint32 numbers;
static uint32 code_digest;
static uint32 rotation_digest;
static uint32 sign_digest;

/* FNV-1a */
static void
add_to_digest(uint32 *digest, const void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		*digest = (*digest ^ ((const uint8 *) bytes)[i]) * 16777619;
}

/* From integers alone, so that no library has a say. */
static float
next_coordinate(void)
{
	numbers = numbers * 1664525 + 1013904223;
	return (float) ((int32) (numbers >> 20) - 2048) / 1024;
}

static void
digest_vector(int dims)
{
	static float vector[MAX_DIMS];
	FannCode	*code = fenced_alloc(fann_code_size(dims));
	uint8		 signs[FANN_MAX_SIGN_BITS / 8];

	for (int i = 0; i < dims; i++)
		vector[i] = next_coordinate();

	fann_encode(vector, dims, code);
	code->error = 0;
	add_to_digest(&code_digest, code, fann_code_size(dims));
	fenced_free(code, fann_code_size(dims));

	fann_rotate(vector, dims, vector);
	add_to_digest(&rotation_digest, vector,
				  fann_rotated_dims(dims) * sizeof(float));
	fann_take_signs(vector, fann_sign_bits(dims), signs);
	add_to_digest(&sign_digest, signs, fann_sign_bits(dims) / 8);
}

static void
tests(void)
{
	numbers = code_digest = rotation_digest = sign_digest = 1;
	for_many_dims(digest_vector);

	/* If these change, so must the format's version. */
	CHECK(code_digest == 0x97D7A5B3, "got 0x%08X", code_digest);
	CHECK(rotation_digest == 0xFC340BD5, "got 0x%08X", rotation_digest);
	CHECK(sign_digest == 0x9D8B2D9A, "got 0x%08X", sign_digest);
}

int
main(void)
{
	return run_with_all_kernels(tests);
}
