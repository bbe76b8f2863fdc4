/*
 * network.h
 *	  A small regression network, and its trainer.
 *
 * Two hidden layers of 64 and 32 rectified units predict a number from 0 to 1.
 * The first input is the logit of a prior guess, and the output is added to it.
 * So the network learns only corrections, and with no weights keeps the guess.
 */
#ifndef FANN_NETWORK_H
#define FANN_NETWORK_H

#define FANN_NINPUTS 28
#define FANN_WIDE	 64
#define FANN_NARROW	 32

/* Floats only.  A layer has a row per input, and then one of biases. */
typedef struct FannNetwork
{
	float wide[FANN_NINPUTS + 1][FANN_WIDE];
	float narrow[FANN_WIDE + 1][FANN_NARROW];
	float output[FANN_NARROW + 1];
} FannNetwork;

#define FANN_NWEIGHTS ((int) (sizeof(FannNetwork) / sizeof(float)))

typedef struct FannExample
{
	float inputs[FANN_NINPUTS];
	float outcome;
} FannExample;

extern float fann_predict(const FannNetwork *network, const float *inputs);

/* The weighted mean squared error, which fitting reduces. */
extern double fann_network_error(const FannNetwork *network,
								 const FannExample *examples, int count);

extern void fann_init_network(FannNetwork *network, uint64 seed);

/*
 * Improve the network with Adam, shuffling the examples in place.  pause() is
 * called every few milliseconds, and need not return.
 */
extern void fann_fit_network(FannNetwork *network, FannExample *examples,
							 int count, int epochs, float rate,
							 void (*pause)(void));

#endif
