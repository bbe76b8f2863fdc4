/*
 * cover.c
 *	  Find terms whose rows include all the matches of a filter.
 *
 * This lets a structure per label serve any filter: search the terms, and test
 * each row against the matches.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "engine/cover.h"

/* An AND is covered by its cheapest part, an OR by all of its parts. */
FannCover
fann_cover(const FannFilter *filter, FannTermCost cost, void *arg)
{
	int		  nparts = filter->nterms + list_length(filter->children);
	FannCover whole = {NIL, filter->kind == FANN_FILTER_OR ? 0 : INFINITY};

	check_stack_depth();
	for (int i = 0; filter->kind != FANN_FILTER_SUBSET && i < nparts; i++)
	{
		FannCover part =
			i < filter->nterms ?
				(FannCover) {list_make1(&filter->terms[i]),
							 cost(filter->terms[i], arg)} :
				fann_cover(list_nth(filter->children, i - filter->nterms), cost,
						   arg);

		if (filter->kind == FANN_FILTER_OR)
		{
			whole.terms = list_concat(whole.terms, part.terms);
			whole.cost += part.cost;
		}
		else if (part.cost < whole.cost)
			whole = part;
	}
	return whole;
}
