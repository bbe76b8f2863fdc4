/*
 * ung_search.c
 *	  Search the groups of the ung engine.
 *
 * The paper finds a query's groups in the trie.  Here they are found from the
 * matches, which serves any filter, and folded groups and dead rows too.
 *
 * Equality needs one group's graph, and nothing else.
 *
 * A narrow filter opens the groups in which most rows match.  Open groups that
 * the label navigating graph connects make a region, which one beam walks from
 * its entry groups: those with no open parent, the paper's minimum supersets.
 * The matches outside the regions are scanned.
 *
 * A broad filter may leave too many to scan.  So one beam goes from match to
 * match, whatever their groups, over the bridges as well.
 */
#include "postgres.h"

#include "engine/ung.h"
#include "engine/walk.h"
#include "store/posting.h"

/* A filter is broad if one row in so many matches. */
#define BROAD_SHARE 16

/* Or if one in so many does, and the regions leave more than this to scan. */
#define BRIDGED_SHARE	  64
#define MAX_STRAYS(width) (400 + 12 * (width))

/* A beam would score most of a region with fewer matches than this gives. */
#define MIN_REGION_ROWS(width) (64 + 4 * (width))

/* Starts that a region's entry groups share, or that a broad walk samples. */
#define REGION_STARTS 16

/*
 * A broad walk follows the inner links of a group with this share of the
 * matches.  Those of a smaller one lead far beyond the nearest matches.
 */
#define INNER_LINK_SHARE 8

/* With fewer steps than this, a broad walk looks beyond rows that fail. */
#define ENOUGH_STEPS 24

typedef struct Navigator
{
	const Ung	 *ung;
	FannWalk	  walk;
	FannReader	  reader;
	const uint64 *passable; /* the rows that links between groups may lead to */
} Navigator;

/* What a narrow filter makes of a group. */
typedef struct Visit
{
	uint32 nmatches;
	uint16 region; /* its first group; UNG_NO_GROUP if this one is not open */
	bool   is_entry;

	/* Only in the first group of a region. */
	uint32 region_matches;
	uint32 region_entries;
} Visit;

/* Leaves the reader on a page. */
static inline uint32
peek_group(Navigator *navigator, uint32 row)
{
	const Ung *ung = navigator->ung;
	uint16	   group = *(const uint16 *) fann_peek(
		&navigator->reader, ung->row_groups + (uint64) row * sizeof(uint16),
		sizeof(uint16));

	if (likely(group < ung->ngroups))
		return group;
	fann_file_damaged(navigator->reader.file, "a row of an unknown group");
	return 0;
}

/* Add the passable ones among a row's links to its steps, while they fit. */
static uint32
add_steps(const Navigator *navigator, const FannGraph *graph, uint32 row,
		  uint32 *steps, uint32 nsteps)
{
	uint32 links[FANN_MAX_SLOTS];
	uint32 count = fann_read_links(graph, row, links);

	for (uint32 i = 0; i < count && nsteps < FANN_MAX_SLOTS; i++)
	{
		steps[nsteps] = links[i];
		nsteps += fann_test_bit(navigator->passable, links[i]);
	}
	return nsteps;
}

/* Inner links are not tested: the rows that fail help to connect the group. */
static uint32
expand_in_region(FannBeam *beam, uint32 row, uint32 *steps)
{
	const Navigator *navigator = beam->arg;
	const Ung		*ung = navigator->ung;

	fann_prefetch_links(&ung->cross, row);
	return add_steps(navigator, &ung->cross, row, steps,
					 fann_read_links(&ung->inner, row, steps));
}

