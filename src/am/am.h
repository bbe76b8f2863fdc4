/*
 * am.h
 *	  The access methods' callbacks.
 */
#ifndef FANN_AM_H
#define FANN_AM_H

#include "access/amapi.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

/* handler.c */
extern bool fann_is_our_index(Relation index);
extern bool fann_is_our_index_info(const IndexOptInfo *index);

/* build.c */
extern IndexBuildResult *fann_build(Relation heap, Relation index,
									IndexInfo *info);
extern void fann_build_empty(Relation index);
extern char *fann_build_phase_name(int64 phase);

/* insert.c */
extern bool fann_insert(Relation index, Datum *values, bool *isnull,
						ItemPointer tid, Relation heap,
						IndexUniqueCheck check_unique, bool index_unchanged,
						IndexInfo *info);

/* vacuum.c */
extern IndexBulkDeleteResult *fann_bulk_delete(IndexVacuumInfo		  *info,
											   IndexBulkDeleteResult  *stats,
											   IndexBulkDeleteCallback callback,
											   void *callback_state);
extern IndexBulkDeleteResult *fann_vacuum_cleanup(IndexVacuumInfo		*info,
												  IndexBulkDeleteResult *stats);

#endif
