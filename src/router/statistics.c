/*
 * statistics.c
 *	  Measure an index's labels, and its local intrinsic dimensionality.
 *
 * We read only the index's terms and a sample of its codes, in bounded memory.
 */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "utils/memutils.h"

#include "engine/topk.h"
#include "router/median.h"
#include "router/statistics.h"
#include "store/rowset.h"
#include "store/store.h"
#include "store/stream.h"
#include "store/term.h"

/* Up to this many distinct terms are counted exactly; beyond, sampled by hash.
 */
#define MAX_COUNTED_TERMS (1 << 19)

#define LID_SAMPLE_BYTES ((size_t) 8 * 1024 * 1024)
#define LID_MAX_SAMPLES	 20000
#define LID_QUERIES		 100
#define LID_NEIGHBOURS	 20

typedef struct TermCount
{
	FannTerm term;
	uint32	 count;
	char	 status;
} TermCount;

#define SH_PREFIX				counts
#define SH_ELEMENT_TYPE			TermCount
#define SH_KEY_TYPE				FannTerm
#define SH_KEY					term
#define SH_HASH_KEY(table, key) ((uint32) ((key) >> 24))
#define SH_EQUAL(table, a, b)	((a) == (b))
#define SH_SCOPE				static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Census
{
	int			 dims;
	int64		 nrows;
	int64		 nlabels; /* over all rows */
	counts_hash *counts;
	uint64		 mask; /* only terms with none of these bits are counted */

	pg_prng_state random;
	void		 *samples; /* a reservoir of codes */
	uint32		  max_samples;
	int64		  nranked;
} Census;

static void
count_terms(Census *census, const FannEntry *entry)
{
	census->nrows++;
	for (uint32 i = 0; i < entry->nterms; i++)
	{
		FannTerm   term = entry->terms[i];
		TermCount *counted;
		bool	   found;

		census->nlabels += fann_term_kind(term) == FANN_TERM_LABEL;
		if (term & census->mask)
			continue;
		counted = counts_insert(census->counts, term, &found);
		counted->count = found ? counted->count + 1 : 1;
	}

	if (census->counts->members > MAX_COUNTED_TERMS)
	{
		counts_iterator iterator;
		TermCount	   *counted;

		census->mask = census->mask << 1 | 1;
		counts_start_iterate(census->counts, &iterator);
		while ((counted = counts_iterate(census->counts, &iterator)) != NULL)
		{
			if (counted->term & census->mask)
				counts_delete_item(census->counts, counted);
		}
	}
}

/* Where the next ranked row goes in the reservoir; NULL for nowhere. */
static FannCode *
sample_slot(Census *census)
{
	uint64 slot = census->nranked++;

	if (slot >= census->max_samples)
		slot = pg_prng_uint64_range(&census->random, 0, slot);
	return slot < census->max_samples ?
			   fann_code_at(census->samples, census->dims, slot) :
			   NULL;
}

static bool
count_tail_entry(const FannEntry *entry, void *arg)
{
	Census		  *census = arg;
	const FannRow *row = fann_entry_row(entry);
	FannCode *slot = row->kind == FANN_ROW_RANKED ? sample_slot(census) : NULL;

	count_terms(census, entry);
	if (slot)
		memcpy(slot, fann_row_code(row), fann_code_size(census->dims));
	return false;
}

static void
count_segment(Census *census, const FannSegment *segment)
{
	FannEntryStream *entries = fann_entries_open(segment);

	for (uint32 row = 0; row < segment->trailer.nrows; row++)
	{
		FannCode *slot;

		if (segment->dead && fann_test_bit(segment->dead, row))
			continue;
		count_terms(census, fann_read_terms(entries, row));
		if (row < segment->trailer.nranked &&
			(slot = sample_slot(census)) != NULL)
			memcpy(slot, fann_row_code(fann_read_row(entries, row)),
				   fann_code_size(census->dims));
	}
}

