/*
 * test_signs.c
 *	  1-bit codes score as specified, and estimate as RaBitQ predicts.
 */
#include "c.h"

#include "unit.h"

#define NCELLS 8

static double
true_signs_dot(const FannSignBlock *block, int row, const float *query,
			   int bits)
{
	double sum = 0;

	for (int i = 0; i < bits; i++)
		sum += block->signs[i / 8 * FANN_BLOCK_ROWS + row] >> i % 8 & 1 ?
				   query[i] :
				   -query[i];
	return sum;
}

/* Returns the sum of magnitudes. */
static float
put_signs(FannSignBlock *block, int row, const float *rotated, int bits)
{
	uint8 signs[FANN_MAX_SIGN_BITS / 8];
	float magnitude = fann_take_signs(rotated, bits, signs);

	for (int i = 0; i < bits / 8; i++)
		block->signs[i * FANN_BLOCK_ROWS + row] = signs[i];
	return magnitude;
}

static void
test_taking_signs(int bits)
{
	float *vector = fenced_alloc(bits * sizeof(float));
	uint8 *signs = fenced_alloc(bits / 8);
	double magnitude = 0;
	double dot = 0;
	float  got;

	fill_normal(vector, bits, 0, 1);
	vector[1] = 0.0f;
	vector[2] = -0.0f;
	got = fann_take_signs(vector, bits, signs);
	for (int i = 0; i < bits; i++)
	{
		CHECK((signs[i / 8] >> i % 8 & 1) == (vector[i] >= 0), "bit %d", i);
		magnitude += fabsf(vector[i]);
	}
	CHECK(fabs(got - magnitude) < 1e-5 * magnitude, "%d bits", bits);

	fill_normal(vector, bits, 0, 1);
	for (int i = 0; i < bits; i++)
		dot += signs[i / 8] >> i % 8 & 1 ? vector[i] : -vector[i];
	CHECK(fabs(fann_signs_dot(signs, vector, bits) - dot) < 1e-6 * bits,
		  "%d bits", bits);

	fenced_free(vector, bits * sizeof(float));
	fenced_free(signs, bits / 8);
}

/* Row 0 agrees with the query and row 1 opposes it, for the extreme sums. */
static void
fill_block(FannSignBlock *block, const float *query, int bits, int ncells)
{
	float vector[FANN_MAX_SIGN_BITS];

	for (int row = 0; row < FANN_BLOCK_ROWS; row++)
	{
		for (int i = 0; i < bits; i++)
			vector[i] = row == 0 ? query[i] :
						row == 1 ? -query[i] :
								   (float) normal();
		put_signs(block, row, vector, bits);
		/* These lie out of range until masked. */
		block->cells[row] = (uint16) (40003 + row * ncells / FANN_BLOCK_ROWS);
		block->bias[row] = (float) normal();
		block->scale[row] = (float) normal();
	}
}

static void
check_scores(int bits, int ncells, double mean, double deviation)
{
	FannSignBlock *block = fenced_alloc(fann_sign_block_size(bits));
	float		  *query = fenced_alloc(bits * sizeof(float));
	FannCellTerms  cells[NCELLS];
	FannSignTable  table;
	FannSignScores scores;
	FannSignScores scalar;
	double		   tolerance;
	float		   limit;
	uint32		   passed;

	fill_normal(query, bits, mean, deviation);
	fill_block(block, query, bits, ncells);
	for (int i = 0; i < NCELLS; i++)
		cells[i] = (FannCellTerms) {(float) (100 * normal()), (float) i};

	fann_fill_sign_table(query, bits, &table);
	/* The entries for a constant query all round the same way. */
	tolerance = deviation > 0 ? 5 * table.noise : table.step * bits / 8.0;

	fann_scalar_kernels.score_signs(block, &table, cells, NCELLS - 1, 0,
									&scalar);
	fann_score_signs(block, &table, cells, NCELLS - 1, 0, &scores);
	limit = scores.lower[random_below(FANN_BLOCK_ROWS)];
	passed = fann_score_signs(block, &table, cells, NCELLS - 1, limit, &scores);
	CHECK(passed >> FANN_BLOCK_ROWS == 0 &&
			  passed == fann_kernels->rows_within(&scores, limit),
		  "mask %#x", passed);

	for (int row = 0; row < FANN_BLOCK_ROWS; row++)
	{
		const FannCellTerms *terms = &cells[block->cells[row] % NCELLS];
		double				 scale = block->scale[row];
		double expected = terms->base + block->bias[row] +
						  scale * true_signs_dot(block, row, query, bits);
		double rounding = 1e-4 + 1e-6 * fabs(scale * table.offset);

		CHECK(fabs(scores.estimate[row] - expected) <=
				  fabs(scale) * tolerance + rounding,
			  "%d bits, row %d, deviation %g", bits, row, deviation);
		CHECK(fabsf(scores.estimate[row] - scalar.estimate[row]) <= rounding,
			  "%d bits, row %d", bits, row);
		CHECK(fabs(scores.estimate[row] - fabs(scale) * terms->spread -
				   scores.lower[row]) <= rounding,
			  "%d bits, row %d", bits, row);
		CHECK((passed >> row & 1) == (scores.lower[row] <= limit),
			  "%d bits, row %d", bits, row);
	}
	fenced_free(block, fann_sign_block_size(bits));
	fenced_free(query, bits * sizeof(float));
}

