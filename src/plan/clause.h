/*
 * clause.h
 *	  Find the conditions that an index can see.
 */
#ifndef FANN_CLAUSE_H
#define FANN_CLAUSE_H

#include "nodes/pathnodes.h"

typedef struct FannClauses
{
	List *conditions; /* for a FannIndexSpec */
	List *seen;		  /* the RestrictInfos that they cover in full */
	List *unseen;	  /* the others */
} FannClauses;

extern FannClauses fann_match_clauses(IndexOptInfo *index, List **exprs);

#endif
