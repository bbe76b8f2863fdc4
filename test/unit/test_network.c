/*
 * test_network.c
 *	  A network predicts as its definition says, and learns a known function.
 */
#include "c.h"

#include "unit.h"

#include "kernel/network.h"

#define NEXAMPLES 4000

static void
no_pause(void)
{
}

static double
sigmoid(double logit)
{
	return 1 / (1 + exp(-logit));
}

static double
true_prediction(const FannNetwork *network, const float *inputs)
{
	double wide[FANN_WIDE];
	double logit = inputs[0] + network->output[FANN_NARROW];

	for (int unit = 0; unit < FANN_WIDE; unit++)
	{
		wide[unit] = network->wide[FANN_NINPUTS][unit];
		for (int i = 0; i < FANN_NINPUTS; i++)
			wide[unit] += (double) inputs[i] * network->wide[i][unit];
	}
	for (int unit = 0; unit < FANN_NARROW; unit++)
	{
		double sum = network->narrow[FANN_WIDE][unit];

		for (int i = 0; i < FANN_WIDE; i++)
			sum += fmax(wide[i], 0) * network->narrow[i][unit];
		logit += fmax(sum, 0) * network->output[unit];
	}
	return sigmoid(logit);
}

static void
test_prediction(void)
{
	FannNetwork *network = fenced_alloc(sizeof(FannNetwork));
	float		 inputs[FANN_NINPUTS];

	for (int trial = 0; trial < 100; trial++)
	{
		fill_normal((float *) network, FANN_NWEIGHTS, 0, 0.2);
		fill_normal(inputs, FANN_NINPUTS, 0, 1);
		CHECK(fabs(fann_predict(network, inputs) -
				   true_prediction(network, inputs)) < 1e-5,
			  "trial %d", trial);
	}
	fann_init_network(network, 1);
	CHECK(fabs(fann_predict(network, inputs) - sigmoid(inputs[0])) < 1e-6,
		  "a new network keeps the prior");
	fenced_free(network, sizeof(FannNetwork));
}

/* No linear correction of the prior comes near this. */
static void
make_examples(FannExample *examples)
{
	for (int i = 0; i < NEXAMPLES; i++)
	{
		float *inputs = examples[i].inputs;

		memset(inputs, 0, sizeof(examples[i].inputs));
		fill_normal(inputs, 4, 0, 1);
		examples[i].outcome = (float) sigmoid(
			inputs[0] + inputs[1] * inputs[2] + fabsf(inputs[3]));
	}
}

static void
test_fitting(void)
{
	static FannExample examples[NEXAMPLES];
	FannNetwork		   network;
	double			   before;
	double			   after;

	make_examples(examples);
	fann_init_network(&network, 2);
	before = fann_network_error(&network, examples, NEXAMPLES);
	fann_fit_network(&network, examples, NEXAMPLES, 20, 0.01f, no_pause);
	make_examples(examples);
	after = fann_network_error(&network, examples, NEXAMPLES);
	CHECK(after < before / 100, "the error went from %g to %g", before, after);
}

static void
tests(void)
{
	test_prediction();
	test_fitting();
}

int
main(void)
{
	return run_with_all_kernels(tests);
}
