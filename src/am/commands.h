/*
 * commands.h
 *	  Run a command that maintains an index.
 */
#ifndef FANN_COMMANDS_H
#define FANN_COMMANDS_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

typedef void (*FannCommand)(Relation heap, Relation index, void *arg);

/* Checks the privilege, and takes the maintenance lock unless in recovery. */
extern void fann_run_command(FannCommand command, Oid index_oid,
							 LOCKMODE index_lock, void *arg);

#endif
