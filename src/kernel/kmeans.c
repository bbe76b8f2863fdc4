/*
 * kmeans.c
 *	  Cut a set of vectors into cells.
 *
 * We start with one cell, and alternate between splitting the worst cells and a
 * step of Lloyd's algorithm.  Like k-means++ seeding, this puts new centroids
 * where the error is, but it also keeps sizes even, never seeds on an outlier,
 * and leaves related cells in order.  Once there are enough cells, we trade:
 * merging two that hardly differ pays for splitting a bad one.
 *
 * A step compares a sample only with the centroids near its own, so its cost
 * per sample does not grow with the number of cells.  All sums are of
 * differences from a nearby centroid, so large offsets do not cancel.
 */
#include "c.h"

#include <math.h>

#include "kernel/distance.h"
#include "kernel/kernels.h"
#include "kernel/kmeans.h"
#include "kernel/nearest.h"

/* Cells that a sample can go to in a step, counting its own. */
#define GROWING_NEIGHBORS 32
#define MAX_NEIGHBORS	  64

/* Steps taken once there are enough cells: with trades, and then without. */
#define TRADING_STEPS  5
#define SETTLING_STEPS 5

/* Far more than growth needs, unless rounding empties cells as we make them. */
#define MAX_GROWING_STEPS 64

/* A trade must replace a cell by one that is this many times less bad. */
#define MIN_TRADE_GAIN 1.5

/* Members that choose the direction of a split. */
#define MAX_VOTERS 256

/* Vectors measured together. */
#define BATCH_ROWS 16

/* Coordinates visited between pauses. */
#define PAUSE_INTERVAL (1 << 25)

#define NO_SAMPLE (-1)

/* A list of samples, linked through FannKmeans.next. */
typedef struct Members
{
	int first;
	int count;
} Members;

typedef struct Cell
{
	Members members;
	Members previous; /* members before the current step */
	double	error;	  /* sum of the members' squared distances */
	int		nearest;  /* another cell, as of the last step */
	bool	merged;	  /* since the last step */

	/* A split halves this interval.  Its start orders the result. */
	double start;
	double width;
} Cell;

typedef struct Ranked
{
	double key;
	int	   cell;
} Ranked;

struct FannKmeans
{
	int			dims;
	int			ncells;
	float	  **centroids;
	FannNearest nearest;

	/* The rest serves training only. */
	const void *samples;
	int			nsamples;
	int			max_cells;
	void (*pause)(void);
	int64 work; /* since the last pause */

	int	   *next;
	Cell   *cells;
	float **shifts;	   /* per cell, the sum of member - centroid */
	float **rows;	   /* BATCH_ROWS vectors of scratch */
	float  *distances; /* BATCH_ROWS by max_cells */
	Ranked *splits;
	Ranked *merges;
};

static const Members no_members = {.first = NO_SAMPLE};

static float **
reserve_vectors(FannWorkspace *space, int count, int dims)
{
	size_t	stride = fann_vector_stride(dims);
	float **vectors = fann_reserve(space, count, sizeof(float *));
	float  *floats = fann_reserve(space, count, stride * sizeof(float));

	for (int i = 0; vectors != NULL && i < count; i++)
		vectors[i] = floats + i * stride;
	return vectors;
}

static void
lay_out(FannKmeans *kmeans, FannWorkspace *space, int dims, int nsamples,
		int max_cells)
{
	max_cells = Max(Min(max_cells, nsamples), 1);
	*kmeans = (FannKmeans) {
		.dims = dims, .nsamples = nsamples, .max_cells = max_cells};

	kmeans->centroids = reserve_vectors(space, max_cells, dims);
	kmeans->shifts = reserve_vectors(space, max_cells, dims);
	kmeans->rows = reserve_vectors(space, BATCH_ROWS, dims);
	kmeans->next = fann_reserve(space, nsamples, sizeof(int));
	kmeans->cells = fann_reserve(space, max_cells, sizeof(Cell));
	kmeans->distances =
		fann_reserve(space, max_cells, BATCH_ROWS * sizeof(float));
	kmeans->splits = fann_reserve(space, max_cells, sizeof(Ranked));
	kmeans->merges = fann_reserve(space, max_cells, sizeof(Ranked));
	fann_nearest_reserve(&kmeans->nearest, space, dims, max_cells);
}

