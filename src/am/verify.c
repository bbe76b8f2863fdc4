/*
 * verify.c
 *	  Check an index against itself and the heap.
 *
 * Both sides are reduced to a fingerprint per row and sorted by TID, so memory
 * stays bounded.  Rows that our snapshot sees were indexed before we look at
 * the index, and cannot be vacuumed away meanwhile.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/transam.h"
#include "catalog/index.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/columns.h"
#include "am/verify.h"
#include "router/benchmark.h"
#include "store/posting.h"
#include "store/ranges.h"
#include "store/spool.h"
#include "store/store.h"
#include "store/stream.h"

typedef struct Verifier
{
	Relation	  index;
	FannColumns	 *columns;
	FannSpool	 *indexed;
	FannSpool	 *expected;
	MemoryContext row_context;
} Verifier;

/* The code's levels are left out: their rounding differs between CPUs. */
static void
note_row(const Verifier *verifier, FannSpool *spool, const FannEntry *entry)
{
	const FannRow *row = fann_entry_row(entry);
	uint64		   fingerprint = hash_bytes_extended(
		(const unsigned char *) entry->terms,
		(int) (entry->nterms * sizeof(FannTerm)), row->kind == FANN_ROW_NULL);

	fann_spool_put(spool, fann_tid_key(&row->tid), &fingerprint,
				   sizeof(fingerprint));
}

static bool
note_tail_entry(const FannEntry *entry, void *arg)
{
	const Verifier *verifier = arg;

	note_row(verifier, verifier->indexed, entry);
	return false;
}

static void
note_heap_row(Relation index, ItemPointer tid, Datum *values, bool *isnull,
			  bool is_alive, void *arg)
{
	const Verifier	*verifier = arg;
	MemoryContext	 caller = MemoryContextSwitchTo(verifier->row_context);
	const FannEntry *entry =
		fann_form_entry(verifier->columns, tid, values, isnull);

	MemoryContextSwitchTo(caller);
	note_row(verifier, verifier->expected, entry);
	MemoryContextReset(verifier->row_context);
}

static void
verify_checksums(FannFile *file)
{
	char page[FANN_PAYLOAD_SIZE];

	for (uint64 offset = 0; offset < file->size; offset += sizeof(page))
		fann_file_read(file, offset, Min(sizeof(page), file->size - offset),
					   page);
}

/* Summed over pairs, this does not depend on their order. */
static uint64
pair_hash(FannTerm term, uint32 row)
{
	return murmurhash64(term ^ murmurhash64(row));
}

/* Returns the sum over the rows' terms. */
static uint64
verify_rows(const Verifier *verifier, const FannSegment *segment)
{
	const FannSegmentTrailer *trailer = &segment->trailer;
	FannEntryStream			 *entries = fann_entries_open(segment);
	FannStream *marks = fann_stream_open(segment->file, trailer->term_marks);
	uint64		sum = 0;

	for (uint32 number = 0; number < trailer->nrows; number++)
	{
		uint64			 terms_offset = entries->terms->offset;
		const FannEntry *entry = fann_read_entry(entries, number);
		FannRowKind		 kind = fann_entry_row(entry)->kind;
		bool valid = (kind == FANN_ROW_RANKED) == (number < trailer->nranked) &&
					 (kind <= FANN_ROW_WILD) ==
						 (number < trailer->nranked + trailer->nwild);

		if (number % FANN_ROWS_PER_MARK == 0)
		{
			uint64 mark;

			fann_stream_read(marks, &mark, sizeof(mark));
			valid &= number == 0 || mark == terms_offset;
		}
		for (uint32 i = 0; i < entry->nterms; i++)
			sum += pair_hash(entry->terms[i], number);
		if (!valid)
			fann_file_damaged(segment->file, "a row out of place");
		if (segment->dead == NULL || !fann_test_bit(segment->dead, number))
			note_row(verifier, verifier->indexed, entry);
	}
	return sum;
}

