/*
 * caps_build.c
 *	  Grow, write, load and check the cells' attribute frequency trees.
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/caps.h"
#include "store/stream.h"
#include "store/term.h"

/* A smaller bucket costs a search more than it saves. */
#define MIN_BUCKET_ROWS 2

/* Stored on disk. */
typedef struct CapsHeader
{
	uint64 members;
	uint64 buckets;
	uint64 tree_starts;
} CapsHeader;

StaticAssertDecl(sizeof(CapsHeader) == 24, "CapsHeader changed");

/* That a row has a label. */
typedef struct Bearer
{
	FannTerm label;
	uint32	 row; /* counting from the cell's first */
} Bearer;

/* A cell whose tree is growing. */
typedef struct Sapling
{
	uint32	first;
	uint32	nrows;
	uint32	nplaced;
	bool   *placed;
	uint64 *sets;	 /* by row, as in a bucket */
	uint32 *members; /* the rows placed */
	Bearer *bearers; /* by label, and then by row */
	size_t	nbearers;
} Sapling;

static inline int
compare_bearers(const Bearer *a, const Bearer *b)
{
	return a->label != b->label ? pg_cmp_u64(a->label, b->label) :
								  pg_cmp_u32(a->row, b->row);
}

#define ST_SORT			 sort_bearers
#define ST_ELEMENT_TYPE	 Bearer
#define ST_COMPARE(a, b) compare_bearers(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static uint64
set_marks(const FannEntry *entry)
{
	uint64 marks = 0;

	for (uint32 i = 0; i < entry->nterms; i++)
	{
		if (fann_term_kind(entry->terms[i]) == FANN_TERM_SET)
			marks |= fann_set_mark(entry->terms[i]);
	}
	return marks;
}

/* What is returned lives in the given context. */
static Sapling
read_cell(FannEntryStream *entries, uint32 cell, MemoryContext context)
{
	const uint32 *starts = entries->segment->cell_starts;
	uint32		  nrows = starts[cell + 1] - starts[cell];
	size_t		  capacity = 1024;
	Sapling		  sapling = {
		.first = starts[cell],
		.nrows = nrows,
		.placed = MemoryContextAllocZero(context, nrows * sizeof(bool)),
		.sets = MemoryContextAlloc(context, nrows * sizeof(uint64)),
		.members = MemoryContextAlloc(context, nrows * sizeof(uint32)),
		.bearers = MemoryContextAlloc(context, capacity * sizeof(Bearer))};

	for (uint32 row = 0; row < nrows; row++)
	{
		const FannEntry *entry = fann_read_terms(entries, sapling.first + row);

		CHECK_FOR_INTERRUPTS();
		if (sapling.nbearers + entry->nterms > capacity)
		{
			capacity = 2 * capacity + entry->nterms;
			sapling.bearers =
				repalloc_huge(sapling.bearers, capacity * sizeof(Bearer));
		}
		sapling.sets[row] = set_marks(entry);
		for (uint32 i = 0; i < entry->nterms; i++)
		{
			if (fann_term_kind(entry->terms[i]) == FANN_TERM_LABEL)
				sapling.bearers[sapling.nbearers++] =
					(Bearer) {entry->terms[i], row};
		}
	}
	sort_bearers(sapling.bearers, sapling.nbearers);
	return sapling;
}

/*
 * Find the label that most of the unplaced rows have, short of all of them.
 * Returns the position of its first bearer, or nbearers if none is worthwhile.
 */
static size_t
most_frequent_label(const Sapling *sapling)
{
	const Bearer *bearers = sapling->bearers;
	size_t		  best = sapling->nbearers;
	uint32		  most = MIN_BUCKET_ROWS - 1;

	for (size_t i = 0; i < sapling->nbearers;)
	{
		size_t first = i;
		uint32 count = 0;

		for (;
			 i < sapling->nbearers && bearers[i].label == bearers[first].label;
			 i++)
			count += !sapling->placed[bearers[i].row];
		if (count > most && count < sapling->nrows - sapling->nplaced)
		{
			most = count;
			best = first;
		}
	}
	return best;
}

static FannBucket
next_bucket(const Sapling *sapling, FannTerm label)
{
	fann_pause();
	return (FannBucket) {label, .first = sapling->first + sapling->nplaced};
}

/* Put a row in the bucket, unless an earlier one has it. */
static void
place_row(Sapling *sapling, uint32 row, FannBucket *bucket)
{
	if (sapling->placed[row])
		return;
	sapling->placed[row] = true;
	sapling->members[sapling->nplaced++] = sapling->first + row;
	bucket->sets |= sapling->sets[row];
	bucket->count++;
}

/* Place all the rows, and append the buckets. */
static void
grow_tree(Sapling *sapling, int depth, StringInfo buckets)
{
	const Bearer *bearers = sapling->bearers;
	FannBucket	  bucket;

	for (int level = 0; level < depth; level++)
	{
		size_t i = most_frequent_label(sapling);

		if (i == sapling->nbearers)
			break;
		bucket = next_bucket(sapling, bearers[i].label);
		for (; i < sapling->nbearers && bearers[i].label == bucket.label; i++)
			place_row(sapling, bearers[i].row, &bucket);
		appendBinaryStringInfoNT(buckets, &bucket, sizeof(bucket));
	}
	bucket = next_bucket(sapling, 0);
	for (uint32 row = 0; row < sapling->nrows; row++)
		place_row(sapling, row, &bucket);
	appendBinaryStringInfoNT(buckets, &bucket, sizeof(bucket));
}