/* Account for work on so many vectors, and pause if it is time. */
static void
spend(FannKmeans *kmeans, int64 vectors)
{
	/* A short vector costs more than its coordinates. */
	kmeans->work += vectors * (kmeans->dims + 64);
	if (kmeans->work >= PAUSE_INTERVAL)
	{
		kmeans->work = 0;
		kmeans->pause();
	}
}

static void
add_to(const FannKmeans *kmeans, float *sum, float weight, const float *vector)
{
	fann_kernels->add_scaled(sum, weight, vector, kmeans->dims, sum);
}

static void
clear(const FannKmeans *kmeans, float *vector)
{
	memset(vector, 0, kmeans->dims * sizeof(float));
}

static void
read_sample(FannKmeans *kmeans, int sample, float *vector)
{
	/* Members lie scattered, so this costs as much as many distances. */
	spend(kmeans, 16);
	fann_decode(fann_code_at(kmeans->samples, kmeans->dims, sample),
				kmeans->dims, vector);
}

static int
pop_member(FannKmeans *kmeans, Members *members)
{
	int sample = members->first;

	members->first = kmeans->next[sample];
	members->count--;
	return sample;
}

static void
push_member(FannKmeans *kmeans, Members *members, int sample)
{
	kmeans->next[sample] = members->first;
	members->first = sample;
	members->count++;
}

/* Measure up to BATCH_ROWS vectors against others, into kmeans->distances. */
static void
measure(FannKmeans *kmeans, float *const *a, int na, float *const *b, int nb)
{
	spend(kmeans, (int64) na * nb);
	fann_kernels->cross_l2((const float *const *) a, na,
						   (const float *const *) b, nb, kmeans->dims,
						   kmeans->distances);
}

static int
compare_ranked(const void *a, const void *b)
{
	const Ranked *x = a;
	const Ranked *y = b;

	if (x->key != y->key)
		return x->key < y->key ? -1 : 1;
	return x->cell - y->cell;
}

/* List a cell and then the others nearest to it, count in all. */
static void
pick_neighbors(const float *distances, int ncells, int cell, int count,
			   int *neighbors)
{
	int found = 1;

	neighbors[0] = cell;
	for (int other = 0; other < ncells; other++)
	{
		int at;

		if (other == cell ||
			(found == count &&
			 distances[other] >= distances[neighbors[count - 1]]))
			continue;
		found = Min(found + 1, count);
		for (at = found - 1;
			 at > 1 && distances[other] < distances[neighbors[at - 1]]; at--)
			neighbors[at] = neighbors[at - 1];
		neighbors[at] = other;
	}
}

/* Give each of a cell's previous members to the nearest neighbor. */
static int
reassign_members(FannKmeans *kmeans, const int *neighbors, int count)
{
	Members *previous = &kmeans->cells[neighbors[0]].previous;
	float	*centroids[MAX_NEIGHBORS];
	int		 moved = 0;

	for (int i = 0; i < count; i++)
		centroids[i] = kmeans->centroids[neighbors[i]];

	while (previous->count > 0)
	{
		int nrows = Min(previous->count, BATCH_ROWS);
		int samples[BATCH_ROWS];

		for (int row = 0; row < nrows; row++)
		{
			samples[row] = pop_member(kmeans, previous);
			read_sample(kmeans, samples[row], kmeans->rows[row]);
		}
		measure(kmeans, kmeans->rows, nrows, centroids, count);

		for (int row = 0; row < nrows; row++)
		{
			const float *distances = kmeans->distances + row * count;
			float		 least = distances[0];
			int			 best = 0;
			Cell		*cell;

			for (int i = 1; i < count; i++)
			{
				best = distances[i] < least ? i : best;
				least = Min(distances[i], least);
			}
			moved += best != 0;

			cell = &kmeans->cells[neighbors[best]];
			push_member(kmeans, &cell->members, samples[row]);
			cell->error += least;
			add_to(kmeans, kmeans->rows[row], -1, centroids[best]);
			add_to(kmeans, kmeans->shifts[neighbors[best]], 1,
				   kmeans->rows[row]);
		}
	}
	return moved;
}

/* Move a centroid to the mean of its members. */
static void
recenter(FannKmeans *kmeans, int number)
{
	Cell  *cell = &kmeans->cells[number];
	float *shift = kmeans->shifts[number];
	int	   count = cell->members.count;

	if (count == 0)
		return;
	add_to(kmeans, kmeans->centroids[number], 1.0f / count, shift);

	/* Divide before squaring, which could otherwise overflow. */
	clear(kmeans, kmeans->rows[0]);
	add_to(kmeans, kmeans->rows[0], 1.0f / count, shift);
	cell->error -= (double) count *
				   fann_dot(kmeans->rows[0], kmeans->rows[0], kmeans->dims);
	cell->error = Max(cell->error, 0);
}

