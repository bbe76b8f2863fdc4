/*
 * nhq.c
 *	  Walk one graph, under a distance that fuses vectors and labels.
 *
 * This is NHQ (Wang et al., 2023).  Rows with like labels count as nearer, so
 * they link to each other, and a walk pays a penalty for each label by which a
 * row misses the filter, so it drifts towards the matches.  The graph is as
 * small as postfilter's, and suits equality and AND among few labels.
 *
 * The paper's rows have fixed columns, and its search serves equality alone and
 * may return rows that do not match.  Here the build stretches a distance by
 * the share of two rows' labels that only one has, each kind of filter has its
 * own count of misses, and only matches fill the beam.  The penalty, which the
 * paper tunes for each data set, follows the length of the graph's links.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "engine/graph_build.h"
#include "engine/walk.h"
#include "store/posting.h"
#include "store/stream.h"
#include "store/term.h"

#define ALPHA 1.05f

/* Part of the storage format: the commonest labels have a bit to themselves. */
#define OWN_BITS 32

/* Rows whose links are measured for the penalty. */
#define PENALTY_SAMPLES 255

/* The penalty is in full at this effort, and fades as the effort grows. */
#define FULL_PENALTY_EFFORT 10.0

/* Of an AND's terms, only so many are tested one by one. */
#define MAX_TESTED_TERMS 8

enum
{
	OPTION_DEGREE,
	OPTION_BUILD_WIDTH,
	OPTION_PENALTY,
};

static const FannOption nhq_options[] = {
	[OPTION_DEGREE] = {"degree", "Links per row", 32, 4, 128},
	[OPTION_BUILD_WIDTH] = {"build_width",
							"Width of the beam that finds a row's links", 96, 8,
							2000},
	[OPTION_PENALTY] =
		{"penalty",
		 "Cost of a missing label, in percent of a typical link's length", 100,
		 0, 10000},
};

/* Stored on disk. */
typedef struct NhqHeader
{
	FannGraphRef graph;
	uint64		 signatures; /* for each ranked row, 64 bits for its labels */
	float		 penalty;	 /* under inner product, for a query of length 1 */
	uint32		 unused;
} NhqHeader;

StaticAssertDecl(sizeof(NhqHeader) == 32, "NhqHeader changed");

typedef struct Nhq
{
	NhqHeader header;
	FannGraph graph;
} Nhq;

/* How one search counts a row's misses, of which a match has none. */
typedef struct Fusion
{
	const Nhq	 *nhq;
	float		  penalty;
	bool		  is_equality;
	uint64		  signature; /* for equality, that of the matches */
	int			  nterms;	 /* for an AND */
	const uint64 *terms[MAX_TESTED_TERMS];
} Fusion;

static void
fuse_rows(const void *arg, uint32 row, const uint32 *others, uint32 count,
		  float *distances)
{
	FannLabelSet mine = fann_row_labels(arg, row);

	for (uint32 i = 0; i < count; i++)
	{
		FannLabelSet theirs = fann_row_labels(arg, others[i]);
		uint32		 total = mine.count + theirs.count;
		uint32		 unshared =
			total - 2 * pg_popcount64(fann_common_labels(mine, theirs));

		distances[i] *= 1 + (float) unshared / (float) Max(total, 1);
	}
}

static uint64
row_signature(const FannLabelSets *sets, uint32 row)
{
	FannLabelSet set = fann_row_labels(sets, row);
	uint64		 signature = 0;

	for (uint32 i = 0; i < set.count; i++)
	{
		uint32 id = set.ids[i];

		signature |= UINT64CONST(1)
					 << (id < OWN_BITS ? id : OWN_BITS + id % (64 - OWN_BITS));
	}
	return signature;
}