/* Errors, each divided by its predicted standard deviation. */
typedef struct Errors
{
	double sum;
	double squares;
	int	   count;
} Errors;

static void
add_error(Errors *errors, double error)
{
	errors->sum += error;
	errors->squares += error * error;
	errors->count++;
}

static void
check_errors(const Errors *errors, const char *what, int dims)
{
	double mean = errors->sum / errors->count;
	double deviation = sqrt(errors->squares / errors->count);

	CHECK(fabs(mean) < 0.15 && fabs(deviation - 1) < 0.1,
		  "%s at %d dims: mean %g, deviation %g", what, dims, mean, deviation);
}

/* The rotation is fixed, so each trial draws a new pair of similar vectors. */
static void
test_estimator(int dims)
{
	static float   query[MAX_DIMS];
	static float   vector[MAX_DIMS];
	int			   length = fann_rotated_dims(dims);
	int			   bits = fann_sign_bits(dims);
	FannSignBlock *block = calloc(1, fann_sign_block_size(bits));
	FannCellTerms  no_terms = {0};
	Errors		   estimating = {0};
	Errors		   rounding = {0};

	CHECK(block != NULL, "out of memory");
	for (int trial = 0; trial < 1000; trial++)
	{
		int			   row = trial % FANN_BLOCK_ROWS;
		FannSignTable  table;
		FannSignScores scores;
		double		   dot;
		double		   square;
		double		   across;
		double		   magnitude;
		double		   cosine;
		double		   product;

		fill_normal(query, dims, 0, 1);
		for (int i = 0; i < dims; i++)
			vector[i] = (float) (query[i] + normal());
		dot = true_dot(query, vector, dims);
		square = true_dot(vector, vector, dims);
		across = true_dot(query, query, dims) * square - dot * dot;

		fann_rotate(query, dims, query);
		fann_rotate(vector, dims, vector);
		magnitude = put_signs(block, row, vector, bits);
		cosine = magnitude / sqrt(bits * square);
		block->scale[row] = 1;
		fann_fill_sign_table(query, bits, &table);
		fann_score_signs(block, &table, &no_terms, 0, 0, &scores);

		product = true_signs_dot(block, row, query, bits);
		add_error(&rounding, (scores.estimate[row] - product) / table.noise);
		add_error(
			&estimating,
			(scores.estimate[row] * square / magnitude - dot) /
				sqrt(across * (1 / (cosine * cosine) - 1) / (length - 1)));
	}
	check_errors(&rounding, "rounding", dims);
	check_errors(&estimating, "estimating", dims);
	free(block);
}

static void
tests(void)
{
	for (int bits = FANN_MIN_SIGN_BITS; bits <= FANN_MAX_SIGN_BITS; bits += 64)
	{
		test_taking_signs(bits);
		for (int ncells = 1; ncells <= FANN_BLOCK_ROWS; ncells *= 2)
			check_scores(bits, ncells, 0, 1);
		check_scores(bits, 1, 0, 0);
		check_scores(bits, 1, 1, 0);
		check_scores(bits, 1, 0, 1e-41);
		check_scores(bits, 1, 0, FANN_MAX_COORDINATE);
	}
	test_estimator(100);
	test_estimator(384);
	test_estimator(3000);
}

int
main(void)
{
	return run_with_all_kernels(tests);
}
