/*
 * poll.h
 *	  A bounded sample of an index's ranked rows, with their labels.
 */
#ifndef FANN_POLL_H
#define FANN_POLL_H

#include "common/pg_prng.h"

#include "store/store.h"
#include "store/term.h"

/* A label on no more of the polled rows than this tells too little. */
#define FANN_POLL_NEIGHBOURS 20

typedef struct FannBearer
{
	FannTerm label;
	uint32	 position; /* of the row in the poll */
} FannBearer;

/* The polled rows that have one label. */
typedef struct FannPolledLabel
{
	const FannBearer *bearers;
	uint32			  count;
} FannPolledLabel;

typedef struct FannPoll
{
	int	   dims;
	uint32 count;
	void  *codes;
	List  *labels; /* FannPolledLabels, by ascending term; no rare ones */

	pg_prng_state random;

	/* While it is being taken. */
	uint32		capacity;
	double		step;	/* rows of the index for each one polled */
	uint32		drawn;	/* steps so far */
	uint64		next;	/* the row to take, counting through the whole index */
	uint64		passed; /* rows before the entry or segment at hand */
	FannBearer *bearers;
	uint32		nbearers;
	uint64		hash_limit; /* only labels that hash below this are kept */
} FannPoll;

extern FannPoll *fann_poll_begin(const FannMeta *meta);
extern void fann_poll_entry(FannPoll *poll, const FannEntry *entry);
extern void fann_poll_segment(FannPoll *poll, const FannSegment *segment);
extern void fann_poll_end(FannPoll *poll);

/* For n below INDEX_MAX_KEYS, a label that marks the lack of any. */
static inline FannTerm
fann_pseudo_label(int n)
{
	return n == 0 ? FANN_OPAQUE_TERM : fann_null_term(n);
}

static inline FannCode *
fann_polled_code(const FannPoll *poll, uint32 position)
{
	return fann_code_at(poll->codes, poll->dims, position);
}

#endif
