/*
 * scatter.h
 *	  An array, written in any order and then read in order, within a memory
 *	  limit.
 */
#ifndef FANN_SCATTER_H
#define FANN_SCATTER_H

typedef struct FannScatter FannScatter;

/*
 * Put items, each position once at most.  Then get some of those, by ascending
 * position; each is valid until the next call.
 */
extern FannScatter *fann_scatter_begin(uint64 count, size_t item_size,
									   size_t bytes);
extern void fann_scatter_put(FannScatter *scatter, uint64 position,
							 const void *item);
extern const void *fann_scatter_get(FannScatter *scatter, uint64 position);
extern void fann_scatter_end(FannScatter *scatter);

#endif
