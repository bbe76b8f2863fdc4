/*
 * operand.h
 *	  Recognize what an expression takes from a filter column.
 */
#ifndef FANN_OPERAND_H
#define FANN_OPERAND_H

#include "nodes/pathnodes.h"

typedef enum FannOperandForm
{
	FANN_OPERAND_SCALAR,	  /* the column */
	FANN_OPERAND_ARRAY,		  /* likewise */
	FANN_OPERAND_NUMBER,	  /* the column, cast to a wider type of number */
	FANN_OPERAND_JSON,		  /* the value at a path in a document */
	FANN_OPERAND_JSON_TEXT,	  /* its text */
	FANN_OPERAND_JSON_NUMBER, /* either, cast to a number */
} FannOperandForm;

typedef struct FannOperand
{
	FannOperandForm form;
	int				column;
	Oid				type;  /* the column's, or its elements'; no domain */
	List		   *steps; /* of the path: expressions of text or text[] */
} FannOperand;

extern Oid fann_called_function(Node *expr, List **args);
extern int fann_find_column(IndexOptInfo *index, Node *expr);
extern bool fann_find_operand(IndexOptInfo *index, Node *expr, Oid collation,
							  FannOperand *operand);

#endif