/* One step of Lloyd's algorithm.  Returns how many samples changed cells. */
static int
take_step(FannKmeans *kmeans, int max_neighbors)
{
	int ncells = kmeans->ncells;
	int count = Min(max_neighbors, ncells);
	int moved = 0;

	for (int i = 0; i < ncells; i++)
	{
		Cell *cell = &kmeans->cells[i];

		cell->previous = cell->members;
		cell->members = no_members;
		cell->error = 0;
		cell->merged = false;
		clear(kmeans, kmeans->shifts[i]);
	}

	for (int first = 0; first < ncells; first += BATCH_ROWS)
	{
		int nrows = Min(BATCH_ROWS, ncells - first);
		int neighbors[BATCH_ROWS][MAX_NEIGHBORS];

		measure(kmeans, kmeans->centroids + first, nrows, kmeans->centroids,
				ncells);
		for (int row = 0; row < nrows; row++)
		{
			pick_neighbors(kmeans->distances + (size_t) row * ncells, ncells,
						   first + row, count, neighbors[row]);
			kmeans->cells[first + row].nearest = neighbors[row][count > 1];
		}
		for (int row = 0; row < nrows; row++)
			moved += reassign_members(kmeans, neighbors[row], count);
	}

	for (int i = 0; i < ncells; i++)
		recenter(kmeans, i);
	return moved;
}

/* This renumbers cells, which makes Cell.nearest stale. */
static void
drop_empty_cells(FannKmeans *kmeans)
{
	for (int i = kmeans->ncells - 1; i >= 0; i--)
	{
		float *spare = kmeans->centroids[i];

		if (kmeans->cells[i].members.count > 0)
			continue;
		kmeans->ncells--;
		kmeans->cells[i] = kmeans->cells[kmeans->ncells];
		kmeans->centroids[i] = kmeans->centroids[kmeans->ncells];
		kmeans->centroids[kmeans->ncells] = spare;
	}
}

static double
mean_error(const FannKmeans *kmeans)
{
	double sum = 0;

	for (int i = 0; i < kmeans->ncells; i++)
		sum += kmeans->cells[i].error;
	return sum / kmeans->nsamples;
}

/*
 * How much a cell needs splitting.  A large cell is both probed more often and
 * slower to scan, and the mean error makes that count however tight it is.
 */
static double
badness(int count, double error, double mean)
{
	return error > 0 ? count * (error + count * mean) : 0;
}

/* Sort the cells into kmeans->splits, worst last. */
static void
rank_splits(FannKmeans *kmeans, double mean)
{
	for (int i = 0; i < kmeans->ncells; i++)
	{
		const Cell *cell = &kmeans->cells[i];

		kmeans->splits[i] =
			(Ranked) {badness(cell->members.count, cell->error, mean), i};
	}
	qsort(kmeans->splits, kmeans->ncells, sizeof(Ranked), compare_ranked);
}

/*
 * Find a direction along which a cell is spread out.  Each voter pulls it
 * toward or away from itself, whichever lengthens it, so the members of a
 * cluster come to pull the same way and end up on the same side.
 */
static void
find_direction(FannKmeans *kmeans, int number, float *offset, float *direction)
{
	Members members = kmeans->cells[number].members;
	int		interval = (members.count + MAX_VOTERS - 1) / MAX_VOTERS;

	clear(kmeans, direction);
	while (members.count > 0)
	{
		int sample = pop_member(kmeans, &members);

		if (members.count % interval != 0)
			continue;
		read_sample(kmeans, sample, offset);
		add_to(kmeans, offset, -1, kmeans->centroids[number]);
		add_to(kmeans, direction,
			   copysignf(1, fann_dot(offset, direction, kmeans->dims)), offset);
	}
}

