/*
 * test_kmeans.c
 *	  k-means finds planted clusters, balances cells, and survives poor samples.
 */
#include "c.h"

#include "unit.h"

#include "kernel/kmeans.h"

#define MAX_CELLS 300

typedef struct Trial
{
	int	   dims;
	int	   count;
	float *vectors;

	/* Set by train() */
	void	   *workspace;
	size_t		size;
	FannKmeans *kmeans;
	int			ncells;
	int		   *cells;	 /* of each vector */
	int			largest; /* rows in the fullest cell */
} Trial;

static int pauses;

static void
count_pause(void)
{
	pauses++;
}

static Trial
start_trial(int dims, int count)
{
	return (Trial) {.dims = dims,
					.count = count,
					.vectors = fenced_alloc(sizeof(float) * count * dims),
					.cells = fenced_alloc(sizeof(int) * count)};
}

static void
end_trial(Trial *trial)
{
	fenced_free(trial->vectors, sizeof(float) * trial->count * trial->dims);
	fenced_free(trial->cells, sizeof(int) * trial->count);
	fenced_free(trial->workspace, trial->size);
}

static float *
vector_at(const Trial *trial, int row)
{
	return trial->vectors + (size_t) row * trial->dims;
}

static double
cell_distance(const Trial *trial, const float *vector, int cell)
{
	return true_l2(vector, fann_kmeans_centroid(trial->kmeans, cell),
				   trial->dims);
}

static void
check_assignments(const Trial *trial)
{
	int interval = trial->count / 300 + 1;
	int missed = 0;

	for (int row = 0; row < trial->count; row += interval)
	{
		const float *vector = vector_at(trial, row);
		double		 least = INFINITY;

		for (int cell = 0; cell < trial->ncells; cell++)
			least = fmin(least, cell_distance(trial, vector, cell));
		missed += !(cell_distance(trial, vector, trial->cells[row]) <=
					least * 1.0001 + FLT_MIN);
	}
	CHECK(missed <= trial->count / interval / 50,
		  "%d dims, %d cells: %d missed", trial->dims, trial->ncells, missed);
}

/* The same centroids, adopted, give every vector the same cell. */
static void
check_adoption(const Trial *trial)
{
	int			dims = trial->dims;
	size_t		size = MAXALIGN(fann_kmeans_adopted_size(dims, trial->ncells));
	size_t		centroids_size = (size_t) trial->ncells * dims * sizeof(float);
	void	   *workspace = fenced_alloc(size);
	float	   *centroids = fenced_alloc(centroids_size);
	FannKmeans *adopted;

	for (int cell = 0; cell < trial->ncells; cell++)
		memcpy(centroids + (size_t) cell * dims,
			   fann_kmeans_centroid(trial->kmeans, cell), dims * sizeof(float));
	adopted = fann_kmeans_adopt(workspace, dims, centroids, trial->ncells);
	for (int row = 0; row < trial->count; row += trial->count / 300 + 1)
		CHECK(fann_kmeans_assign(adopted, vector_at(trial, row)) ==
				  trial->cells[row],
			  "row %d", row);
	fenced_free(centroids, centroids_size);
	fenced_free(workspace, size);
}

/* Train on all the vectors, and assign them. */
static void
train(Trial *trial, int max_cells)
{
	int	   dims = trial->dims;
	size_t codes_size = trial->count * fann_code_size(dims);
	void  *codes = fenced_alloc(codes_size);
	int	   sizes[MAX_CELLS] = {0};

	for (int row = 0; row < trial->count; row++)
		fann_encode(vector_at(trial, row), dims,
					fann_code_at(codes, dims, row));
	trial->size = MAXALIGN(fann_kmeans_size(dims, trial->count, max_cells));
	trial->workspace = fenced_alloc(trial->size);
	trial->kmeans = fann_kmeans_train(trial->workspace, dims, codes,
									  trial->count, max_cells, count_pause);
	fenced_free(codes, codes_size);

	trial->ncells = fann_kmeans_ncells(trial->kmeans);
	CHECK(trial->ncells >= 1 && trial->ncells <= max_cells, "%d cells",
		  trial->ncells);
	for (int row = 0; row < trial->count; row++)
	{
		int cell = fann_kmeans_assign(trial->kmeans, vector_at(trial, row));

		CHECK(cell >= 0 && cell < trial->ncells, "cell %d", cell);
		trial->cells[row] = cell;
		sizes[cell]++;
		trial->largest = Max(trial->largest, sizes[cell]);
	}
	check_assignments(trial);
	check_adoption(trial);
}

