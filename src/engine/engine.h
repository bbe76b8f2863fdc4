/*
 * engine.h
 *	  One way to search a segment.
 *
 * An engine appends a structure to a segment's file, and searches it.  It deals
 * in the segment's ranked rows only, and knows nothing of planners, heaps or
 * WAL.  To add one, write its file, list it in registry.c, and give it an
 * access method in the extension's script.
 */
#ifndef FANN_ENGINE_H
#define FANN_ENGINE_H

#include "engine/topk.h"
#include "store/filter.h"
#include "store/writer.h"

/* Part of the storage format. */
typedef enum FannEngineId
{
	FANN_PREFILTER,
	FANN_IVF,
	FANN_POSTFILTER,
	FANN_IVFPQ,
	FANN_UNG,
	FANN_SIEVE,
	FANN_ACORN,
	FANN_ACORN1,
	FANN_FILTERED_VAMANA,
	FANN_STITCHED_VAMANA,
	FANN_NHQ,
	FANN_CAPS,
} FannEngineId;

/* A bit per FannEngineId. */
typedef uint32 FannEngineSet;

/* Calibration asks for this many rows, so efforts mean what they do at it. */
#define FANN_CALIBRATED_K 10

#define FANN_NO_ROW PG_UINT32_MAX

/* For the memory of a search: most fit the block that a reset keeps. */
#define FANN_SEARCH_CONTEXT_SIZES \
	(Size) 256 * 1024, (Size) 256 * 1024, ALLOCSET_DEFAULT_MAXSIZE

typedef struct FannWork
{
	int64 signs; /* 1-bit codes scored */
	int64 codes; /* 8-bit codes scored */
} FannWork;

/* One search of one segment. */
typedef struct FannSearch
{
	FannSegment		 *segment;
	const FannQuery	 *query;
	const FannFilter *filter;
	FannRowSet		  matches; /* the filter's live rows, ranked or not */
	int		  effort; /* any positive number; more is better and slower */
	bool	  effort_is_forced; /* so do not adapt it to the query */
	float	  sigmas;			/* see fann_bound_row() */
	uint32	  held_out; /* calibration's query: act as if it were not there */
	FannTopK *best;		/* may hold rows from elsewhere already */
	FannWork *work;

	FannJoin *join;		/* with the filter's rows, if it is that simple */
	uint64	 *deferred; /* the matches' bits, if unfinished; see matches.c */
	const struct FannCells *survey; /* if made already; see cells.h */
} FannSearch;

/* A build parameter.  As an index option, it is called <engine>_<name>. */
typedef struct FannOption
{
	const char *name;
	const char *description;
	int			default_value;
	int			min;
	int			max;
} FannOption;

#define FANN_MAX_OPTIONS 6

/* One build of an engine's structure. */
typedef struct FannBuild
{
	FannSegment *segment; /* it has ranked rows, and no dead ones */
	FannWriter	*writer;  /* what it has written can be read */
	const int	*options; /* a value for each of the engine's */

	/* Memory to use at will, beyond what the engine's build_bytes() asks. */
	size_t spare_bytes;

	/* The filters to expect; NULL in an inserter's merge. */
	const struct FannWorkload *workload;
} FannBuild;

typedef struct FannEngine
{
	FannEngineId id;
	const char	*name;	  /* in EXPLAIN, the engines option and table B */
	const int	*efforts; /* for calibration to try at k = 10, ascending */
	int			 nefforts;

	/*
	 * If not 0, the engine builds quickly enough for an inserter, and at this
	 * effort misses too little to need calibrating, whatever the data.
	 */
	int thorough_effort;

	/* Its effort is a reach, so the survey in cells.h foretells its recall. */
	bool probes_cells;

	/* It can search deferred matches. */
	bool prepares_matches;

	const FannOption *options;
	int				  noptions;

	/*
	 * Append the engine's structure to the segment's file, and return the
	 * offset for its trailer.  The current memory context is freed afterwards.
	 */
	uint64 (*build)(const FannBuild *build);

	/* If build() cannot do without memory for each row, how many bytes. */
	size_t (*build_bytes)(const int *options);

	/*
	 * Read from that offset what searches keep in memory, into the current
	 * context.  Returns NULL if, and only if, the file is overtaken.
	 */
	void *(*open)(FannSegment *segment, uint64 offset);

	/*
	 * Offer ranked matches, each once.  Either leave none out until
	 * fann_topk_limit() is finite, or offer nothing and return false, to leave
	 * the search to prefilter.  Take care that no bytes in the file can cause a
	 * crash or a hang; see file.h.  Allocates in the current memory context,
	 * and returns holding no buffer.
	 */
	bool (*search)(FannSearch *search, const void *state);

	/* Check the structure against the segment, with fann_file_damaged(). */
	void (*verify)(FannSegment *segment, const void *state);

	/*
	 * Optional.  FannFilters that the structure was made for, and searches
	 * unlike others.  Calibration's random ones would seldom include them.
	 */
	List *(*favored_filters)(const void *state);
} FannEngine;

extern const FannEngine fann_prefilter_engine;
extern const FannEngine fann_ivf_engine;
extern const FannEngine fann_postfilter_engine;
extern const FannEngine fann_ivfpq_engine;
extern const FannEngine fann_ung_engine;
extern const FannEngine fann_sieve_engine;
extern const FannEngine fann_acorn_engine;
extern const FannEngine fann_acorn1_engine;
extern const FannEngine fann_filtered_vamana_engine;
extern const FannEngine fann_stitched_vamana_engine;
extern const FannEngine fann_nhq_engine;
extern const FannEngine fann_caps_engine;

/* registry.c */
extern const FannEngine *const fann_engines[]; /* by id */
extern const int			   fann_nengines;
extern const FannEngine *fann_engine_named(const char *name);
extern const void *fann_engine_state(const FannEngine *engine,
									 FannSegment	  *segment);
extern FannEngineSet fann_built_engines(const FannSegment *segment);

static inline FannEngineSet
fann_engine_bit(const FannEngine *engine)
{
	return (FannEngineSet) 1 << engine->id;
}

/* prefilter.c */
extern void fann_offer_rows(FannSearch *search, const uint32 *rows,
							uint32 count);
extern bool fann_search_segment(const FannEngine *engine, FannSearch *search);

#endif
