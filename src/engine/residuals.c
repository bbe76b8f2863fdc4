/*
 * residuals.c
 *	  A segment's rows as seen from their cells' centroids.
 */
#include "postgres.h"

#include "engine/residuals.h"
#include "kernel/distance.h"
#include "kernel/signs.h"

/* The segment must have ranked rows. */
FannResiduals
fann_residuals_open(const FannSegment *segment)
{
	FannResiduals residuals = {fann_entries_open(segment), 0,
							   palloc_array(float, segment->space.dims)};

	fann_decode(segment->centroids, segment->space.dims, residuals.centroid);
	return residuals;
}

/*
 * Get a ranked row less its centroid, and return the squared length of that.
 * Rows must be read in ascending order.
 */
float
fann_read_residual(FannResiduals *residuals, uint32 row, float *residual)
{
	const FannSegment *segment = residuals->entries->segment;
	int				   dims = segment->space.dims;

	while (row >= segment->cell_starts[residuals->cell + 1])
	{
		fann_pause();
		fann_decode(fann_code_at(segment->centroids, dims, ++residuals->cell),
					dims, residuals->centroid);
	}
	fann_decode(fann_row_code(fann_read_row(residuals->entries, row)), dims,
				residual);
	for (int i = 0; i < dims; i++)
		residual[i] -= residuals->centroid[i];
	return fann_dot(residual, residual, dims);
}

/* About the mean of the ranked rows. */
float *
fann_segment_centre(const FannSegment *segment)
{
	int	   dims = segment->space.dims;
	float *centre = palloc0_array(float, dims);
	float *centroid = palloc_array(float, dims);

	for (uint32 cell = 0; cell < segment->trailer.ncells; cell++)
	{
		float weight = (float) (segment->cell_starts[cell + 1] -
								segment->cell_starts[cell]) /
					   (float) segment->trailer.nranked;

		fann_decode(fann_code_at(segment->centroids, dims, cell), dims,
					centroid);
		for (int i = 0; i < dims; i++)
			centre[i] += weight * centroid[i];
	}
	return centre;
}

/*
 * Bring a query or a centroid into the space of the rotated residuals.  Under
 * L2 the centre is subtracted first, to keep rounding small.  The result takes
 * fann_rotated_dims() floats, and may be the vector itself.
 */
void
fann_rotate_about(FannSpace space, const float *centre, const float *vector,
				  float *rotated)
{
	memmove(rotated, vector, space.dims * sizeof(float));
	if (space.metric != FANN_INNER_PRODUCT)
	{
		for (int i = 0; i < space.dims; i++)
			rotated[i] -= centre[i];
	}
	fann_rotate(rotated, space.dims, rotated);
}
