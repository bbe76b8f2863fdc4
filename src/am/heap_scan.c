/*
 * heap_scan.c
 *	  Make a builder's entries from the heap, with parallel workers if it may
 *	  have them.
 *
 * Each participant fetches, encodes and hashes the rows of its own blocks.  The
 * workers send their entries to the leader, which takes them between its own.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/heap_scan.h"
#include "store/crew.h"

/* The leader looks at the workers' queues once in so many rows. */
#define ROWS_PER_COLLECTION 16

/* The table's own shared state follows. */
typedef struct SharedScan
{
	Oid	 heap;
	Oid	 index;
	bool concurrent;
} SharedScan;

/* A worker's last message.  No entry is this short. */
typedef struct Outcome
{
	uint32 broken_hot_chain;
	uint32 unused;
	double heap_tuples;
} Outcome;

StaticAssertDecl(sizeof(Outcome) <
					 sizeof(FannEntry) + sizeof(FannRow) + sizeof(FannCode),
				 "an outcome could be taken for an entry");

/* One participant. */
typedef struct Scanner
{
	FannColumns	 *columns;
	IndexInfo	 *info;
	MemoryContext row_context;
	double		  heap_tuples;

	FannWorker	*worker;  /* in a worker */
	FannBuilder *builder; /* in the leader */
	FannCrew	*crew;
	uint64		 own_rows;
} Scanner;

PGDLLEXPORT void fann_scan_in_worker(dsm_segment *segment, shm_toc *toc);

static ParallelTableScanDesc
table_state(SharedScan *shared)
{
	return (ParallelTableScanDesc) ((char *) shared +
									BUFFERALIGN(sizeof(SharedScan)));
}

static void
add_entry(Scanner *scanner, const FannEntry *entry)
{
	fann_builder_add(scanner->builder, entry);
	fann_report_rows(scanner->builder->progress, scanner->builder->nrows);
}

static void
add_row(Relation index, ItemPointer tid, Datum *values, bool *isnull,
		bool is_alive, void *arg)
{
	Scanner			*scanner = arg;
	MemoryContext	 caller = MemoryContextSwitchTo(scanner->row_context);
	const FannEntry *entry =
		fann_form_entry(scanner->columns, tid, values, isnull);

	MemoryContextSwitchTo(caller);
	if (scanner->worker)
		fann_worker_send(scanner->worker, entry, entry->size, false);
	else
		add_entry(scanner, entry);
	MemoryContextReset(scanner->row_context);
	if (scanner->crew && ++scanner->own_rows % ROWS_PER_COLLECTION == 0)
		fann_crew_collect(scanner->crew);
}

/* The scan is a participant's part of a parallel one, or NULL. */
static void
scan_rows(Scanner *scanner, Relation heap, TableScanDesc scan)
{
	double heap_tuples;

	scanner->row_context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute build row", ALLOCSET_DEFAULT_SIZES);
	heap_tuples = table_index_build_scan(
		heap, scanner->columns->index, scanner->info, scan != NULL,
		scanner->worker == NULL, add_row, scanner, scan);
	scanner->heap_tuples += heap_tuples;
	MemoryContextDelete(scanner->row_context);
}

void
fann_scan_in_worker(dsm_segment *segment, shm_toc *toc)
{
	FannWorker	worker = fann_worker_begin(segment, toc);
	SharedScan *shared = worker.shared;

	/* The leader has these locks, and shares them with its workers. */
	LOCKMODE heap_lock =
		shared->concurrent ? ShareUpdateExclusiveLock : ShareLock;
	LOCKMODE index_lock =
		shared->concurrent ? RowExclusiveLock : AccessExclusiveLock;
	Relation heap = table_open(shared->heap, heap_lock);
	Relation index = index_open(shared->index, index_lock);
	Scanner	 scanner = {fann_describe_columns(index), BuildIndexInfo(index),
						.worker = &worker};
	Outcome	 outcome;

	scanner.info->ii_Concurrent = shared->concurrent;
	scan_rows(&scanner, heap,
			  table_beginscan_parallel(heap, table_state(shared)));
	outcome = (Outcome) {.broken_hot_chain = scanner.info->ii_BrokenHotChain,
						 .heap_tuples = scanner.heap_tuples};
	fann_worker_send(&worker, &outcome, sizeof(outcome), true);

	index_close(index, index_lock);
	table_close(heap, heap_lock);
	fann_worker_end(&worker);
}

static void
receive(const void *data, size_t length, void *arg)
{
	Scanner		  *scanner = arg;
	const Outcome *outcome = data;

	if (length != sizeof(Outcome))
		add_entry(scanner, data);
	else
	{
		scanner->heap_tuples += outcome->heap_tuples;
		if (outcome->broken_hot_chain)
			scanner->info->ii_BrokenHotChain = true;
	}
}

static void
scan_in_parallel(Scanner *scanner, Relation heap)
{
	bool concurrent = scanner->info->ii_Concurrent;

	/* An ordinary build also needs the rows that only old snapshots see. */
	Snapshot snapshot =
		concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : SnapshotAny;
	SharedScan *shared;

	scanner->crew =
		fann_crew_begin("fann_scan_in_worker", scanner->builder->nworkers,
						BUFFERALIGN(sizeof(SharedScan)) +
							table_parallelscan_estimate(heap, snapshot),
						receive, scanner);
	shared = fann_crew_shared(scanner->crew);
	*shared =
		(SharedScan) {RelationGetRelid(heap),
					  RelationGetRelid(scanner->columns->index), concurrent};
	table_parallelscan_initialize(heap, table_state(shared), snapshot);
	fann_crew_launch(scanner->crew);

	scan_rows(scanner, heap,
			  table_beginscan_parallel(heap, table_state(shared)));
	fann_crew_end(scanner->crew);
	if (concurrent)
		UnregisterSnapshot(snapshot);
}

/*
 * Returns the number of the table's live rows.  Leaves pointers in info to what
 * it allocates in the current context.
 */
double
fann_scan_heap(Relation heap, IndexInfo *info, FannColumns *columns,
			   FannBuilder *builder)
{
	Scanner scanner = {columns, info, .builder = builder};

	fann_report_phase(builder->progress, FANN_PHASE_SCAN);
	if (builder->nworkers > 0)
		scan_in_parallel(&scanner, heap);
	else
		scan_rows(&scanner, heap, NULL);
	return scanner.heap_tuples;
}
