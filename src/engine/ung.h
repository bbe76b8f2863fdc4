/*
 * ung.h
 *	  What the files of the ung engine share.
 */
#ifndef FANN_UNG_H
#define FANN_UNG_H

#include "engine/engine.h"
#include "engine/hnsw.h"
#include "engine/labelsets.h"

/* Part of the storage format. */
#define UNG_MAX_GROUPS	1024
#define UNG_MAX_PARENTS 4
#define UNG_STARTS		16
#define UNG_NO_GROUP	PG_UINT16_MAX

/* A row's links of all three kinds must fit one step of a beam. */
#define UNG_MAX_DEGREE		  128
#define UNG_MAX_CROSS_SLOTS	  64
#define UNG_MAX_BRIDGE_DEGREE 64

StaticAssertDecl(UNG_MAX_DEGREE + UNG_MAX_CROSS_SLOTS + UNG_MAX_BRIDGE_DEGREE <=
					 FANN_MAX_SLOTS,
				 "too many links");

/* Slots for a row's own cross-group edges, and for those that come back. */
#define UNG_SLOTS_PER_CROSS_EDGE 4

enum
{
	UNG_OPTION_DEGREE,
	UNG_OPTION_BUILD_WIDTH,
	UNG_OPTION_CROSS_EDGES,
	UNG_OPTION_BRIDGE_DEGREE,
	UNG_OPTION_GROUP_ROWS,
};

/* Stored on disk.  A group is numbered after its parents. */
typedef struct UngGroup
{
	uint32 nrows;
	uint16 is_uniform; /* its rows have labels, and all the same */
	uint16 nparents;
	uint16 parents[UNG_MAX_PARENTS]; /* in the label navigating graph */
	uint32 starts[UNG_STARTS];		 /* the first leads to all its rows */
} UngGroup;

/* Stored on disk.  The nodes of the graphs are the ranked rows. */
typedef struct UngHeader
{
	FannGraphRef inner;		 /* within groups */
	FannGraphRef cross;		 /* between groups and their parents */
	uint64		 bridges;	 /* an HNSW that ignores groups */
	uint64		 row_groups; /* a uint16 per row */
	uint64		 groups;
	uint32		 ngroups;
	uint32		 unused;
} UngHeader;

StaticAssertDecl(sizeof(UngGroup) == 80, "UngGroup changed");
StaticAssertDecl(sizeof(UngHeader) == 64, "UngHeader changed");

/* What searches keep in memory. */
typedef struct Ung
{
	FannGraph inner;
	FannGraph cross;
	FannHnsw *bridges;
	uint64	  row_groups;
	UngGroup *groups;
	uint32	  ngroups;
} Ung;

/* The groups, in a build.  Their starts are not yet set. */
typedef struct UngGrouping
{
	UngGroup *groups;
	uint32	  ngroups;
	uint16	 *row_groups;
} UngGrouping;

/* ung_groups.c */
extern UngGrouping fann_ung_group_rows(const FannSegment *segment,
									   uint32			  min_rows);

/* ung_build.c */
extern uint64 fann_ung_build(const FannBuild *build);

/* ung_search.c */
extern bool fann_ung_search(FannSearch *search, const void *state);

#endif
