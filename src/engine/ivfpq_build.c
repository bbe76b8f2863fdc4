/*
 * ivfpq_build.c
 *	  Train, write, load and check product-quantized residuals.
 *
 * With z a row's centroid, r = x - z and P the rotation, the code y stands for
 * the unit vector along Pr.  Given f = |r|^2 / <y, Pr>, the product <r, u> is
 * about f <y, Pu>, so a row gets its bias and scale just as in lists.c.
 */
#include "postgres.h"

#include "engine/ivfpq.h"
#include "engine/residuals.h"
#include "kernel/kmeans.h"

/* The codewords are trained on one row in so many, within these bounds. */
#define ROWS_PER_SAMPLE 32
#define MIN_SAMPLES		(16 * FANN_CODEWORDS)
#define MAX_SAMPLES		(64 * FANN_CODEWORDS)

/* A code with less of a product with its unit vector says nothing of it. */
#define MIN_ALONG 0.01f

/* Stored on disk. */
typedef struct IvfpqHeader
{
	uint64 blocks;
	uint64 words;
	uint64 centre;
	int32  slice_dims;
	float  variance;
} IvfpqHeader;

StaticAssertDecl(sizeof(IvfpqHeader) == 32, "IvfpqHeader changed");

typedef struct Encoder
{
	const FannSegment *segment;
	const FannIvfpq	  *ivfpq;
	FannResiduals	   residuals;
	float			  *direction;
	float			  *decoded;
	float			  *centroid; /* rotated */
	uint32			   centroid_cell;

	/* Sums over the rows, in which long residuals count for more. */
	double strays;
	double weights;
} Encoder;

static Encoder
make_encoder(const FannSegment *segment, const FannIvfpq *ivfpq)
{
	int length = fann_pq_dims(&ivfpq->book);

	return (Encoder) {.segment = segment,
					  .ivfpq = ivfpq,
					  .residuals = fann_residuals_open(segment),
					  .direction = palloc0_array(float, length),
					  .decoded = palloc_array(float, length),
					  .centroid = palloc0_array(float, length),
					  .centroid_cell = PG_UINT32_MAX};
}

/* Set the direction to a row's rotated residual's, and return its length. */
static float
read_direction(Encoder *encoder, uint32 row)
{
	int	   dims = encoder->segment->space.dims;
	float *direction = encoder->direction;
	float norm = sqrtf(fann_read_residual(&encoder->residuals, row, direction));
	float per_norm = norm > 0 ? 1 / norm : 0;

	for (int i = 0; i < dims; i++)
		direction[i] *= per_norm;
	fann_rotate(direction, dims, direction);
	return norm;
}

/* The 8-bit codes of the directions of rows from all over the segment. */
static void *
sample_directions(const FannSegment *segment, const FannIvfpq *ivfpq, int count)
{
	Encoder encoder = make_encoder(segment, ivfpq);
	int		length = fann_pq_dims(&ivfpq->book);
	void   *samples = palloc(count * fann_code_size(length));

	for (int i = 0; i < count; i++)
	{
		read_direction(&encoder, (uint64) i * segment->trailer.nranked / count);
		fann_encode(encoder.direction, length,
					fann_code_at(samples, length, i));
	}
	return samples;
}

static void
train_codewords(const FannSegment *segment, FannIvfpq *ivfpq)
{
	FannCodebook *book = &ivfpq->book;
	int			  dims = book->slice_dims;
	int			  nrows = (int) segment->trailer.nranked;
	int			  count =
		Min(Max(nrows / ROWS_PER_SAMPLE, Min(nrows, MIN_SAMPLES)), MAX_SAMPLES);
	void *samples = sample_directions(segment, ivfpq, count);
	void *slices = palloc(count * fann_code_size(dims));
	void *workspace = palloc(fann_kmeans_size(dims, count, FANN_CODEWORDS));

	book->words = palloc(fann_pq_dims(book) * sizeof(*book->words));
	for (int first = 0; first < fann_pq_dims(book); first += dims)
	{
		const FannKmeans *kmeans;

		fann_pause();
		for (int i = 0; i < count; i++)
		{
			const FannCode *whole =
				fann_code_at(samples, fann_pq_dims(book), i);
			FannCode *slice = fann_code_at(slices, dims, i);

			*slice = *whole;
			memcpy(slice->levels, whole->levels + first, dims);
		}
		kmeans = fann_kmeans_train(workspace, dims, slices, count,
								   FANN_CODEWORDS, fann_pause);
		for (int word = 0; word < FANN_CODEWORDS; word++)
		{
			const float *centroid =
				fann_kmeans_centroid(kmeans, word % fann_kmeans_ncells(kmeans));

			for (int i = 0; i < dims; i++)
				book->words[first + i][word] = centroid[i];
		}
	}
}

