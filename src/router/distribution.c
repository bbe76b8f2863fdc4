/*
 * distribution.c
 *	  The sliced Wasserstein distance (Bonneel et al., 2015) of labels' rows
 *	  from all rows.
 *
 * Along one direction, it is the area between two cumulative distributions.
 * One pass over the sorted rows gives that for all the labels.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "kernel/distance.h"
#include "router/distribution.h"

#define DIRECTIONS 16

/* The first labels by hash are as good as any.  A bit each, of a uint32. */
#define MAX_LABELS 32

typedef struct Projection
{
	float  value;
	uint32 labels;
} Projection;

#define ST_SORT			 sort_projections
#define ST_ELEMENT_TYPE	 Projection
#define ST_COMPARE(a, b) (((a)->value > (b)->value) - ((a)->value < (b)->value))
#define ST_SCOPE		 static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
project_at_random(FannPoll *poll, const uint32 *labels, Projection *projections)
{
	float *direction = palloc_array(float, poll->dims);
	float  length;

	for (int i = 0; i < poll->dims; i++)
		direction[i] = (float) pg_prng_double_normal(&poll->random);
	length = sqrtf(fann_dot(direction, direction, poll->dims));
	for (uint32 i = 0; i < poll->count; i++)
		projections[i] = (Projection) {
			fann_code_dot(direction, fann_polled_code(poll, i), poll->dims) /
				length,
			labels[i]};
	pfree(direction);
}

/* Summed over the labels.  A mass is what one of a label's rows weighs. */
static double
sum_areas(const Projection *sorted, uint32 count, const float *masses,
		  int nlabels)
{
	float  shares[MAX_LABELS] = {0};
	float  areas[MAX_LABELS] = {0};
	double sum = 0;

	for (uint32 i = 1; i < count; i++)
	{
		float width = sorted[i].value - sorted[i - 1].value;
		float overall = (float) i / (float) count;

		for (uint32 bits = sorted[i - 1].labels; bits != 0; bits &= bits - 1)
		{
			int label = pg_rightmost_one_pos32(bits);

			shares[label] += masses[label];
		}
		for (int label = 0; label < MAX_LABELS; label++)
			areas[label] += fabsf(shares[label] - overall) * width;
	}
	for (int label = 0; label < nlabels; label++)
		sum += areas[label];
	return sum;
}

float
fann_distribution_factor(FannPoll *poll)
{
	int			nlabels = Min(list_length(poll->labels), MAX_LABELS);
	uint32	   *labels = palloc0_array(uint32, poll->count);
	Projection *projections = palloc_array(Projection, poll->count);
	float		masses[MAX_LABELS] = {0};
	double		sum = 0;

	if (nlabels == 0)
		return NAN;
	for (int bit = 0; bit < nlabels; bit++)
	{
		const FannPolledLabel *label = list_nth(poll->labels, bit);

		masses[bit] = 1 / (float) label->count;
		for (uint32 i = 0; i < label->count; i++)
			labels[label->bearers[i].position] |= 1U << bit;
	}
	for (int i = 0; i < DIRECTIONS; i++)
	{
		fann_pause();
		project_at_random(poll, labels, projections);
		sort_projections(projections, poll->count);
		sum += sum_areas(projections, poll->count, masses, nlabels);
	}
	return (float) (sum / (DIRECTIONS * nlabels));
}
