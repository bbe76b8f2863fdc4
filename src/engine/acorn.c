#include "postgres.h"

#include "engine/engine.h"

static bool
give_up(FannSearch *search, const void *state)
{
	return false;
}

static const int efforts[] = {1};

const FannEngine fann_acorn_engine = {
	.id = FANN_ACORN,
	.name = "acorn",
	.efforts = efforts,
	.nefforts = lengthof(efforts),
	.search = give_up,
};
