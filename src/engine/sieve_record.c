/*
 * sieve_record.c
 *	  Count the filters that are queried, until compact() takes them.
 *
 * The counts are in one table of fixed size in shared memory, for all indexes.
 * It holds only hashes, and no SQL function shows it.  A query never waits for
 * it: if its bucket is locked, it goes uncounted.
 *
 * A filter that finds its bucket full wears down one of the others, and takes
 * that slot if nothing is left.  So frequent filters stay, and the rest, like
 * those of dropped indexes, give way.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/dsm_registry.h"
#include "storage/s_lock.h"
#include "utils/rel.h"

#include "engine/sieve_workload.h"

#define NBUCKETS		 512
#define SLOTS_PER_BUCKET 8

/* Wearing a count down takes one part in so many, and one more. */
#define WEAR_DIVISOR 8

typedef struct Key
{
	Oid			   database;
	Oid			   index;
	FannFlatFilter filter;
} Key;

typedef struct Bucket
{
	pg_atomic_flag locked;
	uint32		   hand; /* the slot to wear down next */
	uint32		   hashes[SLOTS_PER_BUCKET];
	uint64		   counts[SLOTS_PER_BUCKET]; /* 0 if the slot is free */
	Key			   keys[SLOTS_PER_BUCKET];
} Bucket;

static void
initialize_buckets(void *memory)
{
	Bucket *buckets = memset(memory, 0, NBUCKETS * sizeof(Bucket));

	for (int i = 0; i < NBUCKETS; i++)
		pg_atomic_init_flag(&buckets[i].locked);
}

static Bucket *
bucket_of(uint32 hash)
{
	static Bucket *buckets;
	bool		   found;

	if (buckets == NULL)
		buckets = GetNamedDSMSegment("fannroute queried filters",
									 NBUCKETS * sizeof(Bucket),
									 initialize_buckets, &found);
	return &buckets[hash % NBUCKETS];
}

static uint32
hash_key(const Key *key)
{
	return hash_bytes((const unsigned char *) key,
					  (int) (offsetof(Key, filter.terms) +
							 key->filter.nterms * sizeof(FannTerm)));
}

/* As with a spinlock, nothing that can fail may be done until it is cleared. */
static void
lock_bucket(Bucket *bucket)
{
	SpinDelayStatus delay;

	init_local_spin_delay(&delay);
	while (!pg_atomic_test_set_flag(&bucket->locked))
		perform_spin_delay(&delay);
	finish_spin_delay(&delay);
}

/* -1 if the key has none. */
static int
find_slot(const Bucket *bucket, const Key *key, uint32 hash)
{
	for (int slot = 0; slot < SLOTS_PER_BUCKET; slot++)
	{
		if (bucket->hashes[slot] == hash &&
			memcmp(&bucket->keys[slot], key, sizeof(Key)) == 0)
			return slot;
	}
	return -1;
}

/* Likewise if the key must try again to get one. */
static int
claim_slot(Bucket *bucket, const Key *key, uint32 hash)
{
	int slot = 0;

	while (slot < SLOTS_PER_BUCKET && bucket->counts[slot] > 0)
		slot++;
	if (slot == SLOTS_PER_BUCKET)
	{
		slot = (int) (bucket->hand++ % SLOTS_PER_BUCKET);
		bucket->counts[slot] -= bucket->counts[slot] / WEAR_DIVISOR + 1;
		if (bucket->counts[slot] > 0)
			return -1;
	}
	bucket->hashes[slot] = hash;
	bucket->keys[slot] = *key;
	return slot;
}

/* A standby counts nothing, since it cannot compact. */
void
fann_record_filter(Relation index, const FannFilter *filter, uint32 nmatches)
{
	Key		key = {MyDatabaseId, RelationGetRelid(index)};
	uint32	hash;
	Bucket *bucket;
	int		slot;

	if (nmatches < FANN_SIEVE_MIN_ROWS || RecoveryInProgress() ||
		!fann_flatten_filter(filter, &key.filter))
		return;
	hash = hash_key(&key);
	bucket = bucket_of(hash);
	if (!pg_atomic_test_set_flag(&bucket->locked))
		return;
	if ((slot = find_slot(bucket, &key, hash)) >= 0 ||
		(slot = claim_slot(bucket, &key, hash)) >= 0)
		bucket->counts[slot]++;
	pg_atomic_clear_flag(&bucket->locked);
}

FannTally
fann_recorded_filters(Relation index)
{
	FannTally tally = {0};

	for (uint32 i = 0; i < NBUCKETS; i++)
	{
		Bucket *bucket = bucket_of(i);
		uint64	counts[SLOTS_PER_BUCKET];
		Key		keys[SLOTS_PER_BUCKET];

		lock_bucket(bucket);
		memcpy(counts, bucket->counts, sizeof(counts));
		memcpy(keys, bucket->keys, sizeof(keys));
		pg_atomic_clear_flag(&bucket->locked);

		for (int slot = 0; slot < SLOTS_PER_BUCKET; slot++)
		{
			if (counts[slot] > 0 && keys[slot].database == MyDatabaseId &&
				keys[slot].index == RelationGetRelid(index))
				fann_tally_add(&tally, &keys[slot].filter,
							   (double) counts[slot]);
		}
	}
	fann_tally_finish(&tally);
	return tally;
}

/* Take off what fann_recorded_filters() gave.  Later queries still count. */
void
fann_forget_filters(Relation index, const FannTally *recorded)
{
	for (uint32 i = 0; i < recorded->count; i++)
	{
		const FannTallied *item = &recorded->items[i];
		Key		key = {MyDatabaseId, RelationGetRelid(index), item->filter};
		uint32	hash = hash_key(&key);
		Bucket *bucket = bucket_of(hash);
		int		slot;

		lock_bucket(bucket);
		if ((slot = find_slot(bucket, &key, hash)) >= 0)
			bucket->counts[slot] -=
				Min(bucket->counts[slot], (uint64) item->weight);
		pg_atomic_clear_flag(&bucket->locked);
	}
}