/* Cut a cell through its centroid.  Fails if its members are all equal. */
static bool
split_cell(FannKmeans *kmeans, int number)
{
	int		numbers[2] = {number, kmeans->ncells};
	Cell   *cell = &kmeans->cells[number];
	Members sides[2] = {no_members, no_members};
	float  *offset = kmeans->rows[0];
	float  *direction = kmeans->rows[1];

	find_direction(kmeans, number, offset, direction);
	clear(kmeans, kmeans->shifts[numbers[0]]);
	clear(kmeans, kmeans->shifts[numbers[1]]);
	while (cell->members.count > 0)
	{
		int sample = pop_member(kmeans, &cell->members);
		int side;

		read_sample(kmeans, sample, offset);
		add_to(kmeans, offset, -1, kmeans->centroids[number]);
		side = fann_dot(offset, direction, kmeans->dims) > 0;
		add_to(kmeans, kmeans->shifts[numbers[side]], 1, offset);
		push_member(kmeans, &sides[side], sample);
	}
	if (sides[0].count == 0 || sides[1].count == 0)
	{
		cell->members = sides[sides[0].count == 0];
		return false;
	}

	cell->width /= 2;
	kmeans->cells[numbers[1]] = *cell;
	kmeans->cells[numbers[1]].start += cell->width;
	memcpy(kmeans->centroids[numbers[1]], kmeans->centroids[number],
		   kmeans->dims * sizeof(float));
	for (int side = 0; side < 2; side++)
	{
		kmeans->cells[numbers[side]].members = sides[side];
		recenter(kmeans, numbers[side]);
	}
	kmeans->ncells++;
	return true;
}

/* Add up to half as many cells again.  Returns whether any was added. */
static bool
split_worst_cells(FannKmeans *kmeans)
{
	int before = kmeans->ncells;
	int goal = Min(before + (before + 1) / 2, kmeans->max_cells);

	rank_splits(kmeans, mean_error(kmeans));
	for (int i = before - 1; i >= 0 && kmeans->ncells < goal; i--)
		if (kmeans->splits[i].key > 0)
			split_cell(kmeans, kmeans->splits[i].cell);
	return kmeans->ncells > before;
}

/* The error that a cell and its nearest would have as one. */
static double
merged_error(const FannKmeans *kmeans, int number)
{
	const Cell *a = &kmeans->cells[number];
	const Cell *b = &kmeans->cells[a->nearest];
	double		weight = (double) a->members.count * b->members.count /
						 Max(a->members.count + b->members.count, 1);

	return a->error + b->error +
		   weight * fann_l2(kmeans->centroids[number],
							kmeans->centroids[a->nearest], kmeans->dims);
}

/* Empty a cell into its nearest, unless either is empty or just merged. */
static bool
merge_cell(FannKmeans *kmeans, int number)
{
	Cell  *from = &kmeans->cells[number];
	Cell  *into = &kmeans->cells[from->nearest];
	float *offset = kmeans->centroids[number];
	float *centroid = kmeans->centroids[from->nearest];
	int	   count = from->members.count;

	if (from == into || from->merged || into->merged || count == 0 ||
		into->members.count == 0)
		return false;

	into->error = merged_error(kmeans, number);
	into->merged = true;
	while (from->members.count > 0)
		push_member(kmeans, &into->members, pop_member(kmeans, &from->members));
	add_to(kmeans, offset, -1, centroid);
	add_to(kmeans, centroid, (float) count / (float) into->members.count,
		   offset);
	return true;
}

/* Free a cell for each bad one, as long as that is a good trade. */
static void
merge_similar_cells(FannKmeans *kmeans)
{
	double mean = mean_error(kmeans);
	int	   worst = kmeans->ncells - 1;

	for (int i = 0; i < kmeans->ncells; i++)
	{
		const Cell *cell = &kmeans->cells[i];
		int			count =
			cell->members.count + kmeans->cells[cell->nearest].members.count;

		kmeans->merges[i] =
			(Ranked) {badness(count, merged_error(kmeans, i), mean), i};
	}
	qsort(kmeans->merges, kmeans->ncells, sizeof(Ranked), compare_ranked);
	rank_splits(kmeans, mean);

	for (int i = 0; i < kmeans->ncells; i++)
	{
		if (kmeans->merges[i].key * MIN_TRADE_GAIN >= kmeans->splits[worst].key)
			break;
		if (merge_cell(kmeans, kmeans->merges[i].cell))
			worst--;
	}
}

static void
start_with_one_cell(FannKmeans *kmeans)
{
	kmeans->ncells = 1;
	kmeans->cells[0] = (Cell) {.members = no_members, .width = 1};
	for (int i = 0; i < kmeans->nsamples; i++)
		push_member(kmeans, &kmeans->cells[0].members, i);
	read_sample(kmeans, 0, kmeans->centroids[0]);
	take_step(kmeans, GROWING_NEIGHBORS);
}

