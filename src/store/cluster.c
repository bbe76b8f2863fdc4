/*
 * cluster.c
 *	  Find a new segment's cells, and put its entries in their order.
 *
 * Neither depends on the order in which the entries came, nor on who assigns
 * which of them, so a build gives the same segment with any number of workers.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "lib/stringinfo.h"

#include "kernel/kmeans.h"
#include "store/budget.h"
#include "store/cluster.h"
#include "store/crew.h"

/* Ranking a cell costs about as much as scanning five rows' 1-bit codes. */
#define CELLS_PER_ROOT_OF_ROWS 1.25
#define MIN_ROWS_PER_CELL	   128
#define SAMPLES_PER_CELL	   64
#define MIN_SAMPLES_PER_CELL   8

/* Of maintenance_work_mem.  Centroids take under half of training's. */
#define TRAINING_EIGHTHS 5
#define SORTING_EIGHTHS	 5

/* Gives entries their keys, in batches: each entry follows a uint64 for it. */
typedef struct Assigner
{
	int			dims;
	FannKmeans *cells; /* NULL if no row is ranked */
	float	   *vector;
} Assigner;

/* The leader's side of that. */
typedef struct Sorter
{
	FannSpool		   *sorted;
	const FannProgress *progress;
	int64				nrows;
} Sorter;

PGDLLEXPORT void fann_assign_in_worker(dsm_segment *segment, shm_toc *toc);

static size_t
centroids_size(int count, int dims)
{
	return offsetof(FannCentroids, coordinates) +
		   (size_t) count * dims * sizeof(float);
}

/*
 * Take up to *count codes of ranked rows, and say how many.  Rows are hashed to
 * slots by TID, and in each slot the least hash wins.
 */
static void *
take_sample(const FannBuilder *builder, uint32 *count)
{
	int		   dims = builder->space.dims;
	size_t	   size = fann_code_size(dims);
	uint32	   nslots = *count;
	void	  *codes = palloc_extended(nslots * size, MCXT_ALLOC_HUGE);
	uint64	  *hashes = palloc0_array(uint64, nslots);
	FannRecord record;

	fann_spool_rewind(builder->entries);
	for (int64 seen = 0; fann_spool_get(builder->entries, &record); seen++)
	{
		const FannRow *row = fann_entry_row(record.data);
		uint64		   hash = murmurhash64(fann_tid_key(&row->tid));
		uint32		   slot = hash % nslots;

		if (row->kind == FANN_ROW_RANKED &&
			(hashes[slot] == 0 || hash < hashes[slot]))
		{
			hashes[slot] = hash;
			memcpy(fann_code_at(codes, dims, slot), fann_row_code(row), size);
		}
		fann_report_rows(builder->progress, seen);
	}

	*count = 0;
	for (uint32 slot = 0; slot < nslots; slot++)
	{
		if (hashes[slot] != 0)
			memmove(fann_code_at(codes, dims, (*count)++),
					fann_code_at(codes, dims, slot), size);
	}
	pfree(hashes);
	return codes;
}

/* With little memory, cells get fewer samples, and in the end are fewer too. */
static int
choose_ncells(const FannBuilder *builder, uint32 *nsamples)
{
	int	   dims = builder->space.dims;
	size_t budget = fann_planned_share(TRAINING_EIGHTHS);
	size_t per_sample = fann_code_size(dims) + sizeof(uint64);
	uint32 nrows = builder->nranked;
	int	   ncells = (int) Min((uint32) (CELLS_PER_ROOT_OF_ROWS * sqrt(nrows)),
							  nrows / MIN_ROWS_PER_CELL + 1);

	while (fann_kmeans_size(dims, ncells, ncells) +
			   per_sample * ncells * MIN_SAMPLES_PER_CELL >
		   budget)
		ncells -= ncells / 16 + 1;
	budget -= fann_kmeans_size(dims, ncells, ncells);
	*nsamples = Min(Min(nrows, (uint32) ncells * SAMPLES_PER_CELL),
					budget / per_sample);
	return ncells;
}

FannCentroids *
fann_find_cells(const FannBuilder *builder)
{
	int			   dims = builder->space.dims;
	int			   ncells;
	uint32		   nsamples;
	void		  *samples;
	FannKmeans	  *kmeans;
	FannCentroids *centroids;

	if (builder->nranked == 0)
		return palloc0_object(FannCentroids);

	fann_report_phase(builder->progress, FANN_PHASE_FIND_CELLS);
	ncells = choose_ncells(builder, &nsamples);
	samples = take_sample(builder, &nsamples);
	kmeans = fann_kmeans_train(
		palloc_extended(fann_kmeans_size(dims, (int) nsamples, ncells),
						MCXT_ALLOC_HUGE),
		dims, samples, (int) nsamples, ncells, fann_pause);
	pfree(samples);

	ncells = fann_kmeans_ncells(kmeans);
	centroids = palloc(centroids_size(ncells, dims));
	centroids->count = ncells;
	centroids->dims = dims;
	for (int cell = 0; cell < ncells; cell++)
		memcpy(centroids->coordinates + (size_t) cell * dims,
			   fann_kmeans_centroid(kmeans, cell), dims * sizeof(float));
	pfree(kmeans);
	return centroids;
}