/* Rows must come in ascending order. */
static void
encode_row(Encoder *encoder, uint32 row, FannSignBlock *block)
{
	const FannCodebook *book = &encoder->ivfpq->book;
	FannSpace			space = encoder->segment->space;
	int					length = fann_pq_dims(book);
	int					lane = (int) (row % FANN_BLOCK_ROWS);
	float				norm = read_direction(encoder, row);
	const float		   *decoded = encoder->decoded;
	uint8				code[FANN_MAX_SLICES / 2];
	float				along;

	if (encoder->centroid_cell != encoder->residuals.cell)
	{
		encoder->centroid_cell = encoder->residuals.cell;
		fann_rotate_about(space, encoder->ivfpq->centre,
						  encoder->residuals.centroid, encoder->centroid);
	}
	fann_pq_encode(book, encoder->direction, code, encoder->decoded);
	block->rows[lane] = row;
	block->cells[lane] = encoder->centroid_cell;
	for (int byte = 0; byte < book->nslices / 2; byte++)
		block->signs[byte * FANN_BLOCK_ROWS + lane] = code[byte];

	along = fann_dot(decoded, encoder->direction, length);
	if (along < MIN_ALONG)
	{
		/* Such a row is always reranked, unless it is its centroid. */
		block->bias[lane] = norm > 0 ? -INFINITY : 0;
		return;
	}
	if (space.metric == FANN_INNER_PRODUCT)
		block->scale[lane] = -norm / along;
	else
	{
		block->scale[lane] = -2 * norm / along;
		block->bias[lane] =
			norm * norm -
			block->scale[lane] * fann_dot(decoded, encoder->centroid, length);
	}
	encoder->strays += (double) norm * norm *
					   (fann_dot(decoded, decoded, length) - along * along);
	encoder->weights += (double) norm * norm;
}

/* Write the blocks, and note where they are and how far their codes stray. */
static void
write_blocks(const FannBuild *build, const FannIvfpq *ivfpq,
			 IvfpqHeader *header)
{
	uint32		   nrows = build->segment->trailer.nranked;
	Encoder		   encoder = make_encoder(build->segment, ivfpq);
	size_t		   size = fann_sign_block_size(fann_pq_bits(&ivfpq->book));
	FannSignBlock *block = palloc(size);

	header->blocks = fann_writer_align(build->writer);
	for (uint32 first = 0; first < nrows; first += FANN_BLOCK_ROWS)
	{
		memset(block, 0, size);
		for (uint32 row = first; row < Min(first + FANN_BLOCK_ROWS, nrows);
			 row++)
			encode_row(&encoder, row, block);
		fann_write(build->writer, block, size);
	}
	if (encoder.strays > 0)
		header->variance =
			(float) (encoder.strays / encoder.weights /
					 fann_rotated_dims(build->segment->space.dims));
}

uint64
fann_ivfpq_build(const FannBuild *build)
{
	const FannSegment *segment = build->segment;
	FannWriter		  *writer = build->writer;
	int				   dims = segment->space.dims;
	IvfpqHeader		   header = {.slice_dims = build->options[0]};
	FannIvfpq		   ivfpq = {
		.book = fann_pq_shape(fann_rotated_dims(dims), header.slice_dims),
		.centre = fann_segment_centre(segment)};

	train_codewords(segment, &ivfpq);
	write_blocks(build, &ivfpq, &header);
	header.words = fann_write_section(writer, ivfpq.book.words,
									  fann_pq_dims(&ivfpq.book) *
										  sizeof(*ivfpq.book.words));
	header.centre =
		fann_write_section(writer, ivfpq.centre, dims * sizeof(float));
	return fann_write_section(writer, &header, sizeof(header));
}

void *
fann_ivfpq_open(FannSegment *segment, uint64 offset)
{
	FannIvfpq  *ivfpq = palloc_object(FannIvfpq);
	FannFile   *file = segment->file;
	int			dims = segment->space.dims;
	IvfpqHeader header;

	fann_file_read(file, offset, sizeof(header), &header);
	if (header.slice_dims < 1 ||
		header.slice_dims > FANN_IVFPQ_MAX_SLICE_DIMS ||
		header.blocks % sizeof(uint64) != 0 || !(header.variance >= 0))
	{
		fann_file_damaged(file, "an invalid product quantizer");
		return NULL;
	}
	ivfpq->book = fann_pq_shape(fann_rotated_dims(dims), header.slice_dims);
	ivfpq->book.words =
		fann_file_load(file, header.words, fann_pq_dims(&ivfpq->book),
					   sizeof(*ivfpq->book.words));
	ivfpq->variance = header.variance;
	ivfpq->centre = fann_file_load(file, header.centre, dims, sizeof(float));
	ivfpq->blocks = header.blocks;
	fann_file_has(file, header.blocks,
				  (segment->trailer.nranked + FANN_BLOCK_ROWS - 1) /
					  FANN_BLOCK_ROWS,
				  fann_sign_block_size(fann_pq_bits(&ivfpq->book)));
	return file->overtaken ? NULL : ivfpq;
}

/* The codes are not made again: another CPU may round to other codewords. */
void
fann_ivfpq_verify(FannSegment *segment, const void *state)
{
	const FannIvfpq *ivfpq = state;
	FannStream		*stream = fann_stream_open(segment->file, ivfpq->blocks);
	size_t			 size = fann_sign_block_size(fann_pq_bits(&ivfpq->book));
	FannSignBlock	*block = palloc(size);
	bool			 valid = true;

	for (int i = 0; i < fann_pq_dims(&ivfpq->book); i++)
	{
		for (int word = 0; word < FANN_CODEWORDS; word++)
			valid &= isfinite(ivfpq->book.words[i][word]) != 0;
	}
	for (uint32 cell = 0; cell < segment->trailer.ncells; cell++)
	{
		fann_pause();
		for (uint32 row = segment->cell_starts[cell];
			 row < segment->cell_starts[cell + 1]; row++)
		{
			uint32 lane = row % FANN_BLOCK_ROWS;

			if (lane == 0)
				fann_stream_read(stream, block, size);
			valid &= block->rows[lane] == row && block->cells[lane] == cell &&
					 block->bias[lane] < INFINITY && block->scale[lane] <= 0;
		}
	}
	if (!valid)
		fann_file_damaged(segment->file, "invalid product-quantized codes");
}
