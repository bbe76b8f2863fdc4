/*
 * format.h
 *	  What an index keeps on disk; docs/format.md draws the picture.
 *
 * Changing anything here, the terms and keys in store/, the codes in kernel/ or
 * an engine's section needs a new FANN_FORMAT_VERSION, and a way to read the
 * old.
 */
#ifndef FANN_FORMAT_H
#define FANN_FORMAT_H

#include "storage/bufpage.h"
#include "storage/itemptr.h"

#include "kernel/code.h"

#define FANN_MAGIC			0x4E4E4146 /* "FANN" */
#define FANN_FORMAT_VERSION 2
#define FANN_META_BLOCK		0

#define FANN_MAX_DIMS		  16000
#define FANN_MAX_ENGINES	  16
#define FANN_MAX_CELLS		  8192
#define FANN_MAX_SEGMENT_ROWS (1U << 24)
#define FANN_MAX_ROW_LABELS	  100000

#define FANN_MAX_DOCUMENT_ITEMS 10000

/* Besides labels, a column gives two terms at most for each of its items. */
#define FANN_MAX_ROW_TERMS \
	(FANN_MAX_ROW_LABELS + 2 * INDEX_MAX_KEYS * FANN_MAX_DOCUMENT_ITEMS)

typedef enum FannPageKind
{
	FANN_PAGE_META = 1,
	FANN_PAGE_TAIL,		 /* whole entries, or the start of a long one */
	FANN_PAGE_TAIL_REST, /* the next piece of a long entry */
	FANN_PAGE_DATA,		 /* bytes of a file */
	FANN_PAGE_MAP,		 /* extents of a file */
} FannPageKind;

/* Every page.  pd_lower marks the end of the payload. */
typedef struct FannPage
{
	char		header[SizeOfPageHeaderData];
	uint32		checksum; /* CRC-32C from kind to the end of the payload */
	uint32		kind;
	uint64		owner; /* a file's id, or a tail page's number; never reused */
	uint32		ordinal;	/* among the file's pages of this kind */
	BlockNumber next;		/* of the tail, or of the map */
	char		unused[16]; /* the payload starts on a cache line */
	char		payload[FLEXIBLE_ARRAY_MEMBER];
} FannPage;

#define FANN_PAYLOAD_SIZE (BLCKSZ - offsetof(FannPage, payload))

/* A file is an immutable run of bytes, spread over pages of the index. */
typedef struct FannFileRef
{
	uint64		id; /* 0 for no file */
	BlockNumber map;
	uint32		npages;
} FannFileRef;

typedef struct FannExtent
{
	BlockNumber block;
	uint32		ordinal; /* it ends where the next extent starts */
} FannExtent;

/* A segment in the directory. */
typedef struct FannSegmentRef
{
	FannFileRef data;
	FannFileRef dead;		 /* a bit per row */
	FannFileRef calibration; /* its part of table B */
	uint32		nrows;
	uint32		ndead;
} FannSegmentRef;

typedef enum FannMetric
{
	FANN_L2 = 1,
	FANN_INNER_PRODUCT,
	FANN_COSINE,
} FannMetric;

typedef struct FannSpace
{
	int32 dims;
	int32 metric;
} FannSpace;

/* As of the last build, ANALYZE or VACUUM; NaN where unknown. */
typedef struct FannStatistics
{
	float  lid_mean;
	float  lid_median;
	float  lid_stddev;
	float  contrast_median;
	float  contrast_trimmed_mean;
	float  contrast_p95;
	float  label_entropy;
	float  labels_per_row;
	float  distribution_factor;
	float  correlation_ratio;
	float  normalized_correlation_ratio;
	uint32 unused;
	int64  label_cardinality;
	int64  label_sets;
} FannStatistics;

/* At most one file of each kind is being written at a time. */
typedef enum FannDraft
{
	FANN_DRAFT_MINOR, /* a segment, under the seal lock */
	FANN_DRAFT_MAJOR, /* a segment, under the table's maintenance lock */
	FANN_DRAFT_SIDE,  /* dead marks or a calibration, likewise */
	FANN_NDRAFTS
} FannDraft;

