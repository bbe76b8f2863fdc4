/*
 * train.c
 *	  Fit an engine's network to an index, and keep it if it is better.
 *
 * We start from the shipped network, which has seen many more queries than one
 * index can give.  The rival is whichever network the index uses now.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"

#include "router/models.h"
#include "router/train.h"

/* One lesson in this many is held out, with all its efforts. */
#define HELD_OUT_SHARE 4

#define FRESH_EPOCHS  12
#define FRESH_RATE	  0.003f
#define TUNING_EPOCHS 12
#define TUNING_RATE	  0.001f

typedef struct Split
{
	StringInfoData fitted;
	StringInfoData held_out;
} Split;

static void
file_example(const FannMark *mark, void *arg)
{
	Split *split = arg;

	appendBinaryStringInfoNT(
		murmurhash32(mark->lesson->number) % HELD_OUT_SHARE ? &split->fitted :
															  &split->held_out,
		&mark->example, sizeof(FannExample));
}

static double
error_on(const FannNetwork *network, const StringInfoData *examples)
{
	return sqrt(
		fann_network_error(network, (const FannExample *) examples->data,
						   (int) (examples->len / sizeof(FannExample))));
}

void
fann_fit_afresh(FannNetwork *network, FannExample *examples, int count,
				uint64 seed)
{
	fann_init_network(network, seed);
	fann_fit_network(network, examples, count, FRESH_EPOCHS, FRESH_RATE,
					 fann_pause);
}

FannTraining
fann_train(FannSegment *segment, List *lessons, const FannEngine *engine)
{
	const FannNetwork *shipped = fann_shipped_model(engine);
	const FannNetwork *rival;
	FannNetwork		   network;
	FannTraining	   result;
	Split			   split;

	initStringInfo(&split.fitted);
	initStringInfo(&split.held_out);
	fann_run_lessons(segment, lessons, engine, file_example, &split);

	if (shipped)
		network = *shipped;
	else
		fann_init_network(&network, engine->id);
	rival = fann_model(segment, engine);
	result.old_error = error_on(rival ? rival : &network, &split.held_out);
	fann_fit_network(&network, (FannExample *) split.fitted.data,
					 (int) (split.fitted.len / sizeof(FannExample)),
					 TUNING_EPOCHS, TUNING_RATE, fann_pause);
	result.new_error = error_on(&network, &split.held_out);

	result.kept =
		isfinite(result.new_error) && !(result.new_error >= result.old_error);
	if (result.kept)
		fann_store_model(segment->file->index, engine, &network);
	pfree(split.fitted.data);
	pfree(split.held_out.data);
	return result;
}
