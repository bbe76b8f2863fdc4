/*
 * document.c
 *	  Turn JSON documents into terms.
 *
 * Each scalar gives a label for its path and its text, and a number also gives
 * a key.  So that every test needs just one term, we ignore three differences:
 * an array's elements count as values at the array's own path, as do an
 * object's keys; and "5" is 5, as "true" is true.
 *
 * A document past the limits gets only the opaque term, which passes any test.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/miscnodes.h"
#include "utils/fmgrprotos.h"
#include "utils/jsonfuncs.h"

#include "store/document.h"
#include "store/key.h"
#include "store/term.h"

#define MAX_DOCUMENT_BYTES ((Size) 4 * 1024 * 1024)
#define MAX_DEPTH		   64

/* What a scalar is to the index.  A key of 0 means none. */
typedef struct Scalar
{
	FannTerm label;
	FannTerm key;
} Scalar;

typedef struct Walker
{
	bool	  is_part; /* skip the terms that others imply */
	FannTerm  implied; /* a part's last key, until a value follows */
	FannPath  path;	   /* of the next value */
	FannPath  containers[MAX_DEPTH];
	int		  depth;
	int		  nitems;
	FannTerm *terms;
	int		  nterms;
	int		  max_terms;
} Walker;

static uint64
hash_text(uint64 seed, const char *string, int length)
{
	return hash_bytes_extended((const unsigned char *) string, length, seed);
}

FannPath
fann_root_path(int column)
{
	return murmurhash64(column);
}

FannPath
fann_extend_path(FannPath path, const char *key, int length)
{
	return murmurhash64(hash_text(path, key, length));
}

/* The key has the sign, which numeric's hash leaves out. */
static Scalar
number_scalar(FannPath path, Datum number)
{
	FannTerm key = fann_make_key(fann_path_field(path), NUMERICOID, number);
	Datum	 hash = DirectFunctionCall2(hash_numeric_extended, number,
										UInt64GetDatum(path));

	return (Scalar) {fann_hashed_label(DatumGetUInt64(hash) ^ key), key};
}

/* How many bytes at the start are among some characters? */
static int
span(const char *string, int length, const char *characters)
{
	int count = 0;

	while (count < length && strchr(characters, string[count]))
		count++;
	return count;
}