/* The metapage's payload. */
typedef struct FannMeta
{
	uint32		   magic;
	uint32		   version;
	FannSpace	   space;
	uint64		   next_id;
	uint64		   drafts[FANN_NDRAFTS];
	uint64		   tail_first; /* page numbers, inclusive */
	uint64		   tail_last;
	BlockNumber	   tail_first_block;
	BlockNumber	   tail_last_block;
	FannStatistics statistics;
	uint32		   nsegments;
	uint32		   unused;
	FannSegmentRef segments[FLEXIBLE_ARRAY_MEMBER]; /* most rows first */
} FannMeta;

#define FANN_MAX_SEGMENTS \
	((FANN_PAYLOAD_SIZE - offsetof(FannMeta, segments)) / \
	 sizeof(FannSegmentRef))

/* What the index knows of a row's distance.  Segments keep this order. */
typedef enum FannRowKind
{
	FANN_ROW_RANKED, /* its code bounds it */
	FANN_ROW_WILD,	 /* float4 sums may overflow or underflow: ask the heap */
	FANN_ROW_NAN,	 /* a zero vector under cosine */
	FANN_ROW_NULL,
} FannRowKind;

/* A row.  Its FannCode follows. */
typedef struct FannRow
{
	ItemPointerData tid; /* invalid in a tail entry that VACUUM found dead */
	uint16			kind;
} FannRow;

/* The top bits give the kind, the rest is a hash or a key; see term.h. */
typedef uint64 FannTerm;

/* A row with its terms, as in the tail.  The FannRow follows the terms. */
typedef struct FannEntry
{
	uint32	 size; /* of the whole, a multiple of 8 */
	uint32	 nterms;
	FannTerm terms[FLEXIBLE_ARRAY_MEMBER]; /* ascending */
} FannEntry;

/* A term of a segment's dictionary. */
typedef struct FannDictionaryItem
{
	FannTerm term;
	uint64	 posting; /* its offset, or the only row; see posting.h */
	uint32	 size;
	uint32	 count;
} FannDictionaryItem;

/* A piece of a segment's rows in the order of their keys; see ranges.c. */
typedef struct FannSlice
{
	FannTerm first_key;
	uint64	 start;	 /* the rows of the slices before it */
	uint64	 offset; /* of its rows; its keys and its bitmap follow */
	uint32	 nrows;
	uint32	 nkeys;
} FannSlice;

#define FANN_ITEMS_PER_FENCE 128
#define FANN_ROWS_PER_MARK	 64

/*
 * The last bytes of a segment's data file, with the offset of each section.
 * The rows are at offset 0.
 */
typedef struct FannSegmentTrailer
{
	uint32 nrows;
	uint32 nranked; /* these come first, in cell order */
	uint32 nwild;
	uint32 ncells;
	uint64 nterms;
	uint64 cell_starts; /* ncells + 1 row numbers */
	uint64 centroids;	/* a FannCode per cell */
	uint64 radii; /* by cell: the RMS distance of its rows from the centroid */
	uint64 term_marks; /* offset of every 64th row's term count and terms */
	uint64 dictionary; /* by ascending term */
	uint64 fences;	   /* every 128th term of the dictionary */
	uint64 ranges;	   /* the number of slices, and the slices */
	uint64 engines[FANN_MAX_ENGINES]; /* by engine id; 0 if not built */
} FannSegmentTrailer;

StaticAssertDecl(offsetof(FannPage, payload) == 64, "FannPage changed");
StaticAssertDecl(sizeof(FannSegmentRef) == 56, "FannSegmentRef changed");
StaticAssertDecl(offsetof(FannMeta, segments) == 144, "FannMeta changed");
StaticAssertDecl(sizeof(FannRow) == 8, "FannRow changed");
StaticAssertDecl(sizeof(FannDictionaryItem) == 24, "dictionary changed");
StaticAssertDecl(sizeof(FannSlice) == 32, "FannSlice changed");
StaticAssertDecl(sizeof(FannSegmentTrailer) == 208, "trailer changed");

#endif
