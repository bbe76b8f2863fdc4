/*
 * matches.h
 *	  Find a search's matches, or as few of them as it needs.
 */
#ifndef FANN_MATCHES_H
#define FANN_MATCHES_H

#include "engine/engine.h"

extern void fann_find_matches(FannSearch *search);
extern void fann_prepare_matches(const FannSearch *search, uint32 from,
								 uint32 end);
extern void fann_complete_matches(FannSearch *search);
extern void fann_expect_cells(FannSearch *search, uint32 ncells);
extern uint32 fann_count_matches(const FannSearch *search);
extern const uint64 *fann_cells_with_matches(const FannSearch *search);

#endif
