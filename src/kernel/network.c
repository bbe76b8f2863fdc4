/*
 * network.c
 *	  Run a network, and fit it to examples.
 */
#include "c.h"

#include <math.h>

#include "common/pg_prng.h"

#include "kernel/kernels.h"
#include "kernel/network.h"

#define BATCH_SIZE 128

/* Adam's (Kingma and Ba, 2015). */
#define MEAN_DECAY	 0.9f
#define SQUARE_DECAY 0.999f
#define EPSILON		 1e-8f

/* Per step and unit of rate.  Small weights carry over better to other data. */
#define WEIGHT_DECAY 0.05f

/* Keeps an error's weight finite; see importance(). */
#define MIN_VARIANCE 0.02f

typedef struct Activity
{
	float wide[FANN_WIDE];
	float narrow[FANN_NARROW];
} Activity;

typedef struct Adam
{
	FannNetwork gradient;
	float		means[FANN_NWEIGHTS];
	float		squares[FANN_NWEIGHTS];
	int			steps;
} Adam;

static inline float
sigmoid(float logit)
{
	return 1 / (1 + expf(-logit));
}

static inline float
forward(const FannNetwork *network, const float *inputs, Activity *activity)
{
	fann_kernels->apply_layer(inputs, FANN_NINPUTS,
							  (const float *) network->wide, FANN_WIDE,
							  activity->wide);
	fann_kernels->apply_layer(activity->wide, FANN_WIDE,
							  (const float *) network->narrow, FANN_NARROW,
							  activity->narrow);
	return sigmoid(
		inputs[0] + network->output[FANN_NARROW] +
		fann_kernels->dot(activity->narrow, network->output, FANN_NARROW));
}

float
fann_predict(const FannNetwork *network, const float *inputs)
{
	Activity activity;

	return forward(network, inputs, &activity);
}

/*
 * An error of 0.01 matters more at 0.99 than at 0.5.  A weight that depends on
 * the inputs alone leaves the best prediction what it was: the mean outcome.
 */
static float
importance(const FannExample *example)
{
	float prior = sigmoid(example->inputs[0]);

	return 1 / (prior * (1 - prior) + MIN_VARIANCE);
}

double
fann_network_error(const FannNetwork *network, const FannExample *examples,
				   int count)
{
	double squares = 0;
	double total = 0;

	for (int i = 0; i < count; i++)
	{
		double error =
			fann_predict(network, examples[i].inputs) - examples[i].outcome;

		squares += importance(&examples[i]) * error * error;
		total += importance(&examples[i]);
	}
	return squares / total;
}

static void
draw_weights(float *weights, int ninputs, int nunits, pg_prng_state *random)
{
	for (int i = 0; i < ninputs * nunits; i++)
		weights[i] =
			(float) (pg_prng_double_normal(random) * sqrt(2.0 / ninputs));
}

/* It starts by predicting the prior. */
void
fann_init_network(FannNetwork *network, uint64 seed)
{
	pg_prng_state random;

	pg_prng_seed(&random, seed);
	memset(network, 0, sizeof(*network));
	draw_weights((float *) network->wide, FANN_NINPUTS, FANN_WIDE, &random);
	draw_weights((float *) network->narrow, FANN_WIDE, FANN_NARROW, &random);
}

/* Add to a layer's gradient, given the error's slope at each of its units. */
static void
add_layer_gradient(float *row, const float *inputs, int ninputs,
				   const float *slopes, int nunits)
{
	for (int i = 0; i < ninputs; i++, row += nunits)
	{
		if (inputs[i] != 0)
			fann_kernels->add_scaled(row, inputs[i], slopes, nunits, row);
	}
	fann_kernels->add_scaled(row, 1, slopes, nunits, row);
}

static void
add_gradient(const FannNetwork *network, const FannExample *example,
			 FannNetwork *gradient)
{
	Activity activity;
	Activity slopes;
	float	 predicted = forward(network, example->inputs, &activity);
	float	 slope = importance(example) * (predicted - example->outcome) *
					 predicted * (1 - predicted);

	for (int i = 0; i < FANN_NARROW; i++)
		slopes.narrow[i] =
			activity.narrow[i] > 0 ? slope * network->output[i] : 0;
	for (int i = 0; i < FANN_WIDE; i++)
		slopes.wide[i] = activity.wide[i] > 0 ?
							 fann_kernels->dot(network->narrow[i],
											   slopes.narrow, FANN_NARROW) :
							 0;

	fann_kernels->add_scaled(gradient->output, slope, activity.narrow,
							 FANN_NARROW, gradient->output);
	gradient->output[FANN_NARROW] += slope;
	add_layer_gradient((float *) gradient->narrow, activity.wide, FANN_WIDE,
					   slopes.narrow, FANN_NARROW);
	add_layer_gradient((float *) gradient->wide, example->inputs, FANN_NINPUTS,
					   slopes.wide, FANN_WIDE);
}

/* Denormal numbers are slow, and all that a dead unit has decays to them. */
static inline float
flush(float value)
{
	return fabsf(value) < 1e-15f ? 0 : value;
}

static void
take_step(FannNetwork *network, Adam *adam, float rate)
{
	float *weights = (float *) network;
	float *gradient = (float *) &adam->gradient;
	float  steps = (float) ++adam->steps;
	float  unbiased = rate * sqrtf(1 - powf(SQUARE_DECAY, steps)) /
					  (1 - powf(MEAN_DECAY, steps));

	for (int i = 0; i < FANN_NWEIGHTS; i++)
	{
		float slope = flush(gradient[i]);
		float mean = MEAN_DECAY * adam->means[i] + (1 - MEAN_DECAY) * slope;
		float square = SQUARE_DECAY * adam->squares[i] +
					   (1 - SQUARE_DECAY) * slope * slope;

		weights[i] = flush(weights[i] * (1 - rate * WEIGHT_DECAY) -
						   unbiased * mean / (sqrtf(square) + EPSILON));
		adam->means[i] = flush(mean);
		adam->squares[i] = flush(square);
		gradient[i] = 0;
	}
}

static void
shuffle(FannExample *examples, int count, pg_prng_state *random)
{
	for (int i = count - 1; i > 0; i--)
	{
		FannExample *other = &examples[pg_prng_uint64_range(random, 0, i)];
		FannExample	 example = *other;

		*other = examples[i];
		examples[i] = example;
	}
}

/* The rate falls in a straight line to zero. */
void
fann_fit_network(FannNetwork *network, FannExample *examples, int count,
				 int epochs, float rate, void (*pause)(void))
{
	Adam		  adam = {0};
	pg_prng_state random;

	pg_prng_seed(&random, count);
	for (int epoch = 0; epoch < epochs; epoch++)
	{
		shuffle(examples, count, &random);
		for (int first = 0; first < count; first += BATCH_SIZE)
		{
			double done = (epoch + (double) first / count) / epochs;

			pause();
			for (int i = first; i < Min(first + BATCH_SIZE, count); i++)
				add_gradient(network, &examples[i], &adam.gradient);
			take_step(network, &adam, (float) (rate * (1 - done)));
		}
	}
}
