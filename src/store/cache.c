/*
 * cache.c
 *	  Keep each index's segments open from one search to the next.
 *
 * Files are immutable and their ids unique, so the metapage alone tells what
 * is out of date.  A search runs no user code while it uses a store, so
 * searches never overlap within a backend, and nothing is reference-counted.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "store/posting.h"
#include "store/store.h"

/* The store last used stays whatever its size, but for its postings. */
#define MAX_POSTING_BYTES ((Size) 32 * 1024 * 1024)
#define MAX_CACHE_BYTES	  ((Size) 64 * 1024 * 1024)
#define SEARCHES_PER_TRIM 16

typedef struct CachedStore
{
	dlist_node	  node;
	MemoryContext context;
	Oid			  index_oid;
	bool	  invalidated; /* perhaps dropped, so free it when that is safe */
	FannStore store;	   /* its meta is NULL until the segments match it */
} CachedStore;

/* Most recently used first. */
static dlist_head	 stores = DLIST_STATIC_INIT(stores);
static MemoryContext cache_context;
static bool			 any_invalidated;

static void
invalidate(Datum arg, Oid relid)
{
	dlist_iter iter;

	dlist_foreach(iter, &stores)
	{
		CachedStore *cached = dlist_container(CachedStore, node, iter.cur);

		if (!OidIsValid(relid) || relid == cached->index_oid)
			cached->invalidated = any_invalidated = true;
	}
}

static void
evict(CachedStore *cached)
{
	dlist_delete(&cached->node);
	MemoryContextDelete(cached->context);
}

static bool
cache_is_too_big(void)
{
	return MemoryContextMemAllocated(cache_context, true) > MAX_CACHE_BYTES;
}

static void
limit_postings(const FannStore *store)
{
	Size total = 0;

	for (int i = 0; i < store->nsegments; i++)
		total += fann_cached_posting_bytes(store->segments[i]);
	for (int i = 0; total > MAX_POSTING_BYTES && i < store->nsegments; i++)
		fann_forget_postings(store->segments[i]);
}

/* Call before a search opens its stores; it may free any opened earlier. */
void
fann_cache_trim(void)
{
	static uint32 searches;

	if (any_invalidated)
	{
		dlist_mutable_iter iter;

		any_invalidated = false;
		dlist_foreach_modify(iter, &stores)
		{
			CachedStore *cached = dlist_container(CachedStore, node, iter.cur);

			if (cached->invalidated)
				evict(cached);
		}
	}

	if (dlist_is_empty(&stores))
		return;
	limit_postings(&dlist_head_element(CachedStore, node, &stores)->store);
	if (++searches % SEARCHES_PER_TRIM != 0)
		return;
	while (dlist_has_next(&stores, dlist_head_node(&stores)) &&
		   cache_is_too_big())
		evict(dlist_tail_element(CachedStore, node, &stores));
}

static CachedStore *
find_store(Oid index_oid)
{
	MemoryContext context;
	CachedStore	 *cached;
	dlist_iter	  iter;

	dlist_foreach(iter, &stores)
	{
		cached = dlist_container(CachedStore, node, iter.cur);
		if (cached->index_oid == index_oid)
		{
			dlist_move_head(&stores, &cached->node);
			return cached;
		}
	}

	if (cache_context == NULL)
	{
		cache_context = AllocSetContextCreate(
			TopMemoryContext, "fannroute cache", ALLOCSET_SMALL_SIZES);
		CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
	}
	context = AllocSetContextCreate(cache_context, "fannroute store",
									ALLOCSET_SMALL_SIZES);
	cached = MemoryContextAllocZero(context, sizeof(CachedStore));
	cached->context = context;
	cached->index_oid = index_oid;
	dlist_push_head(&stores, &cached->node);
	return cached;
}

static void
close_merged_segments(FannStore *store, const FannMeta *meta)
{
	int kept = 0;

	for (int i = 0; i < store->nsegments; i++)
	{
		FannSegment *segment = store->segments[i];
		bool		 listed = false;

		for (uint32 j = 0; j < meta->nsegments && !listed; j++)
			listed = meta->segments[j].data.id == segment->ref.data.id;
		if (listed && !segment->file->overtaken)
			store->segments[kept++] = segment;
		else
			fann_segment_close(segment);
	}
	store->nsegments = kept;
}

/* Put a segment at its position in the directory, opening it if need be. */
static void
place_segment(CachedStore *cached, const FannMeta *meta, int position)
{
	const FannSegmentRef *ref = &meta->segments[position];
	FannStore			 *store = &cached->store;
	FannSegment			 *segment;
	int					  found = position;

	while (found < store->nsegments &&
		   store->segments[found]->ref.data.id != ref->data.id)
		found++;
	if (found < store->nsegments)
	{
		segment = store->segments[found];
		fann_segment_update(segment, ref);
	}
	else
	{
		if (store->nsegments == lengthof(store->segments))
			fann_corrupted(store->index, "The directory repeats a segment.");
		segment = fann_segment_open(store->index, meta->space, ref, true);
		MemoryContextSetParent(segment->context, cached->context);
		store->segments[store->nsegments++] = segment;
	}
	store->segments[found] = store->segments[position];
	store->segments[position] = segment;
}

/* An error on the way leaves the store without a meta, but otherwise sound. */
static void
catch_up(CachedStore *cached)
{
	FannStore *store = &cached->store;
	FannMeta  *meta = fann_meta_read(store->index);

	if (store->meta)
		pfree(store->meta);
	store->meta = NULL;
	close_merged_segments(store, meta);
	for (uint32 i = 0; i < meta->nsegments; i++)
		place_segment(cached, meta, (int) i);
	store->meta =
		memcpy(MemoryContextAlloc(cached->context, fann_meta_size(meta)), meta,
			   fann_meta_size(meta));
	pfree(meta);
}

/*
 * The index as it is now, which must be after the snapshot was taken.  Valid
 * until this index is opened again, or fann_cache_trim() is called.
 */
FannStore *
fann_store_open(Relation index)
{
	CachedStore *cached = find_store(RelationGetRelid(index));
	FannStore	*store = &cached->store;

	/* The relcache entry may have moved since the last statement. */
	store->index = index;
	for (int i = 0; i < store->nsegments; i++)
		store->segments[i]->file->index = index;

	if (store->meta == NULL || !fann_meta_is_current(index, store->meta))
		catch_up(cached);
	for (int restarts = 0; fann_store_overtaken(store); restarts++)
	{
		if (restarts == FANN_MAX_RESTARTS)
			fann_overtaken(index);
		catch_up(cached);
	}
	return store;
}

/* If so, what was read from the store is void. */
bool
fann_store_overtaken(const FannStore *store)
{
	for (int i = 0; i < store->nsegments; i++)
	{
		if (store->segments[i]->file->overtaken)
			return true;
	}
	return false;
}
