/*
 * lock.h
 *	  The heavyweight locks of writers.  Searches take none.
 *
 * In the order in which they are taken:
 *
 * The maintenance lock is ShareUpdateExclusiveLock on the table, as held by
 * VACUUM and ANALYZE.  Its holder alone marks rows dead, merges calibrated
 * segments and calibrates.
 *
 * The seal lock keeps pages from leaving the tail, and segments from being
 * merged by inserters.  Inserters only ever try it.
 *
 * A hold, taken under the seal lock, keeps inserters from merging one segment
 * after that lock is released.  So long maintenance does not stop sealing, and
 * no merge can copy a row that VACUUM is about to mark dead.
 *
 * The append lock lets one backend at a time add to the tail.
 *
 * Each is released as soon as the work is done, not at commit.  Only a change
 * to an index's trained models keeps the maintenance lock until then.
 */
#ifndef FANN_LOCK_H
#define FANN_LOCK_H

#include "storage/lmgr.h"

#include "store/format.h"

#define FANN_MAINTENANCE_LOCK ShareUpdateExclusiveLock

static inline void
fann_lock_seal(Relation index)
{
	LockPage(index, FANN_META_BLOCK, ExclusiveLock);
}

static inline bool
fann_try_lock_seal(Relation index)
{
	return ConditionalLockPage(index, FANN_META_BLOCK, ExclusiveLock);
}

static inline void
fann_unlock_seal(Relation index)
{
	UnlockPage(index, FANN_META_BLOCK, ExclusiveLock);
}

static inline void
fann_hold_segment(Relation index, const FannSegmentRef *ref)
{
	LockPage(index, ref->data.map, ShareLock);
}

static inline void
fann_release_segment(Relation index, const FannSegmentRef *ref)
{
	UnlockPage(index, ref->data.map, ShareLock);
}

/* A false answer stays true to life while the caller has the seal lock. */
static inline bool
fann_segment_is_held(Relation index, const FannSegmentRef *ref)
{
	if (!ConditionalLockPage(index, ref->data.map, ExclusiveLock))
		return true;
	UnlockPage(index, ref->data.map, ExclusiveLock);
	return false;
}

static inline void
fann_lock_append(Relation index)
{
	LockPage(index, InvalidBlockNumber, ExclusiveLock);
}

static inline void
fann_unlock_append(Relation index)
{
	UnlockPage(index, InvalidBlockNumber, ExclusiveLock);
}

#endif
