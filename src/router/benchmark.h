/*
 * benchmark.h
 *	  Table B: the recall and speed of each engine and effort, per kind of
 * query.
 */
#ifndef FANN_BENCHMARK_H
#define FANN_BENCHMARK_H

#include "engine/engine.h"

/* Part of the storage format. */
typedef enum FannPredicate
{
	FANN_PREDICATE_NONE,
	FANN_PREDICATE_LABEL, /* one label, where AND and OR are the same */
	FANN_PREDICATE_EQUALITY,
	FANN_PREDICATE_AND,
	FANN_PREDICATE_OR,
	FANN_NPREDICATES
} FannPredicate;

extern const char *const fann_predicate_names[FANN_NPREDICATES];

/* Band b has selectivities from 4^-(b+1), exclusive, up to 4^-b. */
#define FANN_NBANDS 13

/* Calibration's queries.  The vector is that of a row, which is held out. */
typedef enum FannTrialKind
{
	FANN_TRIAL_NEAR,  /* the row is a match */
	FANN_TRIAL_STRAY, /* it is no match, and moved off the data */
	FANN_TRIAL_FAR,	  /* it is any row, and nothing around it matches */
	FANN_NTRIAL_KINDS,
	FANN_TRIAL_ANY = FANN_NTRIAL_KINDS /* it is any row; only for training */
} FannTrialKind;

typedef enum FannStanding
{
	FANN_MEASURED,	/* always, on disk */
	FANN_OVERRULED, /* an edit says what its recall is */
	FANN_DELETED,
} FannStanding;

/* A row of B.  A calibration's file has a uint64 count, and then these. */
typedef struct FannMeasurement
{
	uint8 predicate;
	uint8 band;
	uint8 engine;
	uint8 standing;
	int32 effort;
	int32 queries;
	float matches;	 /* their mean */
	float recall;	 /* of the kind of query that fared worst */
	float margin;	 /* down to recall's lower confidence bound */
	float qps;		 /* of the search alone */
	float fell_back; /* share of the queries */
	float recalls[FANN_NTRIAL_KINDS];
} FannMeasurement;

/* What a network is told of a row; see inputs.h. */
typedef struct FannRouteInputs
{
	bool  known;
	float values[8];
} FannRouteInputs;

typedef struct FannMeasurements
{
	const FannMeasurement *rows;
	int					   count;
	FannRouteInputs *inputs; /* room for each row's, if they were looked up */
} FannMeasurements;

extern FannPredicate fann_filter_predicate(const FannFilter *filter);
extern int fann_band(const FannSegment *segment, uint32 matches);

extern FannFileRef fann_write_measurements(Relation			index,
										   FannMeasurements measurements);
extern FannMeasurement *fann_read_measurements(const FannSegment *segment,
											   int				 *count);
extern FannMeasurements fann_look_up(FannSegment  *segment,
									 FannPredicate predicate, int band);

#endif