static uint32
expand_broadly(FannBeam *beam, uint32 row, uint32 *steps)
{
	Navigator		*navigator = beam->arg;
	const Ung		*ung = navigator->ung;
	const FannGraph *bridges = &ung->bridges->levels[0];
	uint32			 links[FANN_MAX_SLOTS];
	uint32			 nlinks;
	uint32			 nfailed = 0;
	uint32			 nsteps = 0;
	uint32			 group_rows;

	fann_prefetch_links(&ung->cross, row);
	group_rows = ung->groups[peek_group(navigator, row)].nrows;
	fann_reader_release(&navigator->reader);

	nlinks = fann_read_links(bridges, row, links);
	for (uint32 i = 0; i < nlinks; i++)
	{
		if (fann_test_bit(navigator->passable, links[i]))
			steps[nsteps++] = links[i];
		else
			links[nfailed++] = links[i];
	}
	nsteps = add_steps(navigator, &ung->cross, row, steps, nsteps);
	if (group_rows >= navigator->walk.nmatches / INNER_LINK_SHARE)
		nsteps = add_steps(navigator, &ung->inner, row, steps, nsteps);
	for (uint32 i = 0; i < nfailed && nsteps < ENOUGH_STEPS; i++)
		nsteps = add_steps(navigator, bridges, links[i], steps, nsteps);
	return nsteps;
}

static bool
search_broadly(Navigator *navigator)
{
	FannWalk	   *walk = &navigator->walk;
	const FannHnsw *bridges = navigator->ung->bridges;
	FannBeam		beam;

	fann_walk_orient(walk);
	beam = fann_walk_beam(walk, &bridges->levels[0]);
	navigator->passable = fann_rowset_bits(&walk->search->matches);
	beam.expand = expand_broadly;
	beam.arg = navigator;
	walk->search->work->codes += fann_hnsw_start(bridges, &beam);
	fann_walk_start_at_matches(
		walk, &beam, Min(REGION_STARTS + walk->width / 2, FANN_MAX_SLOTS));
	return fann_walk_run(walk, &beam);
}

/* Of a group that is open. */
static uint32
find_region(Visit *visits, uint32 group)
{
	while (visits[group].region != group)
	{
		visits[group].region = visits[visits[group].region].region;
		group = visits[group].region;
	}
	return group;
}

/* Open the groups that mostly match, and join each with its open parents. */
static void
find_regions(const Ung *ung, Visit *visits)
{
	for (uint32 number = 0; number < ung->ngroups; number++)
	{
		const UngGroup *group = &ung->groups[number];
		Visit		   *visit = &visits[number];

		visit->is_entry = visit->nmatches > group->nrows / 2;
		visit->region = visit->is_entry ? number : UNG_NO_GROUP;
		for (uint32 i = 0; visit->region != UNG_NO_GROUP && i < group->nparents;
			 i++)
		{
			uint32 ours;
			uint32 theirs;

			if (visits[group->parents[i]].region == UNG_NO_GROUP)
				continue;
			ours = find_region(visits, number);
			theirs = find_region(visits, group->parents[i]);
			visits[Max(ours, theirs)].region = Min(ours, theirs);
			visit->is_entry = false;
		}
	}
	for (uint32 number = 0; number < ung->ngroups; number++)
	{
		Visit *visit = &visits[number];

		if (visit->region == UNG_NO_GROUP)
			continue;
		visit->region = find_region(visits, number);
		visits[visit->region].region_matches += visit->nmatches;
		visits[visit->region].region_entries += visit->is_entry;
	}
}

static inline bool
is_walked(const Navigator *navigator, const Visit *visits, uint32 group)
{
	uint32 region = visits[group].region;

	return region != UNG_NO_GROUP && visits[region].region_matches >=
										 MIN_REGION_ROWS(navigator->walk.width);
}

static void
start_in_group(FannBeam *beam, const UngGroup *group, uint32 count)
{
	uint32 starts[UNG_STARTS];

	for (uint32 i = 0; i < count; i++)
		starts[i] = group->starts[i * UNG_STARTS / count];
	fann_beam_start(beam, starts, count);
}

