/*
 * points.c
 *	  Rows of a segment as the nodes of a graph, and distances to them.
 *
 * Pruning needs a true distance, so nodes are always compared by squared L2.
 * Under inner product they are first inverted, x to x / |x|^2 (Zhou et al.,
 * 2019), which divides that distance by both squared norms.  Long vectors, the
 * likely answers, then lie close together and link to each other.  Without
 * this, or with the usual extra coordinate that evens out the norms, they are
 * outliers, and a walk stops at the first that it meets.
 */
#include "postgres.h"

#include "engine/points.h"
#include "store/stream.h"

/* In a build, the start of a code is enough: most are in the CPU's cache. */
#define PREFETCH_CODE_BYTES 256

/* Keeps the distances of inverted vectors finite. */
#define MIN_SQUARED_NORM 1e-30f

FannPoints
fann_ranked_points(const FannSegment *segment)
{
	return (FannPoints) {.segment = segment, .count = segment->trailer.nranked};
}

static float *
load_weights(const FannSegment *segment, uint32 count)
{
	FannEntryStream *entries = fann_entries_open(segment);
	int				 dims = segment->space.dims;
	float			*vector = palloc_array(float, dims);
	float			*weights = palloc_array(float, count);

	for (uint32 row = 0; row < count; row++)
	{
		float square;

		fann_decode(fann_row_code(fann_read_row(entries, row)), dims, vector);
		square = fann_dot(vector, vector, dims);
		weights[row] = 1 / Max(square, MIN_SQUARED_NORM);
	}
	return weights;
}

/*
 * Likewise for a build, with a cache of as many codes as fit in so many bytes.
 * A build dwells on one region at a time, so even a small one helps.
 */
FannPoints
fann_cached_points(const FannSegment *segment, size_t room)
{
	FannPoints points = fann_ranked_points(segment);
	size_t	   size = fann_code_size(segment->space.dims);

	points.ncodes = Min(points.count, room / (size + sizeof(uint32)));
	points.codes = palloc_extended(points.ncodes * size, MCXT_ALLOC_HUGE);
	points.cached_rows = palloc_array(uint32, points.ncodes);
	for (uint32 slot = 0; slot < points.ncodes; slot++)
		points.cached_rows[slot] = PG_UINT32_MAX;
	if (segment->space.metric == FANN_INNER_PRODUCT)
		points.weights = load_weights(segment, points.count);
	return points;
}

/* Node i of the result is node i * stride of the points. */
FannPoints
fann_sample_points(const FannPoints *points, uint32 stride)
{
	FannPoints sample = *points;
	uint32	  *rows;

	sample.count = (points->count + stride - 1) / stride;
	sample.rows = rows = palloc_array(uint32, sample.count);
	for (uint32 node = 0; node < sample.count; node++)
		rows[node] = fann_node_row(points, node * stride);
	return sample;
}

FannTarget
fann_query_target(const FannSegment *segment, const FannQuery *query)
{
	return (FannTarget) {.query = query, .reader = fann_reader(segment->file)};
}

/* The result must be aimed before it is used. */
FannTarget
fann_node_target(const FannSegment *segment)
{
	return (FannTarget) {.vector = palloc_array(float, segment->space.dims),
						 .reader = fann_reader(segment->file)};
}

static inline uint32
cache_slot(const FannPoints *points, uint32 row)
{
	return row < points->ncodes ? row : row % points->ncodes;
}

/* The result is valid until the next call. */
static inline const FannCode *
peek_code(const FannPoints *points, FannReader *reader, uint32 row)
{
	const FannSegment *segment = points->segment;
	uint32			   slot;
	FannCode		  *code;

	if (points->ncodes == 0)
		return fann_row_code(fann_peek_row(segment, reader, row));

	slot = cache_slot(points, row);
	code = fann_code_at(points->codes, segment->space.dims, slot);
	if (points->cached_rows[slot] != row)
	{
		memcpy(code, fann_row_code(fann_peek_row(segment, reader, row)),
			   fann_code_size(segment->space.dims));
		points->cached_rows[slot] = row;
	}
	return code;
}

static inline void
prefetch_code(const FannPoints *points, uint32 row)
{
	const char *code;

	if (points->ncodes == 0)
	{
		fann_prefetch_row(points->segment, row);
		return;
	}
	code = (const char *) fann_code_at(
		points->codes, points->segment->space.dims, cache_slot(points, row));
	for (int at = 0; at < PREFETCH_CODE_BYTES; at += 64)
		__builtin_prefetch(code + at);
}

void
fann_aim_at_node(FannTarget *target, const FannPoints *points, uint32 node)
{
	uint32 row = fann_node_row(points, node);

	fann_decode(peek_code(points, &target->reader, row),
				points->segment->space.dims, target->vector);
	fann_reader_release(&target->reader);
	if (points->weights)
		target->weight = points->weights[row];
}

void
fann_score_nodes(FannTarget *target, const FannPoints *points,
				 const uint32 *nodes, uint32 count, float *scores)
{
	int	   dims = points->segment->space.dims;
	uint32 ahead = fann_rows_ahead(dims);
	uint32 prefetched = 0;

	for (uint32 i = 0; i < count; i++)
	{
		uint32			row = fann_node_row(points, nodes[i]);
		const FannCode *code;

		while (prefetched < Min(count, i + ahead + 1))
			prefetch_code(points, fann_node_row(points, nodes[prefetched++]));
		code = peek_code(points, &target->reader, row);
		scores[i] = target->query ? fann_code_score(target->query, code) :
									fann_code_l2(target->vector, code, dims);
		if (points->weights)
			scores[i] =
				(float) (target->weight * points->weights[row] * scores[i]);
	}
	fann_reader_release(&target->reader);
}
