/*
 * lessons.c
 *	  Find out what recall each route really gives each of some queries.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "router/lessons.h"
#include "router/router.h"
#include "router/sample.h"
#include "store/meta.h"

/* Half of the sampled trials ask for over ten rows, up to so many times. */
#define MAX_K_RATIO 40

/* Each predicate and band that has enough matches is as likely as another. */
List *
fann_sample_trials(FannSegment *segment, int count)
{
	pg_prng_state	  random;
	FannFilterSample *sample;
	List			 *groups = NIL;
	List			 *trials = NIL;

	/* Calibration's own trials would flatter B. */
	pg_prng_seed(&random, ~(uint64) segment->trailer.nrows);
	sample = fann_sample_filters(segment, &random);
	for (int predicate = 0; predicate < FANN_NPREDICATES; predicate++)
	{
		for (int band = 0; band < FANN_NBANDS; band++)
		{
			if (sample->filters[predicate][band] != NIL &&
				!fann_are_few(segment->trailer.nrows >> 2 * (band + 1),
							  FANN_CALIBRATED_K))
				groups = lappend(groups, sample->filters[predicate][band]);
		}
	}

	for (int i = 0; groups != NIL && i < count; i++)
	{
		List	  *filters = list_nth(groups, i % list_length(groups));
		FannTrial *trial = palloc_object(FannTrial);

		*trial = fann_make_trial(
			segment,
			list_nth(filters, i / list_length(groups) % list_length(filters)),
			pg_prng_uint64_range(&random, 0, FANN_TRIAL_ANY), &random);
		if (pg_prng_bool(&random))
			trial->k =
				(uint32) (trial->k * pow(MAX_K_RATIO, pg_prng_double(&random)));
		trials = lappend(trials, trial);
	}
	return trials;
}

static MemoryContext
make_scratch(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "fannroute lesson",
								 FANN_SEARCH_CONTEXT_SIZES);
}

List *
fann_prepare_lessons(FannSegment *segment, List *trials)
{
	float lid = fann_meta_read(segment->file->index)->statistics.lid_mean;
	MemoryContext scratch = make_scratch();
	List		 *lessons = NIL;

	foreach_ptr(FannTrial, trial, trials)
	{
		FannLesson	  lesson = {foreach_current_index(trial), trial};
		MemoryContext caller;
		bool		  routed;

		if (trial->query.kind != FANN_ROW_RANKED)
			continue;
		MemoryContextReset(scratch);
		caller = MemoryContextSwitchTo(scratch);
		lesson.traits = fann_trial_traits(segment, trial, lid);
		routed = !fann_are_few(lesson.traits.matches, trial->k);
		if (routed)
			lesson.truth = fann_trial_truth(segment, trial);
		MemoryContextSwitchTo(caller);
		if (routed)
			lessons = lappend(lessons, memcpy(palloc(sizeof(lesson)), &lesson,
											  sizeof(lesson)));
	}
	MemoryContextDelete(scratch);
	return lessons;
}

/* Returns false if B has no such row for this kind of query. */
static bool
run_lesson(FannSegment *segment, const FannEngine *engine, int effort,
		   FannMark *mark)
{
	const FannLesson *lesson = mark->lesson;
	FannMeasurements  group =
		fann_look_up(segment, lesson->traits.predicate,
					 fann_band(segment, lesson->traits.matches));
	FannOutcome outcome;

	mark->route = NULL;
	for (const FannMeasurement *row = group.rows;
		 row < group.rows + group.count; row++)
	{
		if (row->engine == engine->id && row->effort == effort &&
			row->standing == FANN_MEASURED)
			mark->route = row;
	}
	if (mark->route == NULL)
		return false;

	outcome = fann_run_trial(segment, lesson->trial, engine, effort);
	mark->seconds = outcome.seconds;
	mark->example.outcome = (float) fann_trial_recall(&outcome, &lesson->truth);
	fann_set_query_inputs(&lesson->traits, mark->example.inputs);
	fann_set_route_inputs(group, mark->route, mark->example.inputs);
	return true;
}

/* An effort has all its lessons before the next, to find caches as users do. */
void
fann_run_lessons(FannSegment *segment, List *lessons, const FannEngine *engine,
				 FannMarkVisitor visit, void *arg)
{
	MemoryContext scratch = make_scratch();

	for (int i = 0; i < engine->nefforts; i++)
	{
		foreach_ptr(FannLesson, lesson, lessons)
		{
			MemoryContext caller = MemoryContextSwitchTo(scratch);
			FannMark	  mark = {lesson};
			bool ran = run_lesson(segment, engine, engine->efforts[i], &mark);

			MemoryContextSwitchTo(caller);
			if (ran)
				visit(&mark, arg);
			MemoryContextReset(scratch);
		}
	}
	MemoryContextDelete(scratch);
}
