/*
 * inputs.c
 *	  Describe a query and a route to the networks.
 *
 * The paper's inputs are selectivity, mean LID and the predicate.  Selectivity
 * misleads when the matches lie far from the query, so we add what the survey
 * of the cells shows.  We also give k, the effort, and the recalls that B
 * measured at it: those tell of data that training never saw.  The number of
 * dimensions or of rows would only let a network tell its training sets apart.
 */
#include "postgres.h"

#include "engine/cells.h"
#include "router/inputs.h"

/* bench/routing/lessons.py names these too. */
typedef enum Input
{
	INPUT_PRIOR,
	INPUT_KINDS,
	INPUT_EFFORT = INPUT_KINDS + FANN_NTRIAL_KINDS,
	INPUT_LESS_EFFORT,
	INPUT_MORE_EFFORT,
	INPUT_FELL_BACK,

	INPUT_SELECTIVITY,
	INPUT_LID,
	INPUT_PREDICATE,
	INPUT_K = INPUT_PREDICATE + FANN_NPREDICATES,
	INPUT_CELLS,
	INPUT_REMOTENESS,
	INPUT_LAST_REMOTENESS,
	INPUT_AFFINITY,
	INPUT_HOLLOW,
	INPUT_CROWD,
	INPUT_END = INPUT_CROWD + FANN_NRINGS
} Input;

StaticAssertDecl(INPUT_END <= FANN_NINPUTS, "too many inputs");
StaticAssertDecl(INPUT_SELECTIVITY == lengthof(((FannRouteInputs *) 0)->values),
				 "FannRouteInputs must hold a route's inputs");

/* Enough to tell a cell's share of matches. */
#define MAX_COUNTED_MATCHES 64

#define TYPICAL_LID 20

/* A measured recall of 1 stands for so many misses in the trials of a kind. */
#define UNSEEN_MISSES 0.7f

static const float rings[FANN_NRINGS] = {0, 0.12f, 0.25f, 0.45f, 0.7f, 1.1f};

static float
remoteness(const FannSearch *search, const FannCells *cells, uint32 position)
{
	float radius = search->segment->radii[cells->numbers[position]];

	if (search->query->space.metric == FANN_INNER_PRODUCT || !(radius > 0))
		return 1;
	return sqrtf(cells->scores[position]) / radius;
}

static float
affinity(const FannSearch *search, uint32 cell, float selectivity)
{
	const uint32 *starts = search->segment->cell_starts;
	uint32		  from = starts[cell];
	uint32		  rows[MAX_COUNTED_MATCHES];
	uint32 count = fann_rowset_read(&search->matches, &from, starts[cell + 1],
									rows, lengthof(rows));

	return (float) count / (float) (from - starts[cell]) / selectivity;
}

/* Those that need no query vector. */
FannTraits
fann_plain_traits(const FannSegment *segment, FannPredicate predicate,
				  uint32 matches, uint32 k, float lid)
{
	return (FannTraits) {
		predicate, matches, k, (float) matches / (float) segment->trailer.nrows,
		lid,
	};
}

/* The query must be ranked. */
FannTraits
fann_query_traits(FannSearch *search, uint32 k, float lid)
{
	const FannCells *cells = fann_survey_cells(search, k);
	FannTraits traits = fann_plain_traits(search->segment,
										  fann_filter_predicate(search->filter),
										  search->matches.count, k, lid);

	if (cells->count == 0)
		return traits;
	traits.ncells = cells->count;
	traits.remoteness = remoteness(search, cells, cells->first);
	traits.last_remoteness = remoteness(search, cells, cells->last);
	traits.affinity =
		affinity(search, cells->numbers[cells->first], traits.selectivity);
	traits.hollow = cells->hollow;
	for (int ring = 0; ring < FANN_NRINGS; ring++)
	{
		uint32 count = 0;

		for (uint32 i = 0; i < cells->count; i++)
			count += cells->gaps[i] <= rings[ring];
		traits.crowd[ring] = count;
	}
	return traits;
}

/*
 * Spread a value's logarithm from -1 to 1.  A network's guesses beyond what it
 * was trained on are wild, so values outside the bounds count as those.
 */
static inline float
scaled(float value, float low, float high)
{
	value = value > low ? Min(value, high) : low;
	return 2 * logf(value / low) / logf(high / low) - 1;
}

void
fann_set_query_inputs(const FannTraits *traits, float *inputs)
{
	memset(inputs, 0, FANN_NINPUTS * sizeof(float));
	inputs[INPUT_SELECTIVITY] = scaled(traits->selectivity, 0.001f, 1);
	inputs[INPUT_LID] =
		scaled(traits->lid > 0 ? traits->lid : TYPICAL_LID, 5, 80);
	inputs[INPUT_PREDICATE + traits->predicate] = 1;
	inputs[INPUT_K] = scaled((float) traits->k, FANN_CALIBRATED_K, 400);
	inputs[INPUT_CELLS] = scaled((float) traits->ncells, 1, 400);
	inputs[INPUT_REMOTENESS] = scaled(traits->remoteness, 0.5f, 3);
	inputs[INPUT_LAST_REMOTENESS] = scaled(traits->last_remoteness, 0.5f, 3);
	inputs[INPUT_AFFINITY] = scaled(traits->affinity, 1.0f / 30, 30);
	inputs[INPUT_HOLLOW] = traits->hollow;
	for (int ring = 0; ring < FANN_NRINGS; ring++)
		inputs[INPUT_CROWD + ring] =
			scaled((float) traits->crowd[ring], 1, 400);
}

static float
logit(const FannMeasurement *row, float recall)
{
	float unseen = UNSEEN_MISSES * FANN_NTRIAL_KINDS / FANN_CALIBRATED_K /
				   (float) row->queries;

	return logf((recall + unseen) / (1 - recall + unseen));
}

static float
prior(const FannMeasurement *row)
{
	float sum = 0;

	for (int kind = 0; kind < FANN_NTRIAL_KINDS; kind++)
		sum += row->recalls[kind];
	return logit(row, sum / FANN_NTRIAL_KINDS);
}

static void
describe_route(FannMeasurements group, const FannMeasurement *row,
			   float *inputs)
{
	const FannMeasurement *less =
		row > group.rows && row[-1].engine == row->engine ? row - 1 : row;
	const FannMeasurement *more =
		row + 1 < group.rows + group.count && row[1].engine == row->engine ?
			row + 1 :
			row;

	inputs[INPUT_PRIOR] = prior(row);
	for (int kind = 0; kind < FANN_NTRIAL_KINDS; kind++)
		inputs[INPUT_KINDS + kind] =
			(logit(row, row->recalls[kind]) - inputs[INPUT_PRIOR]) / 2;
	inputs[INPUT_EFFORT] = scaled((float) row->effort + 20, 20, 820);
	inputs[INPUT_LESS_EFFORT] = prior(less) - inputs[INPUT_PRIOR];
	inputs[INPUT_MORE_EFFORT] = prior(more) - inputs[INPUT_PRIOR];
	inputs[INPUT_FELL_BACK] = row->fell_back;
}

void
fann_set_route_inputs(FannMeasurements group, const FannMeasurement *row,
					  float *inputs)
{
	FannRouteInputs *kept = &group.inputs[row - group.rows];

	if (!kept->known)
		describe_route(group, row, kept->values);
	kept->known = true;
	memcpy(inputs, kept->values, sizeof(kept->values));
}
