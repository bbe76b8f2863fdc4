/*
 * training.c
 *	  The SQL functions that train the router's networks.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "am/commands.h"
#include "exec/examples.h"
#include "router/inputs.h"
#include "router/models.h"
#include "router/train.h"
#include "store/store.h"

#define SAMPLED_QUERIES 2000

typedef struct Course Course;

/* Adds the function's rows for one engine. */
typedef void (*Teacher)(Course *course, const FannEngine *engine);

struct Course
{
	ReturnSetInfo	 *result;
	Teacher			  teach;
	const FannEngine *only; /* NULL for all */
	bool			  sampled;
	List			 *trials;
	FannSegment		 *segment;
	List			 *lessons;
};

static const FannEngine *
engine_argument(FunctionCallInfo fcinfo, int position)
{
	const char		 *name = PG_ARGISNULL(position) ?
								 NULL :
								 text_to_cstring(PG_GETARG_TEXT_PP(position));
	const FannEngine *engine = name ? fann_engine_named(name) : NULL;

	if (name && engine == NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown engine \"%s\"", name),
			errhint(
				"The view fannroute.index_stats lists the engines of each index."));
	return engine;
}

static void
check_course(const Course *course, Relation index)
{
	if (course->only && course->segment->trailer.engines[course->only->id] == 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" has no engine \"%s\" to train",
					   RelationGetRelationName(index), course->only->name));
	if (list_length(course->lessons) < FANN_MIN_LESSONS)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("too few queries to train index \"%s\"",
				   RelationGetRelationName(index)),
			errdetail(
				"Training needs %d queries that match many more rows than they return, and there are %d.",
				FANN_MIN_LESSONS, list_length(course->lessons)));
}

/* The largest segment stands for the index. */
static void
give_course(Relation heap, Relation index, void *arg)
{
	Course	  *course = arg;
	FannStore *store = fann_store_hold(index, NULL);

	if (store->nsegments == 0 || store->segments[0]->ref.calibration.id == 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("index \"%s\" has no calibrated segment to train on",
				   RelationGetRelationName(index)),
			errhint(
				"Run fannroute.compact(). A small index needs no training."));
	course->segment = store->segments[0];
	if (course->sampled)
		course->trials = fann_sample_trials(course->segment, SAMPLED_QUERIES);
	course->lessons = fann_prepare_lessons(course->segment, course->trials);
	check_course(course, index);

	for (int id = 0; id < fann_nengines; id++)
	{
		if (course->segment->trailer.engines[id] != 0 &&
			(course->only == NULL || course->only == fann_engines[id]))
			course->teach(course, fann_engines[id]);
	}
	fann_store_release(store);
}

/* The arguments are the index, a table of queries, and an engine. */
static Datum
run_course(FunctionCallInfo fcinfo, Teacher teach)
{
	Course course = {(ReturnSetInfo *) fcinfo->resultinfo, teach,
					 engine_argument(fcinfo, 2), PG_ARGISNULL(1)};

	InitMaterializedSRF(fcinfo, 0);
	if (PG_ARGISNULL(0))
		return (Datum) 0;
	if (!course.sampled)
		course.trials = fann_read_examples(PG_GETARG_OID(1), PG_GETARG_OID(0));
	fann_run_command(give_course, PG_GETARG_OID(0), AccessShareLock, &course);
	return (Datum) 0;
}

static void
train_engine(Course *course, const FannEngine *engine)
{
	FannTraining training =
		fann_train(course->segment, course->lessons, engine);
	Datum values[] = {CStringGetTextDatum(engine->name),
					  Int32GetDatum(list_length(course->lessons)),
					  Float4GetDatum((float) training.old_error),
					  Float4GetDatum((float) training.new_error),
					  BoolGetDatum(training.kept)};
	bool  nulls[lengthof(values)] = {0};

	tuplestore_putvalues(course->result->setResult, course->result->setDesc,
						 values, nulls);
}

PG_FUNCTION_INFO_V1(fann_train_index);
Datum
fann_train_index(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("fannroute.train()");
	return run_course(fcinfo, train_engine);
}

static void
forget_models(Relation heap, Relation index, void *arg)
{
	fann_forget_models(index, NULL);
}

PG_FUNCTION_INFO_V1(fann_untrain_index);
Datum
fann_untrain_index(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("fannroute.untrain()");
	fann_run_command(forget_models, PG_GETARG_OID(0), AccessShareLock, NULL);
	PG_RETURN_VOID();
}

static void
report_mark(const FannMark *mark, void *arg)
{
	ReturnSetInfo *result = arg;
	Datum		   values[] = {
		Int32GetDatum(mark->lesson->number),
		CStringGetTextDatum(fann_engines[mark->route->engine]->name),
		Int32GetDatum(mark->route->effort),
		Float4GetDatum((float) mark->seconds),
		Float4GetDatum(mark->example.outcome),
		PointerGetDatum(
			fann_floats_to_array(mark->example.inputs, FANN_NINPUTS))};
	bool nulls[lengthof(values)] = {0};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
report_marks(Course *course, const FannEngine *engine)
{
	fann_run_lessons(course->segment, course->lessons, engine, report_mark,
					 course->result);
}

PG_FUNCTION_INFO_V1(fann_index_lessons);
Datum
fann_index_lessons(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("fannroute.lessons()");
	return run_course(fcinfo, report_marks);
}

PG_FUNCTION_INFO_V1(fann_fit);
Datum
fann_fit(PG_FUNCTION_ARGS)
{
	ArrayType  *examples = PG_GETARG_ARRAYTYPE_P_COPY(0);
	FannNetwork network;

	if (ARR_NDIM(examples) != 2 || ARR_DIMS(examples)[1] != FANN_NINPUTS + 1 ||
		ARR_HASNULL(examples))
		ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
				errmsg("each example must be a row of %d inputs and a recall",
					   FANN_NINPUTS));
	fann_fit_afresh(&network, (FannExample *) ARR_DATA_PTR(examples),
					ARR_DIMS(examples)[0], PG_GETARG_INT32(1));
	PG_RETURN_ARRAYTYPE_P(
		fann_floats_to_array((const float *) &network, FANN_NWEIGHTS));
}

PG_FUNCTION_INFO_V1(fann_shipped_models);
Datum
fann_shipped_models(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (int id = 0; id < fann_nengines; id++)
	{
		const float *weights =
			(const float *) fann_shipped_model(fann_engines[id]);
		Datum values[3] = {CStringGetTextDatum(fann_engines[id]->name),
						   Int32GetDatum(FANN_INPUTS_VERSION)};
		bool  nulls[lengthof(values)] = {0};

		if (weights == NULL)
			continue;
		values[2] =
			PointerGetDatum(fann_floats_to_array(weights, FANN_NWEIGHTS));
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
