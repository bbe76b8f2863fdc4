/*
 * freespace.h
 *	  Find pages to write to.
 */
#ifndef FANN_FREESPACE_H
#define FANN_FREESPACE_H

#include "store/page.h"

extern Buffer fann_allocate_page(Relation index);

#endif