/* Returns the sum over the terms' rows. */
static uint64
verify_postings(const FannSegment *segment)
{
	FannStream *dictionary =
		fann_stream_open(segment->file, segment->trailer.dictionary);
	FannTerm previous = 0;
	uint64	 sum = 0;

	for (uint64 i = 0; i < segment->trailer.nterms; i++)
	{
		FannDictionaryItem item;
		FannRowSet		   set;
		uint32			   rows[256];
		uint32			   from = 0;
		uint32			   count;

		fann_stream_read(dictionary, &item, sizeof(item));
		if ((i > 0 && item.term <= previous) ||
			(i % FANN_ITEMS_PER_FENCE == 0 &&
			 segment->fences[i / FANN_ITEMS_PER_FENCE] != item.term))
			fann_file_damaged(segment->file, "a dictionary out of order");
		previous = item.term;

		set = fann_read_posting(segment, &item);
		while ((count = fann_rowset_read(&set, &from, set.universe, rows,
										 lengthof(rows))))
		{
			for (uint32 j = 0; j < count; j++)
				sum += pair_hash(item.term, rows[j]);
		}
		fann_rowset_free(&set);
	}
	return sum;
}

static void
verify_segment(const Verifier *verifier, FannSegment *segment)
{
	int nmeasurements;

	verify_checksums(segment->file);
	if (verify_rows(verifier, segment) !=
		verify_postings(segment) + fann_verify_ranges(segment, pair_hash))
		fann_file_damaged(segment->file, "postings that differ from its rows");
	fann_read_measurements(segment, &nmeasurements);
	for (int id = 0; id < fann_nengines; id++)
	{
		if (segment->trailer.engines[id] != 0 && fann_engines[id]->verify)
			fann_engines[id]->verify(
				segment, fann_engine_state(fann_engines[id], segment));
	}
}

static void
verify_store(Verifier *verifier)
{
	FannTailVisitor visitor = {.entry = note_tail_entry, .arg = verifier};
	FannStore	   *store = fann_store_hold(verifier->index, &visitor);

	if (memcmp(&store->meta->space, &verifier->columns->space,
			   sizeof(FannSpace)) != 0)
		fann_corrupted(verifier->index,
					   "The metapage differs from the catalog.");
	for (int i = 0; i < store->nsegments; i++)
		verify_segment(verifier, store->segments[i]);
	fann_store_release(store);
}

static void
report_row(Relation index, uint64 tid_key, const char *problem)
{
	fann_corrupted(index, "Heap row (%u,%u) %s.", (uint32) (tid_key >> 16),
				   (uint16) tid_key, problem);
}

static void
compare_with_heap(const Verifier *verifier)
{
	FannRecord expected;
	FannRecord indexed;
	uint64	   previous = PG_UINT64_MAX;
	bool	   more;

	fann_spool_rewind(verifier->expected);
	fann_spool_rewind(verifier->indexed);
	more = fann_spool_get(verifier->expected, &expected);
	while (fann_spool_get(verifier->indexed, &indexed))
	{
		if (indexed.key == previous)
			report_row(verifier->index, indexed.key, "is indexed twice");
		previous = indexed.key;
		if (more && expected.key < indexed.key)
			break;
		if (more && expected.key == indexed.key)
		{
			if (memcmp(expected.data, indexed.data, indexed.length) != 0)
				report_row(verifier->index, indexed.key,
						   "is indexed with other values");
			more = fann_spool_get(verifier->expected, &expected);
		}
	}
	if (more)
		report_row(verifier->index, expected.key, "is not indexed");
}

/* Raises an error at the first fault.  For the locks, see fann_store_hold(). */
void
fann_verify(Relation heap, Relation index)
{
	Snapshot   snapshot = RegisterSnapshot(GetTransactionSnapshot());
	IndexInfo *info = BuildIndexInfo(index);
	Verifier   verifier = {index, fann_describe_columns(index)};

	if (IsolationUsesXactSnapshot() && index->rd_index->indcheckxmin &&
		!TransactionIdPrecedes(
			HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
			snapshot->xmin))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("index \"%s\" is too new to verify in this transaction",
					   RelationGetRelationName(index)),
				errhint("Verify it in a new transaction."));

	verifier.indexed =
		fann_spool_begin(FANN_SPOOL_SORTED, maintenance_work_mem / 2);
	verifier.expected =
		fann_spool_begin(FANN_SPOOL_SORTED, maintenance_work_mem / 2);
	verifier.row_context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute verify row", ALLOCSET_DEFAULT_SIZES);
	verify_store(&verifier);

	/* As in a concurrent build, the scan then takes our snapshot's word. */
	info->ii_Concurrent = true;
	table_index_build_scan(
		heap, index, info, true, false, note_heap_row, &verifier,
		table_beginscan_strat(heap, snapshot, 0, NULL, true, true));
	compare_with_heap(&verifier);

	fann_spool_end(verifier.indexed);
	fann_spool_end(verifier.expected);
	MemoryContextDelete(verifier.row_context);
	UnregisterSnapshot(snapshot);
}
