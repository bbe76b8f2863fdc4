#include "postgres.h"

#include "engine/engine.h"

static bool
give_up(FannSearch *search, const void *state)
{
	return false;
}

static const int efforts[] = {1};

const FannEngine fann_nhq_engine = {
	.id = FANN_NHQ,
	.name = "nhq",
	.efforts = efforts,
	.nefforts = lengthof(efforts),
	.search = give_up,
};
