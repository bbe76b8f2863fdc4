/*
 * statement.h
 *	  Take a query as text, for the functions that report on one.
 */
#ifndef FANN_STATEMENT_H
#define FANN_STATEMENT_H

#include "nodes/parsenodes.h"

/* The query is analyzed and rewritten, and may be scribbled on. */
typedef void (*FannQueryUser)(Query *query, const char *source, void *arg);

/*
 * Parse one SELECT, and call use() in a read-only subtransaction that is then
 * rolled back, settings and all.  The memory context stays the caller's.
 * Privileges are checked only by ExecutorStart(), as ever.
 */
extern void fann_with_select(const char *source, FannQueryUser use, void *arg);

/* Likewise for one that will not be run, so may have parameters and locks. */
extern void fann_with_select_to_plan(const char *source, FannQueryUser use,
									 void *arg);

#endif
