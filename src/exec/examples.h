/*
 * examples.h
 *	  Make trials of the queries in a user's table.
 */
#ifndef FANN_EXAMPLES_H
#define FANN_EXAMPLES_H

#include "nodes/pg_list.h"

/* A FannTrial for each row, in their order; each query must use the index. */
extern List *fann_read_examples(Oid table, Oid index);

#endif
