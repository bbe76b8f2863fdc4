/*
 * spec.c
 *	  Pack a scan's specification for custom_private, and unpack it.
 */
#include "postgres.h"

#include "exec/condition.h"
#include "exec/spec.h"

/* One list of integers, since OIDs survive the cast. */
List *
fann_pack_spec(const FannScanSpec *spec)
{
	List *packed =
		list_make5_int((int) spec->distance_function, spec->nans_first,
					   spec->nulls_first, spec->flow, spec->reads_past_limit);

	packed =
		list_concat(packed, list_make5_int(spec->kept_share, spec->nthresholds,
										   spec->quals_before_distance,
										   spec->columns_before_distance,
										   spec->may_read_table));
	packed = lappend_int(packed, spec->hide_counts);
	foreach_ptr(FannIndexSpec, index, spec->indexes)
	{
		packed = list_concat(
			packed, list_make3_int((int) index->index, index->pass_rate,
								   list_length(index->conditions)));
		foreach_ptr(FannCondition, condition, index->conditions)
			packed = fann_pack_condition(packed, condition);
	}
	return packed;
}

FannScanSpec
fann_unpack_spec(const List *packed)
{
	FannScanSpec spec = {0};
	int			 next = 0;

	spec.distance_function = list_nth_int(packed, next++);
	spec.nans_first = list_nth_int(packed, next++);
	spec.nulls_first = list_nth_int(packed, next++);
	spec.flow = list_nth_int(packed, next++);
	spec.reads_past_limit = list_nth_int(packed, next++);
	spec.kept_share = list_nth_int(packed, next++);
	spec.nthresholds = list_nth_int(packed, next++);
	spec.quals_before_distance = list_nth_int(packed, next++);
	spec.columns_before_distance = list_nth_int(packed, next++);
	spec.may_read_table = list_nth_int(packed, next++);
	spec.hide_counts = list_nth_int(packed, next++);
	while (next < list_length(packed))
	{
		FannIndexSpec *index = palloc0_object(FannIndexSpec);

		index->index = list_nth_int(packed, next++);
		index->pass_rate = list_nth_int(packed, next++);
		for (int left = list_nth_int(packed, next++); left > 0; left--)
			index->conditions = lappend(index->conditions,
										fann_unpack_condition(packed, &next));
		spec.indexes = lappend(spec.indexes, index);
	}
	return spec;
}
