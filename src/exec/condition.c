/*
 * condition.c
 *	  Turn conditions into a filter, once their values are known.
 *
 * Only the query's own values are looked at, and none is cast.  No function
 * sees a row before the quals do, so row security and security barriers hold.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_enum.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"
#include "varatt.h"

#include "exec/condition.h"
#include "exec/jsonpath.h"
#include "store/term.h"

#define INTS_PER_CONDITION (sizeof(FannCondition) / sizeof(int))

typedef struct Binder
{
	const List			*conditions;
	const NullableDatum *values;
	int					 next;
	bool				 for_opaque; /* take tests of documents as passed */
	bool				 tests_documents;
} Binder;

/* A condition with no children, ready for its value or their elements. */
typedef struct Leaf
{
	const FannCondition *condition;
	FannHasher			 hasher;
	FannPath			 path;
	Jsonb				*variables;
} Leaf;

List *
fann_pack_condition(List *packed, const FannCondition *condition)
{
	int ints[INTS_PER_CONDITION];

	memcpy(ints, condition, sizeof(ints));
	for (int i = 0; i < lengthof(ints); i++)
		packed = lappend_int(packed, ints[i]);
	return packed;
}

FannCondition *
fann_unpack_condition(const List *packed, int *next)
{
	int ints[INTS_PER_CONDITION];

	for (int i = 0; i < lengthof(ints); i++)
		ints[i] = list_nth_int(packed, (*next)++);
	return memcpy(palloc(sizeof(ints)), ints, sizeof(ints));
}

/* The index ignores NULL elements, which only array = finds equal. */
static FannFilter *
bind_array(Leaf *leaf, Datum value)
{
	int		  column = leaf->condition->column;
	int		  count;
	bool	  has_null;
	FannTerm *labels = fann_array_terms(
		&leaf->hasher, DatumGetArrayTypeP(value), &count, &has_null);

	switch (leaf->condition->kind)
	{
		case FANN_COND_SUPERSET:
			return has_null ? fann_constant_filter(false) :
							  fann_filter_of_terms(FANN_FILTER_AND, column,
												   labels, count);
		case FANN_COND_SUBSET:
			return fann_filter_of_terms(FANN_FILTER_SUBSET, column, labels,
										count);
		case FANN_COND_SAME_SET:
			return fann_filter_of_set(column, labels, count);
		default:
			return fann_filter_of_terms(FANN_FILTER_OR, column, labels, count);
	}
}

static bool
satisfies(int order, StrategyNumber strategy)
{
	if (order == 0)
		return strategy != BTLessStrategyNumber &&
			   strategy != BTGreaterStrategyNumber;
	return order < 0 ? strategy < BTEqualStrategyNumber :
					   strategy > BTEqualStrategyNumber;
}

/*
 * ALTER TYPE can renumber an enum's order, so it has no keys: we list the
 * labels in the range.  Any that a visible row has is visible itself.
 */