static void
grow(FannKmeans *kmeans)
{
	for (int step = 0; step < MAX_GROWING_STEPS; step++)
	{
		drop_empty_cells(kmeans);
		if (!split_worst_cells(kmeans) || kmeans->ncells == kmeans->max_cells)
			break;
		take_step(kmeans, GROWING_NEIGHBORS);
	}
}

static void
refine(FannKmeans *kmeans)
{
	for (int step = 0; step < TRADING_STEPS + SETTLING_STEPS; step++)
	{
		int	 moved = take_step(kmeans, MAX_NEIGHBORS);
		bool traded = false;

		if (step < TRADING_STEPS)
		{
			merge_similar_cells(kmeans);
			drop_empty_cells(kmeans);
			traded = split_worst_cells(kmeans);
		}
		if (!traded && moved <= kmeans->nsamples / 200)
			break;
	}
	drop_empty_cells(kmeans);
}

/* Number the centroids so that those split from one cell are adjacent. */
static void
order_centroids(FannKmeans *kmeans)
{
	Ranked *order = kmeans->splits;
	float **ordered = kmeans->shifts;

	for (int i = 0; i < kmeans->ncells; i++)
		order[i] = (Ranked) {kmeans->cells[i].start, i};
	qsort(order, kmeans->ncells, sizeof(Ranked), compare_ranked);
	for (int i = 0; i < kmeans->ncells; i++)
		ordered[i] = kmeans->centroids[order[i].cell];
	kmeans->centroids = ordered;
}

static FannWorkspace
space_after(FannKmeans *kmeans)
{
	return (FannWorkspace) {(char *) TYPEALIGN(FANN_CACHE_LINE, kmeans + 1)};
}

size_t
fann_kmeans_size(int dims, int nsamples, int max_cells)
{
	FannKmeans	  kmeans;
	FannWorkspace space = {0};

	lay_out(&kmeans, &space, dims, nsamples, max_cells);
	return sizeof(FannKmeans) + FANN_CACHE_LINE + space.used;
}

FannKmeans *
fann_kmeans_train(void *workspace, int dims, const void *samples, int nsamples,
				  int max_cells, void (*pause)(void))
{
	FannKmeans	 *kmeans = workspace;
	FannWorkspace space = space_after(kmeans);

	lay_out(kmeans, &space, dims, nsamples, max_cells);
	kmeans->samples = samples;
	kmeans->pause = pause;

	start_with_one_cell(kmeans);
	grow(kmeans);
	refine(kmeans);
	order_centroids(kmeans);
	fann_nearest_build(&kmeans->nearest,
					   (const float *const *) kmeans->centroids,
					   kmeans->ncells);
	return kmeans;
}

static void
lay_out_adopted(FannKmeans *kmeans, FannWorkspace *space, int dims, int ncells)
{
	*kmeans = (FannKmeans) {.dims = dims, .ncells = ncells};
	kmeans->centroids = fann_reserve(space, ncells, sizeof(float *));
	fann_nearest_reserve(&kmeans->nearest, space, dims, ncells);
}

size_t
fann_kmeans_adopted_size(int dims, int ncells)
{
	FannKmeans	  kmeans;
	FannWorkspace space = {0};

	lay_out_adopted(&kmeans, &space, dims, ncells);
	return sizeof(FannKmeans) + FANN_CACHE_LINE + space.used;
}

FannKmeans *
fann_kmeans_adopt(void *workspace, int dims, const float *centroids, int ncells)
{
	FannKmeans	 *kmeans = workspace;
	FannWorkspace space = space_after(kmeans);

	lay_out_adopted(kmeans, &space, dims, ncells);
	for (int i = 0; i < ncells; i++)
		kmeans->centroids[i] =
			unconstify(float *, centroids + (size_t) i * dims);
	fann_nearest_build(&kmeans->nearest,
					   (const float *const *) kmeans->centroids, ncells);
	return kmeans;
}

int
fann_kmeans_ncells(const FannKmeans *kmeans)
{
	return kmeans->ncells;
}

const float *
fann_kmeans_centroid(const FannKmeans *kmeans, int cell)
{
	return kmeans->centroids[cell];
}

int
fann_kmeans_assign(FannKmeans *kmeans, const float *vector)
{
	return fann_nearest_find(&kmeans->nearest, vector);
}