static Assigner
begin_assigning(const FannCentroids *centroids)
{
	int		 dims = centroids->dims;
	Assigner assigner = {dims, NULL, palloc_array(float, dims)};

	if (centroids->count > 0)
		assigner.cells = fann_kmeans_adopt(
			palloc(fann_kmeans_adopted_size(dims, centroids->count)), dims,
			centroids->coordinates, centroids->count);
	return assigner;
}

static void
assign_batch(const Assigner *assigner, StringInfo batch)
{
	for (int at = 0; at < batch->len;)
	{
		uint64			*key = (uint64 *) (batch->data + at);
		const FannEntry *entry = (const FannEntry *) (key + 1);
		const FannRow	*row = fann_entry_row(entry);
		uint64			 group = FANN_MAX_CELLS + row->kind;

		if (row->kind == FANN_ROW_RANKED)
		{
			fann_decode(fann_row_code(row), assigner->dims, assigner->vector);
			group = fann_kmeans_assign(assigner->cells, assigner->vector);
		}
		*key = group << FANN_TID_KEY_BITS | fann_tid_key(&row->tid);
		at += (int) (sizeof(*key) + entry->size);
	}
	fann_pause();
}

void
fann_assign_in_worker(dsm_segment *segment, shm_toc *toc)
{
	FannWorker	   worker = fann_worker_begin(segment, toc);
	Assigner	   assigner = begin_assigning(worker.shared);
	StringInfoData batch;
	const void	  *task;
	size_t		   length;

	initStringInfo(&batch);
	while ((task = fann_worker_next_task(&worker, &length)) != NULL)
	{
		resetStringInfo(&batch);
		appendBinaryStringInfoNT(&batch, task, (int) length);
		assign_batch(&assigner, &batch);
		fann_worker_send(&worker, batch.data, batch.len, true);
	}
	fann_worker_end(&worker);
}

static void
sort_batch(const void *batch, size_t length, void *arg)
{
	Sorter *sorter = arg;

	for (size_t at = 0; at < length; sorter->nrows++)
	{
		const uint64	*key = (const uint64 *) ((const char *) batch + at);
		const FannEntry *entry = (const FannEntry *) (key + 1);

		fann_spool_put(sorter->sorted, *key, entry, entry->size);
		at += sizeof(*key) + entry->size;
	}
	fann_report_rows(sorter->progress, sorter->nrows);
}

/* Only an entry that is too long for any batch makes one that is longer. */
static void
assign_entries(FannSpool *entries, const Assigner *assigner, FannCrew *crew,
			   Sorter *sorter)
{
	StringInfoData batch;
	FannRecord	   record;
	bool		   more;

	initStringInfo(&batch);
	fann_spool_rewind(entries);
	for (more = fann_spool_get(entries, &record); more;)
	{
		resetStringInfo(&batch);
		do
		{
			appendBinaryStringInfoNT(&batch, &record.key, sizeof(uint64));
			appendBinaryStringInfoNT(&batch, record.data, (int) record.length);
			more = fann_spool_get(entries, &record);
		} while (more && batch.len + sizeof(uint64) + record.length <=
							 FANN_MAX_TASK_BYTES);

		if (crew == NULL || !fann_crew_delegate(crew, batch.data, batch.len))
		{
			assign_batch(assigner, &batch);
			sort_batch(batch.data, batch.len, sorter);
		}
	}
	pfree(batch.data);
}

/* Returns a spool of the builder's entries, ready to be read. */
FannSpool *
fann_sort_by_cell(const FannBuilder *builder, const FannCentroids *centroids)
{
	size_t size = centroids_size(centroids->count, centroids->dims);
	int kilobytes = fann_spool_share(SORTING_EIGHTHS) -
					(int) Min(2 * size / 1024,
							  (size_t) fann_spool_share(SORTING_EIGHTHS - 1));
	Sorter	  sorter = {fann_spool_begin(FANN_SPOOL_SORTED, kilobytes),
						builder->progress};
	Assigner  assigner = begin_assigning(centroids);
	FannCrew *crew = NULL;

	fann_report_phase(builder->progress, FANN_PHASE_ASSIGN);
	if (builder->nworkers > 0)
	{
		crew = fann_crew_begin("fann_assign_in_worker", builder->nworkers, size,
							   sort_batch, &sorter);
		memcpy(fann_crew_shared(crew), centroids, size);
		fann_crew_launch(crew);
	}
	assign_entries(builder->entries, &assigner, crew, &sorter);
	if (crew)
		fann_crew_end(crew);
	if (assigner.cells)
		pfree(assigner.cells);
	fann_spool_rewind(sorter.sorted);
	return sorter.sorted;
}