/* Every group gives its first start, so that each match can be reached. */
static bool
walk_region(Navigator *navigator, const Visit *visits, uint32 region)
{
	const Ung *ung = navigator->ung;
	FannBeam   beam = fann_walk_beam(&navigator->walk, &ung->inner);
	uint32	   per_entry =
		Min(REGION_STARTS / visits[region].region_entries + 1, UNG_STARTS);

	if (visits[region].region_matches > visits[region].nmatches)
	{
		beam.expand = expand_in_region;
		beam.arg = navigator;
	}
	for (uint32 group = region; group < ung->ngroups; group++)
	{
		if (visits[group].region == region)
			start_in_group(&beam, &ung->groups[group],
						   visits[group].is_entry ? per_entry : 1);
	}
	return fann_walk_run(&navigator->walk, &beam);
}

static bool
search_regions(Navigator *navigator)
{
	const Ung  *ung = navigator->ung;
	FannWalk   *walk = &navigator->walk;
	FannRowSet *matches = &walk->search->matches;
	uint32	   *rows = palloc_array(uint32, walk->nmatches);
	uint16	   *row_groups = palloc_array(uint16, walk->nmatches);
	Visit	   *visits = palloc0_array(Visit, ung->ngroups);
	uint64	   *passable = fann_new_bits(ung->inner.points.count);
	FannRowSet	strays = {.universe = matches->universe, .rows = rows};
	uint32		from = 0;
	uint32 count = fann_rowset_read(matches, &from, ung->inner.points.count,
									rows, walk->nmatches);

	for (uint32 i = 0; i < count; i++)
	{
		row_groups[i] = peek_group(navigator, rows[i]);
		visits[row_groups[i]].nmatches++;
	}
	fann_reader_release(&navigator->reader);
	find_regions(ung, visits);

	for (uint32 i = 0; i < count; i++)
	{
		if (is_walked(navigator, visits, row_groups[i]))
			fann_set_bit(passable, rows[i]);
		else
			rows[strays.count++] = rows[i];
	}
	if (strays.count > MAX_STRAYS(walk->width) &&
		count >= ung->inner.points.count / BRIDGED_SHARE)
		return search_broadly(navigator);

	navigator->passable = passable;
	fann_walk_add_rows(walk, &strays);

	for (uint32 group = 0; group < ung->ngroups; group++)
	{
		if (visits[group].region == group &&
			is_walked(navigator, visits, group) &&
			!walk_region(navigator, visits, group))
			return false;
	}
	return true;
}

/*
 * The group whose rows are those of a filter of one term, if there is one.  A
 * uniform group has a term on all its rows if it has it on any.
 */
static const UngGroup *
find_only_group(Navigator *navigator)
{
	FannSearch		 *search = navigator->walk.search;
	const FannFilter *filter = search->filter;
	const UngGroup	 *group;
	uint32			  from = 0;
	uint32			  row;

	if (filter->kind == FANN_FILTER_SUBSET || filter->nterms != 1 ||
		filter->children != NIL ||
		fann_rowset_read(&search->matches, &from,
						 search->segment->trailer.nranked, &row, 1) == 0)
		return NULL;
	group = &navigator->ung->groups[peek_group(navigator, row)];
	fann_reader_release(&navigator->reader);
	if (!group->is_uniform ||
		fann_posting(search->segment, filter->terms[0]).count != group->nrows)
		return NULL;
	return group;
}

static bool
search_group(Navigator *navigator, const UngGroup *group)
{
	FannBeam beam = fann_walk_beam(&navigator->walk, &navigator->ung->inner);

	start_in_group(&beam, group, UNG_STARTS);
	return fann_walk_run(&navigator->walk, &beam);
}

bool
fann_ung_search(FannSearch *search, const void *state)
{
	Navigator		navigator = {.ung = state,
								 .walk = fann_walk(search),
								 .reader = fann_reader(search->segment->file)};
	FannWalk	   *walk = &navigator.walk;
	const UngGroup *group = find_only_group(&navigator);
	bool			finished = true;

	if (walk->nmatches < MIN_REGION_ROWS(walk->width))
		fann_walk_add_rows(walk, &search->matches);
	else if (group)
		finished = search_group(&navigator, group);
	else if (walk->nmatches < search->segment->trailer.nranked / BROAD_SHARE)
		finished = search_regions(&navigator);
	else
		finished = search_broadly(&navigator);
	return finished && fann_walk_offer(walk);
}
