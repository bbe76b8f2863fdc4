/*
 * hold.c
 *	  Give maintenance a view of the index that inserters cannot change.
 */
#include "postgres.h"

#include "store/lock.h"
#include "store/store.h"

/*
 * Walk the tail with the visitor, if any, and hold every segment.
 * Between them they have each row that was inserted before the call, once.
 * The caller must have the maintenance lock, except on a standby, where reading
 * may fail instead.
 */
FannStore *
fann_store_hold(Relation index, const FannTailVisitor *visitor)
{
	FannStore *store = palloc0_object(FannStore);

	store->index = index;
	fann_lock_seal(index);
	store->meta = fann_meta_read(index);
	for (uint32 i = 0; i < store->meta->nsegments; i++)
		fann_hold_segment(index, &store->meta->segments[i]);
	if (visitor)
	{
		FannTailWalk walk =
			fann_tail_walk(index, store->meta, FANN_TAIL_MAINTAIN, *visitor);

		fann_tail_run(&walk);
	}
	fann_unlock_seal(index);

	for (uint32 i = 0; i < store->meta->nsegments; i++)
		store->segments[store->nsegments++] = fann_segment_open(
			index, store->meta->space, &store->meta->segments[i], false);
	return store;
}

/*
 * An inserter reads the directory and then looks for holds.  Ours must not end
 * in between, or it would merge a segment as it was before we changed it.
 */
void
fann_store_release(FannStore *store)
{
	fann_lock_seal(store->index);
	for (int i = 0; i < store->nsegments; i++)
	{
		fann_release_segment(store->index, &store->meta->segments[i]);
		fann_segment_close(store->segments[i]);
	}
	fann_unlock_seal(store->index);
	pfree(store->meta);
	pfree(store);
}
