/*
 * statement.c
 *	  Parse a user's SELECT, and keep whatever is done with it from lasting.
 *
 * Any function may write, even while the query is only being planned.  The
 * read-only mode refuses that, and the rollback undoes what the mode allows,
 * such as writes to temporary tables.
 */
#include "postgres.h"

#include "access/xact.h"
#include "parser/analyze.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/resowner.h"

#include "am/position.h"
#include "exec/statement.h"

static void
refuse(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("query must be a single read-only SELECT"),
			errdetail_internal("%s", detail));
}

static Query *
parse_select(const char *source, bool will_run)
{
	List	*statements = pg_parse_query(source);
	RawStmt *statement;
	Query	*query;
	Oid		*types = NULL;
	int		 ntypes = 0;

	if (list_length(statements) != 1)
		refuse(statements == NIL ? "It is empty." :
								   "It has several statements.");
	statement = linitial_node(RawStmt, statements);
	if (!IsA(statement->stmt, SelectStmt))
		refuse("It is another kind of statement.");

	query =
		will_run ?
			parse_analyze_fixedparams(statement, source, NULL, 0, NULL) :
			parse_analyze_varparams(statement, source, &types, &ntypes, NULL);
	if (query->commandType != CMD_SELECT)
		refuse("It has an INTO clause.");
	if (query->hasModifyingCTE)
		refuse("It has a data-modifying WITH clause.");
	if (query->rowMarks != NIL && will_run)
		refuse("It locks rows.");
	return linitial_node(Query, QueryRewrite(query));
}

static void
with_select(const char *source, bool will_run, FannQueryUser use, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		ErrorContextCallback callback = {error_context_stack,
										 fann_point_into_source,
										 unconstify(char *, source)};

		error_context_stack = &callback;
		XactReadOnly = true;
		use(parse_select(source, will_run), source, arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
	if (error)
		ReThrowError(error);
}

void
fann_with_select(const char *source, FannQueryUser use, void *arg)
{
	with_select(source, true, use, arg);
}

void
fann_with_select_to_plan(const char *source, FannQueryUser use, void *arg)
{
	with_select(source, false, use, arg);
}