uint64
fann_caps_build(const FannBuild *build)
{
	FannWriter		*writer = build->writer;
	uint32			 ncells = build->segment->trailer.ncells;
	FannEntryStream *entries = fann_entries_open(build->segment);
	uint32			*tree_starts = palloc0_array(uint32, ncells + 1);
	CapsHeader		 header = {.members = fann_writer_align(writer)};
	StringInfoData	 buckets;
	MemoryContext	 context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute caps cell", ALLOCSET_DEFAULT_SIZES);

	initStringInfo(&buckets);
	for (uint32 cell = 0; cell < ncells; cell++)
	{
		Sapling sapling = read_cell(entries, cell, context);

		grow_tree(&sapling, build->options[0], &buckets);
		fann_write(writer, sapling.members, sapling.nrows * sizeof(uint32));
		tree_starts[cell + 1] = buckets.len / sizeof(FannBucket);
		MemoryContextReset(context);
	}
	header.buckets = fann_write_section(writer, buckets.data, buckets.len);
	header.tree_starts =
		fann_write_section(writer, tree_starts, (ncells + 1) * sizeof(uint32));
	return fann_write_section(writer, &header, sizeof(header));
}

/* Has the cell a tree, whose buckets share out as many rows as it has? */
static bool
tree_is_valid(const FannSegment *segment, const FannCaps *caps, uint32 cell)
{
	uint32 first = caps->tree_starts[cell];
	uint32 end = caps->tree_starts[cell + 1];
	uint64 member = segment->cell_starts[cell];

	if (first >= end || end - first > FANN_CAPS_MAX_DEPTH + 1 ||
		end > caps->tree_starts[segment->trailer.ncells])
		return false;
	for (uint32 i = first; i < end; i++)
	{
		if (caps->buckets[i].first != member)
			return false;
		member += caps->buckets[i].count;
	}
	return member == segment->cell_starts[cell + 1];
}

void *
fann_caps_open(FannSegment *segment, uint64 offset)
{
	FannCaps  *caps = palloc_object(FannCaps);
	FannFile  *file = segment->file;
	uint32	   ncells = segment->trailer.ncells;
	CapsHeader header;
	bool	   valid;

	fann_file_read(file, offset, sizeof(header), &header);
	caps->tree_starts =
		fann_file_load(file, header.tree_starts, ncells + 1, sizeof(uint32));
	if (file->overtaken)
		return NULL;
	caps->buckets = fann_file_load(
		file, header.buckets, caps->tree_starts[ncells], sizeof(FannBucket));
	caps->members = header.members;
	fann_file_has(file, header.members, segment->trailer.nranked,
				  sizeof(uint32));
	if (file->overtaken)
		return NULL;

	valid = header.members % sizeof(uint32) == 0;
	for (uint32 cell = 0; cell < ncells; cell++)
		valid &= tree_is_valid(segment, caps, cell);
	if (!valid)
		fann_file_damaged(file, "an invalid attribute frequency tree");
	return caps;
}

/* Is each of a cell's rows the next member of the bucket that it belongs in? */
static bool
tree_matches(FannEntryStream *entries, const FannCaps *caps, uint32 cell)
{
	const FannSegment *segment = entries->segment;
	const FannBucket  *tree = &caps->buckets[caps->tree_starts[cell]];
	uint32	depth = caps->tree_starts[cell + 1] - caps->tree_starts[cell] - 1;
	uint32	first = segment->cell_starts[cell];
	uint32	end = segment->cell_starts[cell + 1];
	uint32	seen[FANN_CAPS_MAX_DEPTH + 1] = {0};
	bool	same = true;
	uint32 *members =
		fann_file_load(segment->file, caps->members + first * sizeof(uint32),
					   end - first, sizeof(uint32));

	for (uint32 row = first; same && row < end; row++)
	{
		const FannEntry *entry = fann_read_terms(entries, row);
		uint32			 level = 0;

		CHECK_FOR_INTERRUPTS();
		while (level < depth &&
			   !fann_has_term(entry->terms, entry->nterms, tree[level].label))
			level++;
		same = seen[level] < tree[level].count &&
			   members[tree[level].first - first + seen[level]] == row &&
			   (set_marks(entry) & ~tree[level].sets) == 0;
		seen[level]++;
	}
	pfree(members);
	return same;
}

void
fann_caps_verify(FannSegment *segment, const void *state)
{
	FannEntryStream *entries = fann_entries_open(segment);

	for (uint32 cell = 0; cell < segment->trailer.ncells; cell++)
	{
		if (!tree_matches(entries, state, cell))
			fann_file_damaged(segment->file, "a row in the wrong bucket");
	}
}
