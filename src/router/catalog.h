/*
 * catalog.h
 *	  The extension's tables, which each backend reads once and then remembers.
 */
#ifndef FANN_CATALOG_H
#define FANN_CATALOG_H

#include "storage/itemptr.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

typedef enum FannCatalog
{
	FANN_CATALOG_EDITS,
	FANN_CATALOG_MODELS,
	FANN_NCATALOGS
} FannCatalog;

/* Changes whenever any of them may have. */
extern uint64 fann_catalog_version(void);

/* NULL if this database lacks the extension. */
extern Relation fann_open_catalog(FannCatalog catalog, LOCKMODE lock);

/* Their columns cannot be NULL. */
typedef void (*FannCatalogVisitor)(const Datum *values, ItemPointer tid,
								   void *arg);

extern void fann_scan_catalog(FannCatalog catalog, FannCatalogVisitor visit,
							  void *arg);

#endif
