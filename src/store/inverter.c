/*
 * inverter.c
 *	  Turn each row's terms into each term's rows, within a memory limit.
 *
 * This is an external sort.  There may be dozens of pairs for each row, and a
 * tuplesort would spend more on them than the rest of the build takes.  Pairs
 * come in row order, so a stable radix sort by term suffices for each run, and
 * the merge mostly stays with one run for many pairs.
 */
#include "postgres.h"

#include "common/int.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

#include "store/inverter.h"

#define FIRST_CAPACITY 1024
#define NDIGITS		   ((int) sizeof(FannTerm))
#define RADIX		   256

/* Without the padding. */
#define STORED_PAIR_SIZE (offsetof(FannPair, row) + sizeof(uint32))

typedef struct Run
{
	LogicalTape *tape;
	FannPair	 head;
} Run;

struct FannInverter
{
	MemoryContext context;

	FannPair *pairs;
	size_t	  count;
	size_t	  capacity;
	size_t	  max_capacity;
	size_t	  nread;

	/* Once the pairs have outgrown the memory */
	LogicalTapeSet *tapes;
	List		   *runs;
	binaryheap	   *heads;
};

FannInverter *
fann_inverter_begin(size_t bytes)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute inverter", ALLOCSET_DEFAULT_SIZES);
	FannInverter *inverter = MemoryContextAlloc(context, sizeof(FannInverter));

	/* Sorting takes a second array. */
	*inverter = (FannInverter) {
		.context = context,
		.pairs = MemoryContextAlloc(context, FIRST_CAPACITY * sizeof(FannPair)),
		.capacity = FIRST_CAPACITY,
		.max_capacity = bytes / (2 * sizeof(FannPair))};
	return inverter;
}

static inline uint8
digit_of(const FannPair *pair, int digit)
{
	return (uint8) (pair->term >> (digit * BITS_PER_BYTE));
}

static void
sort_pairs(FannInverter *inverter)
{
	size_t	  count = inverter->count;
	size_t	  starts[NDIGITS][RADIX] = {0};
	FannPair *from = inverter->pairs;
	FannPair *to =
		MemoryContextAllocHuge(inverter->context, count * sizeof(FannPair));

	for (size_t i = 0; i < count; i++)
	{
		for (int digit = 0; digit < NDIGITS; digit++)
			starts[digit][digit_of(&from[i], digit)]++;
	}
	for (int digit = 0; digit < NDIGITS; digit++)
	{
		FannPair *sorted = to;
		size_t	  total = 0;

		CHECK_FOR_INTERRUPTS();
		for (int value = 0; value < RADIX; value++)
		{
			total += starts[digit][value];
			starts[digit][value] = total - starts[digit][value];
		}
		for (size_t i = 0; i < count; i++)
			to[starts[digit][digit_of(&from[i], digit)]++] = from[i];
		to = from;
		from = sorted;
	}
	StaticAssertStmt(NDIGITS % 2 == 0, "the result must end up in pairs");
	pfree(to);
}

static void
write_run(FannInverter *inverter)
{
	MemoryContext caller = MemoryContextSwitchTo(inverter->context);
	Run			 *run = palloc_object(Run);

	sort_pairs(inverter);
	if (inverter->tapes == NULL)
		inverter->tapes = LogicalTapeSetCreate(false, NULL, -1);
	run->tape = LogicalTapeCreate(inverter->tapes);
	for (size_t i = 0; i < inverter->count; i++)
		LogicalTapeWrite(run->tape, &inverter->pairs[i], STORED_PAIR_SIZE);
	LogicalTapeRewindForRead(run->tape, BLCKSZ);
	inverter->runs = lappend(inverter->runs, run);
	inverter->count = 0;
	MemoryContextSwitchTo(caller);
}

void
fann_inverter_add(FannInverter *inverter, FannPair pair)
{
	if (inverter->count == inverter->capacity)
	{
		if (inverter->capacity >= inverter->max_capacity)
			write_run(inverter);
		else
		{
			inverter->capacity =
				Min(2 * inverter->capacity, inverter->max_capacity);
			inverter->pairs = repalloc_huge(
				inverter->pairs, inverter->capacity * sizeof(FannPair));
		}
	}
	inverter->pairs[inverter->count++] = pair;
}

static bool
advance(Run *run)
{
	return LogicalTapeRead(run->tape, &run->head, STORED_PAIR_SIZE) ==
		   STORED_PAIR_SIZE;
}

/* The heap puts the greatest first, so this is backwards. */
static int
compare_heads(Datum a, Datum b, void *arg)
{
	const FannPair *left = &((const Run *) DatumGetPointer(b))->head;
	const FannPair *right = &((const Run *) DatumGetPointer(a))->head;

	return left->term != right->term ? pg_cmp_u64(left->term, right->term) :
									   pg_cmp_u32(left->row, right->row);
}

void
fann_inverter_finish(FannInverter *inverter)
{
	MemoryContext caller;

	if (inverter->tapes == NULL)
	{
		sort_pairs(inverter);
		return;
	}

	write_run(inverter);
	pfree(inverter->pairs);
	caller = MemoryContextSwitchTo(inverter->context);
	LogicalTapeSetForgetFreeSpace(inverter->tapes);
	inverter->heads =
		binaryheap_allocate(list_length(inverter->runs), compare_heads, NULL);
	foreach_ptr(Run, run, inverter->runs)
	{
		if (advance(run))
			binaryheap_add(inverter->heads, PointerGetDatum(run));
	}
	MemoryContextSwitchTo(caller);
}

bool
fann_inverter_next(FannInverter *inverter, FannPair *pair)
{
	Run *run;

	CHECK_FOR_INTERRUPTS();
	if (inverter->heads == NULL)
	{
		if (inverter->nread == inverter->count)
			return false;
		*pair = inverter->pairs[inverter->nread++];
		return true;
	}

	if (binaryheap_empty(inverter->heads))
		return false;
	run = (Run *) DatumGetPointer(binaryheap_first(inverter->heads));
	*pair = run->head;
	if (advance(run))
		binaryheap_replace_first(inverter->heads, PointerGetDatum(run));
	else
		binaryheap_remove_first(inverter->heads);
	return true;
}

void
fann_inverter_end(FannInverter *inverter)
{
	if (inverter->tapes)
		LogicalTapeSetClose(inverter->tapes);
	MemoryContextDelete(inverter->context);
}