/* The median over some rows of what their first link adds to a score. */
static float
typical_link(const FannGraph *graph)
{
	const FannSegment *segment = graph->points.segment;
	int				   dims = segment->space.dims;
	float			  *from = palloc_array(float, dims);
	float			  *to = palloc_array(float, dims);
	FannHit			   lengths[PENALTY_SAMPLES];
	uint32			   count = 0;

	for (uint64 i = 0; i < PENALTY_SAMPLES; i++)
	{
		uint32 row = i * graph->points.count / PENALTY_SAMPLES;
		uint32 link = fann_node_list(graph, row)[0];
		float  length;

		if (link == FANN_NO_NODE)
			continue;
		fann_decode_row(segment, row, from);
		fann_decode_row(segment, link, to);
		length = fann_l2(from, to, dims);
		if (segment->space.metric == FANN_INNER_PRODUCT)
			length /= 2 * sqrtf(fann_dot(from, from, dims));
		if (length > 0 && length < FANN_SCORE_HUGE)
			lengths[count++] = fann_hit(length, row);
	}
	fann_sort_hits(lengths, count);
	return count > 0 ? fann_hit_score(lengths[count / 2]) : 0;
}

static uint64
nhq_build(const FannBuild *build)
{
	FannPoints points = fann_cached_points(build->segment, build->spare_bytes);
	FannLabelSets	*sets = fann_load_label_sets(build->segment, 1);
	FannGraphOptions options = {.degree = build->options[OPTION_DEGREE],
								.width = build->options[OPTION_BUILD_WIDTH],
								.alpha = ALPHA,
								.fuse = fuse_rows,
								.fuse_arg = sets};
	FannGraph		 graph = fann_build_graph(&points, &options);
	float			 share = (float) build->options[OPTION_PENALTY] / 100;
	NhqHeader header = {.penalty =
							Min(share * typical_link(&graph), FANN_SCORE_HUGE)};

	header.graph = fann_write_graph(build->writer, &graph, options.degree);
	header.signatures = fann_writer_align(build->writer);
	for (uint32 row = 0; row < points.count; row++)
	{
		uint64 signature = row_signature(sets, row);

		fann_write(build->writer, &signature, sizeof(signature));
	}
	return fann_write_section(build->writer, &header, sizeof(header));
}

static void *
nhq_open(FannSegment *segment, uint64 offset)
{
	FannPoints points = fann_ranked_points(segment);
	Nhq		  *nhq = palloc0_object(Nhq);
	NhqHeader *header = &nhq->header;

	fann_file_read(segment->file, offset, sizeof(*header), header);
	if (!fann_open_graph(&nhq->graph, &points, &header->graph) ||
		!fann_file_has(segment->file, header->signatures, points.count,
					   sizeof(uint64)))
		return NULL;
	if (header->signatures % sizeof(uint64) != 0 ||
		!(header->penalty >= 0 && header->penalty <= FANN_SCORE_HUGE))
		fann_file_damaged(segment->file, "an invalid fusion of labels");
	return segment->file->overtaken ? NULL : nhq;
}

static inline uint64
peek_signature(const Nhq *nhq, FannReader *reader, uint32 row)
{
	return *(const uint64 *) fann_peek(
		reader, nhq->header.signatures + (uint64) row * sizeof(uint64),
		sizeof(uint64));
}

static void
add_penalties(FannBeam *beam, const uint32 *nodes, uint32 count, float *scores)
{
	const Fusion *fusion = beam->arg;
	FannReader	  reader = fann_reader(beam->graph->points.segment->file);

	for (uint32 i = 0; i < count; i++)
	{
		int misses = 0;

		if (fann_test_bit(beam->wanted, nodes[i]))
			continue;
		if (fusion->is_equality)
			misses =
				pg_popcount64(fusion->signature ^
							  peek_signature(fusion->nhq, &reader, nodes[i]));
		for (int j = 0; j < fusion->nterms; j++)
			misses += !fann_test_bit(fusion->terms[j], nodes[i]);
		scores[i] += fusion->penalty * (float) Max(misses, 1);
	}
	fann_reader_release(&reader);
}

