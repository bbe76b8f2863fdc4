/*
 * sieve_option.h
 *	  Read the filters of the sieve_workload option.
 */
#ifndef FANN_SIEVE_OPTION_H
#define FANN_SIEVE_OPTION_H

#include "engine/sieve_workload.h"

#define FANN_WORKLOAD_OPTION "sieve_workload"

extern void fann_check_workload_syntax(const char *text);
extern FannTally fann_supplied_filters(Relation index, int elevel);

#endif
