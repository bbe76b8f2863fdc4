/*
 * spool.h
 *	  Set records aside, within a memory limit, and read them back.
 */
#ifndef FANN_SPOOL_H
#define FANN_SPOOL_H

typedef struct FannSpool FannSpool;

typedef enum FannSpoolOrder
{
	FANN_SPOOL_ARRIVAL, /* can be rewound */
	FANN_SPOOL_SORTED,	/* by key, which must be under 2^63 */
} FannSpoolOrder;

typedef struct FannRecord
{
	uint64		key;
	const void *data; /* MAXALIGNed; valid until the spool is next used */
	size_t		length;
} FannRecord;

extern FannSpool *fann_spool_begin(FannSpoolOrder order, int kilobytes);
extern void fann_spool_put(FannSpool *spool, uint64 key, const void *data,
						   size_t length);
extern void fann_spool_rewind(FannSpool *spool);
extern bool fann_spool_get(FannSpool *spool, FannRecord *record);
extern void fann_spool_end(FannSpool *spool);

#endif