/* There must be a ranked match. */
static Fusion
plan_fusion(const Nhq *nhq, FannSearch *search)
{
	FannSegment		 *segment = search->segment;
	const FannFilter *filter = search->filter;
	Fusion			  fusion = {nhq, nhq->header.penalty};

	/* A fixed penalty would hide some matches from a beam of any width. */
	fusion.penalty *=
		(float) sqrt(Min(FULL_PENALTY_EFFORT / search->effort, 1));
	if (segment->space.metric == FANN_INNER_PRODUCT)
		fusion.penalty *= search->query->norm;
	if (filter->kind != FANN_FILTER_AND)
		return fusion;

	/* A set's term does not tell its labels, but any row that has it does. */
	if (filter->nterms == 1 &&
		fann_term_kind(filter->terms[0]) == FANN_TERM_SET)
	{
		FannReader reader = fann_reader(segment->file);
		uint32	   from = 0;
		uint32	   row = 0;

		fann_rowset_read(&search->matches, &from, segment->trailer.nranked,
						 &row, 1);
		fusion.is_equality = true;
		fusion.signature = peek_signature(nhq, &reader, row);
		fann_reader_release(&reader);
	}
	else if (filter->nterms > 1)
	{
		fusion.nterms = Min(filter->nterms, MAX_TESTED_TERMS);
		for (int i = 0; i < fusion.nterms; i++)
		{
			FannRowSet rows = fann_posting(segment, filter->terms[i]);

			fusion.terms[i] = fann_rowset_bits(&rows);
		}
	}
	return fusion;
}

static bool
nhq_search(FannSearch *search, const void *state)
{
	const Nhq *nhq = state;
	FannWalk   walk = fann_walk(search);
	uint32	   root = 0;
	Fusion	   fusion;
	FannBeam   beam;

	fann_walk_orient(&walk);
	if (walk.nmatches == 0 || fann_walk_is_hopeless(&walk, &nhq->graph))
		return false;
	fusion = plan_fusion(nhq, search);
	beam = fann_walk_beam(&walk, &nhq->graph);
	beam.adjust = beam.wanted ? add_penalties : NULL;
	beam.arg = &fusion;
	fann_beam_start(&beam, &root, 1);
	fann_walk_start_at_matches(&walk, &beam, fann_flat_starts(walk.nmatches));
	return fann_walk_run(&walk, &beam) && fann_walk_offer(&walk);
}

static void
nhq_verify(FannSegment *segment, const void *state)
{
	const Nhq	  *nhq = state;
	FannLabelSets *sets = fann_load_label_sets(segment, 1);
	FannStream	  *stream =
		fann_stream_open(segment->file, nhq->header.signatures);

	fann_verify_graph(&nhq->graph);
	for (uint32 row = 0; row < nhq->graph.points.count; row++)
	{
		uint64 signature;

		fann_stream_read(stream, &signature, sizeof(signature));
		if (signature != row_signature(sets, row))
			fann_file_damaged(segment->file, "the wrong signature for a row");
	}
}

static const int nhq_efforts[] = {10, 16, 24, 36, 54, 80, 120, 200, 400, 800};

/* The graph, a signature, and where the row's labels start. */
static size_t
nhq_build_bytes(const int *options)
{
	return fann_node_build_bytes(options[OPTION_DEGREE]) + 2 * sizeof(uint64);
}

const FannEngine fann_nhq_engine = {
	.id = FANN_NHQ,
	.name = "nhq",
	.efforts = nhq_efforts,
	.nefforts = lengthof(nhq_efforts),
	.options = nhq_options,
	.noptions = lengthof(nhq_options),
	.build = nhq_build,
	.build_bytes = nhq_build_bytes,
	.open = nhq_open,
	.search = nhq_search,
	.verify = nhq_verify,
};