static void
summarize_labels(const Census *census, FannStatistics *statistics)
{
	int64			 weight = (int64) census->mask + 1;
	double			 entropy = 0;
	counts_iterator	 iterator;
	const TermCount *counted;

	counts_start_iterate(census->counts, &iterator);
	while ((counted = counts_iterate(census->counts, &iterator)) != NULL)
	{
		double share = (double) counted->count / (double) census->nrows;

		if (fann_term_kind(counted->term) == FANN_TERM_SET)
			statistics->label_sets += weight;
		else if (fann_term_kind(counted->term) == FANN_TERM_LABEL)
		{
			statistics->label_cardinality += weight;
			entropy -= (double) weight * share * log(share);
		}
	}
	if (census->nrows > 0)
	{
		statistics->label_entropy = (float) entropy;
		statistics->labels_per_row =
			(float) census->nlabels / (float) census->nrows;
	}
}

/*
 * The maximum-likelihood estimate (Amsaleg et al., 2015) around one sample,
 * ignoring its duplicates.  NaN if its neighbours are all equally far.
 */
static double
lid_around(const Census *census, uint32 nsamples, uint32 centre, float *vector)
{
	FannSmallest nearest = fann_smallest(LID_NEIGHBOURS);
	double		 logs = 0;
	float		 farthest = 0;

	fann_pause();
	fann_decode(fann_code_at(census->samples, census->dims, centre),
				census->dims, vector);
	for (uint32 i = 0; i < nsamples; i++)
	{
		const FannCode *code = fann_code_at(census->samples, census->dims, i);
		float			square = fann_code_l2(vector, code, census->dims);

		if (square > code->error * code->error)
			fann_smallest_add(&nearest, square);
	}
	for (uint32 i = 0; i < nearest.count; i++)
		farthest = Max(farthest, nearest.values[i]);
	for (uint32 i = 0; i < nearest.count; i++)
		logs += log((double) farthest / nearest.values[i]) / 2;
	return logs > 0 ? nearest.count / logs : NAN;
}

static void
summarize_lid(const Census *census, FannStatistics *statistics)
{
	uint32 nsamples = Min(census->nranked, census->max_samples);
	uint32 nqueries = Min(nsamples, LID_QUERIES);
	float *vector = palloc_array(float, census->dims);
	double lids[LID_QUERIES];
	double sum = 0;
	double squares = 0;
	int	   count = 0;

	for (uint32 i = 0; i < nqueries; i++)
	{
		lids[count] =
			lid_around(census, nsamples, i * nsamples / nqueries, vector);
		if (!isnan(lids[count]))
			sum += lids[count++];
	}
	if (count == 0)
		return;
	for (int i = 0; i < count; i++)
		squares += (lids[i] - sum / count) * (lids[i] - sum / count);
	statistics->lid_mean = (float) (sum / count);
	statistics->lid_median = (float) fann_median(lids, count);
	statistics->lid_stddev = (float) sqrt(squares / count);
}

/* Returns the number of live rows.  The caller must have the maintenance lock.
 */
int64
fann_refresh_statistics(Relation index)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "fannroute statistics", ALLOCSET_DEFAULT_SIZES);
	MemoryContext	caller = MemoryContextSwitchTo(context);
	Census			census = {.dims = fann_meta_read(index)->space.dims};
	FannTailVisitor visitor = {.entry = count_tail_entry, .arg = &census};
	FannStatistics	statistics = FANN_NO_STATISTICS;
	FannMetaUpdate	update;
	FannStore	   *store;

	census.counts = counts_create(context, 256, NULL);
	census.max_samples =
		Min(LID_MAX_SAMPLES, LID_SAMPLE_BYTES / fann_code_size(census.dims));
	census.samples = palloc(census.max_samples * fann_code_size(census.dims));
	pg_prng_seed(&census.random, 0);

	store = fann_store_hold(index, &visitor);
	for (int i = 0; i < store->nsegments; i++)
		count_segment(&census, store->segments[i]);
	fann_store_release(store);
	summarize_labels(&census, &statistics);
	summarize_lid(&census, &statistics);

	fann_meta_begin_update(index, &update)->statistics = statistics;
	fann_meta_end_update(&update);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return census.nrows;
}