/* Might a cast to some type of number accept it, such as ' 1_000' or 'NaN'? */
static bool
may_be_number(const char *string, int length)
{
	static const char *const prefixes[] = {"0x", "0o", "0b", "nan", "inf"};
	int						 skipped = span(string, length, " \t\n\r\v\f+-");

	string += skipped;
	length -= skipped;
	for (int i = 0; i < lengthof(prefixes); i++)
	{
		if ((size_t) length >= strlen(prefixes[i]) &&
			pg_strncasecmp(string, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return span(string, length, "0123456789.") > 0 &&
		   span(string, length, "0123456789._eE+- \t\n\r\v\f") == length;
}

static Scalar
text_scalar(FannPath path, const char *string, int length)
{
	ErrorSaveContext failure = {T_ErrorSaveContext};
	bool			 numeric = may_be_number(string, length);
	Datum			 number;

	if (numeric && span(string, length, "0123456789.eE+-") == length &&
		DirectInputFunctionCallSafe(numeric_in, pnstrdup(string, length),
									InvalidOid, -1, (Node *) &failure, &number))
		return number_scalar(path, number);
	return (Scalar) {fann_hashed_label(hash_text(path, string, length)),
					 numeric ? fann_path_field(path) : 0};
}

static Scalar
jsonb_scalar(FannPath path, const JsonbValue *value)
{
	const char *word = "null";

	if (value->type == jbvString)
		return text_scalar(path, value->val.string.val, value->val.string.len);
	if (value->type == jbvNumeric)
		return number_scalar(path, NumericGetDatum(value->val.numeric));
	if (value->type == jbvBool)
		word = value->val.boolean ? "true" : "false";
	return text_scalar(path, word, (int) strlen(word));
}

/* The label of an object's key, or of any scalar that has this text. */
FannTerm
fann_text_term(FannPath path, const char *string, int length)
{
	return text_scalar(path, string, length).label;
}

FannTerm
fann_scalar_term(FannPath path, const JsonbValue *scalar)
{
	return jsonb_scalar(path, scalar).label;
}

static void
add_term(Walker *walker, FannTerm term)
{
	if (walker->nterms == walker->max_terms)
	{
		walker->max_terms *= 2;
		walker->terms =
			repalloc_array(walker->terms, FannTerm, walker->max_terms);
	}
	walker->terms[walker->nterms++] = term;
}

/* Of the innermost open container.  The parsers see to it that there is one. */
static FannPath
container_path(const Walker *walker)
{
	if (walker->depth < 1)
		pg_unreachable();
	return walker->containers[walker->depth - 1];
}

/* The steps of a walk, which fail at a limit, suit both JSON and jsonb. */
static JsonParseErrorType
count_item(Walker *walker)
{
	CHECK_FOR_INTERRUPTS();
	return ++walker->nitems <= FANN_MAX_DOCUMENT_ITEMS ? JSON_SUCCESS :
														 JSON_SEM_ACTION_FAILED;
}

static JsonParseErrorType
open_container(void *state)
{
	Walker *walker = state;

	if (walker->depth == MAX_DEPTH)
		return JSON_SEM_ACTION_FAILED;
	walker->containers[walker->depth++] = walker->path;
	return count_item(walker);
}

static JsonParseErrorType
close_container(void *state)
{
	Walker *walker = state;

	if (walker->implied != 0)
		add_term(walker, walker->implied);
	walker->implied = 0;
	walker->path = container_path(walker);
	walker->depth--;
	return JSON_SUCCESS;
}

static JsonParseErrorType
add_key(Walker *walker, const char *key, int length)
{
	FannPath object = container_path(walker);
	FannTerm term = fann_text_term(object, key, length);

	if (walker->is_part)
		walker->implied = term;
	else
		add_term(walker, term);
	walker->path = fann_extend_path(object, key, length);
	return count_item(walker);
}

static JsonParseErrorType
add_scalar(Walker *walker, Scalar scalar)
{
	add_term(walker, scalar.label);
	if (scalar.key != 0 && !walker->is_part)
		add_term(walker, scalar.key);
	walker->implied = 0;
	return count_item(walker);
}

static bool
walk_jsonb(Walker *walker, Jsonb *document)
{
	JsonbIterator	  *iterator = JsonbIteratorInit(&document->root);
	JsonParseErrorType result = JSON_SUCCESS;
	JsonbIteratorToken token;
	JsonbValue		   value;

	while (result == JSON_SUCCESS &&
		   (token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		if (token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT)
			result = open_container(walker);
		else if (token == WJB_END_ARRAY || token == WJB_END_OBJECT)
			result = close_container(walker);
		else if (token == WJB_KEY)
			result =
				add_key(walker, value.val.string.val, value.val.string.len);
		else
			result = add_scalar(walker, jsonb_scalar(walker->path, &value));
	}
	return result == JSON_SUCCESS;
}

static JsonParseErrorType
add_json_key(void *state, char *key, bool isnull)
{
	return add_key(state, key, (int) strlen(key));
}

static JsonParseErrorType
add_json_scalar(void *state, char *token, JsonTokenType type)
{
	Walker *walker = state;

	return add_scalar(walker,
					  text_scalar(walker->path, token, (int) strlen(token)));
}

/* This also fails on an escape that text cannot hold, such as \u0000. */
static bool
walk_json(Walker *walker, text *document)
{
	JsonSemAction actions = {.semstate = walker,
							 .object_start = open_container,
							 .object_end = close_container,
							 .array_start = open_container,
							 .array_end = close_container,
							 .object_field_start = add_json_key,
							 .scalar = add_json_scalar};

	return pg_parse_json(makeJsonLexContext(NULL, document, true), &actions) ==
		   JSON_SUCCESS;
}

static void
start_walk(Walker *walker, FannPath path, bool is_part)
{
	*walker = (Walker) {.is_part = is_part, .path = path, .max_terms = 16};
	walker->terms = palloc_array(FannTerm, walker->max_terms);
}

/* The terms of a column's value, of type json or jsonb. */
FannTerm *
fann_document_terms(int column, Oid type, Datum document, int *count)
{
	Walker walker;

	start_walk(&walker, fann_root_path(column), false);
	if (toast_raw_datum_size(document) > MAX_DOCUMENT_BYTES ||
		!(type == JSONBOID ? walk_jsonb(&walker, DatumGetJsonbP(document)) :
							 walk_json(&walker, DatumGetTextPP(document))))
	{
		walker.nterms = 0;
		add_term(&walker, FANN_OPAQUE_TERM);
	}
	*count = walker.nterms;
	return walker.terms;
}

/*
 * Terms that a document has if its value at a path contains a part.  Of a part
 * past the limits, those of its start will do.
 */
FannTerm *
fann_contained_terms(FannPath path, Jsonb *part, int *count)
{
	Walker walker;

	start_walk(&walker, path, true);
	walk_jsonb(&walker, part);
	*count = walker.nterms;
	return walker.terms;
}