static FannFilter *
bind_enum_range(const FannCondition *condition, Oid bound)
{
	TypeCacheEntry *type =
		lookup_type_cache(condition->column_type, TYPECACHE_HASH_EXTENDED_PROC);
	Relation	catalog = table_open(EnumRelationId, AccessShareLock);
	List	   *labels = NIL;
	FannHasher	hasher;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple	tuple;

	fann_hasher_init(&hasher, condition->column, type->type_id,
					 type->hash_extended_proc, InvalidOid);
	ScanKeyInit(&key, Anum_pg_enum_enumtypid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(type->type_id));
	scan = systable_beginscan(catalog, EnumTypIdLabelIndexId, true,
							  GetActiveSnapshot(), 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Oid label = ((Form_pg_enum) GETSTRUCT(tuple))->oid;

		if (satisfies(compare_values_of_enum(type, label, bound),
					  condition->strategy))
			labels = lappend(labels, fann_filter_of_term(fann_label_term(
										 &hasher, ObjectIdGetDatum(label))));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return fann_filter_combine(FANN_FILTER_OR, labels);
}

/* An array or an object has a text too, of which the index knows nothing. */
static FannFilter *
bind_text(const Leaf *leaf, const text *value)
{
	const char *string = VARDATA_ANY(value);
	int			length = (int) VARSIZE_ANY_EXHDR(value);

	if (leaf->condition->kind == FANN_COND_JSON_TEXT && length > 0 &&
		(string[0] == '[' || string[0] == '{'))
		return fann_constant_filter(true);
	return fann_filter_of_term(fann_text_term(leaf->path, string, length));
}

static FannFilter *
bind_part(const Leaf *leaf, Jsonb *part)
{
	int		  count;
	FannTerm *terms = fann_contained_terms(leaf->path, part, &count);

	return fann_filter_of_terms(FANN_FILTER_AND, leaf->condition->column, terms,
								fann_sort_terms(terms, count));
}

static FannFilter *
bind_value(Leaf *leaf, Datum value)
{
	const FannCondition *condition = leaf->condition;

	switch (condition->kind)
	{
		case FANN_COND_TRUE:
			return fann_constant_filter(DatumGetBool(value));
		case FANN_COND_LABEL:
			return fann_filter_of_term(fann_label_term(&leaf->hasher, value));
		case FANN_COND_RANGE:
		case FANN_COND_JSON_RANGE:
			return fann_filter_of_range(
				fann_make_range(condition->kind == FANN_COND_RANGE ?
									fann_column_field(condition->column) :
									fann_path_field(leaf->path),
								condition->column_type, condition->strategy,
								condition->type, value));
		case FANN_COND_ENUM_RANGE:
			return bind_enum_range(condition, DatumGetObjectId(value));
		case FANN_COND_JSON_PART:
			return bind_part(leaf, DatumGetJsonbP(value));
		case FANN_COND_JSON_KEY:
		case FANN_COND_JSON_TEXT:
			return bind_text(leaf, DatumGetTextPP(value));
		case FANN_COND_JSONPATH:
			return fann_bind_jsonpath(leaf->path, DatumGetJsonPathP(value),
									  leaf->variables);
		default:
			return bind_array(leaf, value);
	}
}

static FannFilter *
bind_elements(Leaf *leaf, Datum array)
{
	ArrayIterator iterator =
		array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	List *parts = NIL;
	Datum element;
	bool  isnull;

	while (array_iterate(iterator, &element, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		if (!isnull)
			parts = lappend(parts, bind_value(leaf, element));
	}
	return fann_filter_combine(leaf->condition->quantifier == FANN_ALL ?
								   FANN_FILTER_AND :
								   FANN_FILTER_OR,
							   parts);
}

static FannPath
extend_path(FannPath path, Datum key)
{
	const text *string = DatumGetTextPP(key);

	return fann_extend_path(path, VARDATA_ANY(string),
							(int) VARSIZE_ANY_EXHDR(string));
}

/* In an array of steps, a number may be a key or a position. */
static bool
may_be_position(Datum step)
{
	const char *string = text_to_cstring(DatumGetTextPP(step));
	char	   *end;

	(void) strtol(string, &end, 10);
	return end > string && *end == '\0';
}

static bool
follow_steps(FannPath *path, Datum steps)
{
	ArrayIterator iterator =
		array_create_iterator(DatumGetArrayTypeP(steps), 0, NULL);
	Datum step;
	bool  isnull;

	while (array_iterate(iterator, &step, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		if (isnull || may_be_position(step))
			return false;
		*path = extend_path(*path, step);
	}
	return true;
}

/* Returns false if the values that follow the leaf's give no one path. */
static bool
find_path(Leaf *leaf, const NullableDatum *values)
{
	const FannCondition *condition = leaf->condition;

	if (condition->kind == FANN_COND_JSONPATH)
	{
		leaf->variables = values->isnull ? NULL : DatumGetJsonbP(values->value);
		values++;
	}
	leaf->path = fann_root_path(condition->column);
	for (int i = 0; i < condition->nsteps; i++)
	{
		if (values[i].isnull)
			return false;
		if ((condition->array_steps >> i & 1) == 0)
			leaf->path = extend_path(leaf->path, values[i].value);
		else if (!follow_steps(&leaf->path, values[i].value))
			return false;
	}
	return true;
}

static FannFilter *
bind_leaf(Binder *binder, const FannCondition *condition)
{
	const NullableDatum *value = &binder->values[condition->value];
	Leaf				 leaf = {condition};

	if (condition->kind == FANN_COND_NULL)
		return fann_filter_of_term(fann_null_term(condition->column));
	if (value->isnull)
		return fann_constant_filter(false);
	if (condition->kind >= FANN_COND_JSON_PART)
	{
		binder->tests_documents = true;
		if (binder->for_opaque || !find_path(&leaf, value + 1))
			return fann_constant_filter(true);
	}
	if (OidIsValid(condition->hash_function))
		fann_hasher_init(&leaf.hasher, condition->column, condition->type,
						 condition->hash_function, condition->collation);

	if (condition->quantifier == FANN_ONE)
		return bind_value(&leaf, value->value);
	if (condition->kind == FANN_COND_LABEL)
		return bind_array(&leaf, value->value);
	return bind_elements(&leaf, value->value);
}

/* Bind the next condition, and advance past it and its children. */
static FannFilter *
bind(Binder *binder)
{
	const FannCondition *condition =
		list_nth(binder->conditions, binder->next++);
	List *children = NIL;

	check_stack_depth();
	if (condition->kind != FANN_COND_AND && condition->kind != FANN_COND_OR)
		return bind_leaf(binder, condition);
	for (int i = 0; i < condition->nchildren; i++)
		children = lappend(children, bind(binder));
	return fann_filter_combine(
		condition->kind == FANN_COND_AND ? FANN_FILTER_AND : FANN_FILTER_OR,
		children);
}

FannFilter *
fann_bind_conditions(const List *conditions, const NullableDatum *values)
{
	Binder		binder = {conditions, values};
	FannFilter *filter = bind(&binder);

	if (!binder.tests_documents)
		return filter;
	binder = (Binder) {conditions, values, .for_opaque = true};
	return fann_filter_admit_opaque(filter, bind(&binder));
}
