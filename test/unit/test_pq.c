/*
 * test_pq.c
 *	  Product-quantized codes pick the nearest codewords, and score as those do.
 */
#include "c.h"

#include "unit.h"

#include "kernel/pq.h"

static double
distance_to_word(const FannCodebook *book, const float *vector, int first,
				 int word)
{
	double sum = 0;

	for (int i = first; i < first + book->slice_dims; i++)
		sum += pow((double) vector[i] - book->words[i][word], 2);
	return sum;
}

static void
check_nearest(const FannCodebook *book, const float *vector,
			  const float *decoded)
{
	for (int first = 0; first < fann_pq_dims(book); first += book->slice_dims)
	{
		double got = true_l2(vector + first, decoded + first, book->slice_dims);

		for (int word = 0; word < FANN_CODEWORDS; word++)
			CHECK(got <= distance_to_word(book, vector, first, word) * 1.0001,
				  "slice at %d of %d", first, fann_pq_dims(book));
	}
}

static void
test_codebook(int length, int slice_dims)
{
	static FannSignTable table;
	FannCodebook		 book = fann_pq_shape(length, slice_dims);
	int					 dims = fann_pq_dims(&book);
	float				*query = fenced_alloc(dims * sizeof(float));
	float				*vector = fenced_alloc(dims * sizeof(float));
	float				*decoded = fenced_alloc(dims * sizeof(float));
	uint8				*code = fenced_alloc(book.nslices / 2);
	FannSignBlock		*block =
		fenced_alloc(fann_sign_block_size(fann_pq_bits(&book)));
	FannCellTerms  terms = {0};
	FannSignScores scores;
	double		   products[FANN_BLOCK_ROWS];

	CHECK(dims >= length && book.nslices <= FANN_MAX_SLICES, "%d by %d", length,
		  slice_dims);
	book.words = fenced_alloc(dims * sizeof(*book.words));
	for (int i = 0; i < dims; i++)
		fill_normal(book.words[i], FANN_CODEWORDS, 0, 1);
	fill_normal(query, dims, 0, 1);
	for (int row = 0; row < FANN_BLOCK_ROWS; row++)
	{
		fill_normal(vector, dims, 0, 1);
		fann_pq_encode(&book, vector, code, decoded);
		check_nearest(&book, vector, decoded);
		products[row] = true_dot(query, decoded, dims);
		block->bias[row] = 0;
		block->scale[row] = 1;
		for (int byte = 0; byte < book.nslices / 2; byte++)
			block->signs[byte * FANN_BLOCK_ROWS + row] = code[byte];
	}

	fann_pq_fill_table(&book, query, &table);
	fann_score_signs(block, &table, &terms, 0, INFINITY, &scores);
	for (int row = 0; row < FANN_BLOCK_ROWS; row++)
		CHECK(fabs(scores.estimate[row] - products[row]) <= 5 * table.noise,
			  "%d by %d: %g, not %g", length, slice_dims, scores.estimate[row],
			  products[row]);
}

static void
tests(void)
{
	static const int lengths[] = {128, 192, 1088, MAX_DIMS};
	static const int slice_dims[] = {1, 2, 3, 7, 32};

	for (size_t i = 0; i < lengthof(lengths); i++)
	{
		for (size_t j = 0; j < lengthof(slice_dims); j++)
			test_codebook(lengths[i], slice_dims[j]);
	}
}

int
main(void)
{
	return run_with_all_kernels(tests);
}
