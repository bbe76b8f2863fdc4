/*
 * scatter.c
 *	  An array, written in any order and then read in order, within a memory
 *	  limit.
 *
 * It is cut into parts, of which one is in memory.  Items for the others wait
 * on a tape per part, so each is written and read once, and nothing is sorted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

#include "store/scatter.h"

struct FannScatter
{
	MemoryContext	context;
	size_t			item_size;
	uint32			part_size; /* in items */
	uint64			part;	   /* the one in memory */
	char		   *items;
	LogicalTapeSet *set;   /* NULL if there is just one part */
	LogicalTape	  **tapes; /* by part, but for the first */
};

FannScatter *
fann_scatter_begin(uint64 count, size_t item_size, size_t bytes)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute scatter", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FannScatter	 *scatter = palloc0_object(FannScatter);
	uint64		  nparts;

	scatter->context = context;
	scatter->item_size = item_size;
	scatter->part_size =
		Max(Min(Min(count, bytes / item_size), PG_UINT32_MAX), 1);
	scatter->items =
		palloc_extended(scatter->part_size * item_size, MCXT_ALLOC_HUGE);
	nparts = (count + scatter->part_size - 1) / scatter->part_size;
	if (nparts > 1)
	{
		/* Preallocation keeps each tape's blocks together. */
		scatter->set = LogicalTapeSetCreate(true, NULL, -1);
		scatter->tapes = palloc_array(LogicalTape *, nparts);
		for (uint64 part = 1; part < nparts; part++)
			scatter->tapes[part] = LogicalTapeCreate(scatter->set);
	}
	MemoryContextSwitchTo(caller);
	return scatter;
}

static char *
item_at(const FannScatter *scatter, uint32 within)
{
	return scatter->items + within * scatter->item_size;
}

void
fann_scatter_put(FannScatter *scatter, uint64 position, const void *item)
{
	uint64		  part = position / scatter->part_size;
	uint32		  within = position % scatter->part_size;
	MemoryContext caller;

	if (part == 0)
	{
		memcpy(item_at(scatter, within), item, scatter->item_size);
		return;
	}
	caller = MemoryContextSwitchTo(scatter->context);
	LogicalTapeWrite(scatter->tapes[part], &within, sizeof(within));
	LogicalTapeWrite(scatter->tapes[part], item, scatter->item_size);
	MemoryContextSwitchTo(caller);
}

static void
load_part(FannScatter *scatter, uint64 part)
{
	MemoryContext caller = MemoryContextSwitchTo(scatter->context);
	LogicalTape	 *tape = scatter->tapes[part];
	uint32		  within;

	LogicalTapeSetForgetFreeSpace(scatter->set);
	LogicalTapeRewindForRead(tape, BLCKSZ);
	while (LogicalTapeRead(tape, &within, sizeof(within)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (within >= scatter->part_size ||
			LogicalTapeRead(tape, item_at(scatter, within),
							scatter->item_size) != scatter->item_size)
			elog(ERROR, "unexpected data in temporary file");
	}
	LogicalTapeClose(tape);
	scatter->part = part;
	MemoryContextSwitchTo(caller);
}

const void *
fann_scatter_get(FannScatter *scatter, uint64 position)
{
	uint64 part = position / scatter->part_size;

	Assert(part >= scatter->part);
	if (part != scatter->part)
		load_part(scatter, part);
	return item_at(scatter, position % scatter->part_size);
}

void
fann_scatter_end(FannScatter *scatter)
{
	if (scatter->set)
		LogicalTapeSetClose(scatter->set);
	MemoryContextDelete(scatter->context);
}