/* Row i belongs to cluster i % nclusters. */
static Trial
plant_clusters(int dims, int count, int nclusters, double mean, double scale,
			   double spread)
{
	Trial trial = start_trial(dims, count);

	fill_normal(trial.vectors, nclusters * dims, mean, scale);
	for (int row = nclusters; row < count; row++)
		for (int i = 0; i < dims; i++)
			vector_at(&trial, row)[i] =
				(float) (vector_at(&trial, row % nclusters)[i] +
						 scale * spread * normal());
	return trial;
}

static void
check_recovered(const Trial *trial, int nclusters)
{
	bool taken[MAX_CELLS] = {0};

	for (int row = 0; row < trial->count; row++)
	{
		int cell = trial->cells[row];

		CHECK(row < nclusters ? !taken[cell] :
								cell == trial->cells[row % nclusters],
			  "%d dims, %d clusters, row %d", trial->dims, nclusters, row);
		taken[cell] = true;
	}
}

static void
test_planted(int dims, int nclusters, double mean, double scale)
{
	Trial trial =
		plant_clusters(dims, nclusters * 24, nclusters, mean, scale, 0.1);

	train(&trial, nclusters);
	check_recovered(&trial, nclusters);
	end_trial(&trial);
}

static void
test_few_distinct(int dims, int count, int distinct)
{
	Trial trial = plant_clusters(dims, count, distinct, 0, 1, 0);

	train(&trial, 100);
	CHECK(trial.ncells == distinct, "%d cells for %d vectors", trial.ncells,
		  distinct);
	check_recovered(&trial, distinct);
	end_trial(&trial);
}

/* Equal vectors cannot be split, and must not use up the others' cells. */
static void
test_many_equal(void)
{
	Trial trial = start_trial(20, 6000);

	fill_normal(trial.vectors, trial.count * trial.dims, 0, 1);
	for (int row = 1; row < 4000; row++)
		memcpy(vector_at(&trial, row), trial.vectors,
			   trial.dims * sizeof(float));
	train(&trial, 80);
	CHECK(trial.ncells >= 75 && trial.largest < 4100, "%d cells, largest %d",
		  trial.ncells, trial.largest);
	end_trial(&trial);
}

/* Half the rows are packed tightly, and plain k-means gives them one cell. */
static void
test_balance(int dims, int ncells)
{
	Trial trial = start_trial(dims, ncells * 32);

	for (int row = 0; row < trial.count; row++)
		fill_normal(vector_at(&trial, row), dims, 0, row % 2 ? 1 : 0.01);
	train(&trial, ncells);
	CHECK(trial.ncells >= ncells * 0.95 && trial.largest <= 4 * 32,
		  "%d dims: %d cells, largest %d", dims, trial.ncells, trial.largest);
	end_trial(&trial);
}

static void
test_order_and_repeatability(void)
{
	Trial  trial = start_trial(4, 8000);
	Trial  again = start_trial(4, 8000);
	double adjacent = 0;
	double any = 0;

	fill_normal(trial.vectors, trial.count * trial.dims, 0, 1);
	memcpy(again.vectors, trial.vectors,
		   sizeof(float) * trial.count * trial.dims);
	pauses = 0;
	train(&trial, MAX_CELLS);
	CHECK(pauses > 0, "never paused");
	train(&again, MAX_CELLS);
	CHECK(memcmp(trial.cells, again.cells, sizeof(int) * trial.count) == 0,
		  "results differ");

	for (int cell = 1; cell < trial.ncells; cell++)
	{
		const float *centroid = fann_kmeans_centroid(trial.kmeans, cell);

		adjacent += cell_distance(&trial, centroid, cell - 1);
		any += cell_distance(&trial, centroid, random_below(trial.ncells));
	}
	CHECK(adjacent < any / 2, "%g against %g", adjacent, any);
	end_trial(&trial);
	end_trial(&again);
}

/* Squared distances underflow to zero, so any answer will do. */
static void
test_denormals(void)
{
	Trial trial = plant_clusters(9, 500, 10, 0, 1e-40, 0.1);

	train(&trial, 10);
	end_trial(&trial);
}

static void
tests(void)
{
	test_planted(16, 1, 0, 1);
	test_planted(16, 20, 0, 1);
	test_planted(33, 150, 0, 1);
	test_planted(100, 70, 1e5, 1);
	test_planted(100, 70, 0, 1e-12);
	test_planted(2100, 66, 0, 1e14);
	test_few_distinct(1, 1, 1);
	test_few_distinct(MAX_DIMS, 3, 3);
	test_few_distinct(5, 3000, 1);
	test_few_distinct(1, 3000, 7);
	test_few_distinct(30, 3000, 90);
	test_many_equal();
	test_balance(2, 200);
	test_balance(24, 100);
	test_order_and_repeatability();
	test_denormals();
}

int
main(void)
{
	return run_with_all_kernels(tests);
}
