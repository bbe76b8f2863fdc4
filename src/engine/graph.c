/*
 * graph.c
 *	  Write, read and check a graph's lists of links.
 *
 * Lists have one size, so finding one takes no lookup.  Unless their order
 * means something to the engine, they are stored ascending: rows are in cell
 * order, so a node's neighbors often share a page, and are then scored under
 * one lock.
 */
#include "postgres.h"

#include "engine/graph.h"
#include "store/rowset.h"
#include "store/stream.h"

#define ST_SORT			 sort_links
#define ST_ELEMENT_TYPE	 uint32
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE		 static
#define ST_DEFINE
#include "lib/sort_template.h"

#define CACHE_LINE 64

static inline size_t
list_size(const FannGraph *graph)
{
	return graph->slots * sizeof(uint32);
}

static inline uint64
list_offset(const FannGraph *graph, uint32 node)
{
	return graph->offset + (uint64) node * list_size(graph);
}

static FannGraphRef
write_lists(FannWriter *writer, const FannGraph *graph, uint32 slots, bool sort)
{
	const char	 padding[CACHE_LINE] = {0};
	FannGraphRef ref = {.nnodes = graph->points.count, .slots = slots};

	fann_write(writer, padding, -writer->file.size % CACHE_LINE);
	ref.offset = writer->file.size;
	for (uint32 node = 0; node < ref.nnodes; node++)
	{
		uint32 links[FANN_MAX_SLOTS];
		uint32 count = fann_read_links(graph, node, links);

		Assert(count <= slots);
		if (sort)
			sort_links(links, count);
		fann_write(writer, links, slots * sizeof(uint32));
	}
	return ref;
}

/* Write a graph in which no node has more links than slots. */
FannGraphRef
fann_write_graph(FannWriter *writer, const FannGraph *graph, uint32 slots)
{
	return write_lists(writer, graph, slots, true);
}

/* Likewise, but keep each list in its order. */
FannGraphRef
fann_write_ordered_graph(FannWriter *writer, const FannGraph *graph,
						 uint32 slots)
{
	return write_lists(writer, graph, slots, false);
}

/* Returns false if the file is overtaken. */
bool
fann_open_graph(FannGraph *graph, const FannPoints *points,
				const FannGraphRef *ref)
{
	FannFile *file = points->segment->file;

	if (ref->nnodes != points->count || ref->nnodes == 0 || ref->slots == 0 ||
		ref->slots > FANN_MAX_SLOTS)
	{
		fann_file_damaged(file, "an invalid graph");
		return false;
	}
	*graph = (FannGraph) {*points, ref->slots, NULL, ref->offset};
	return fann_file_has(file, ref->offset, ref->nnodes, list_size(graph));
}

/* Copy a node's whole list, and count its links, which are valid nodes. */
uint32
fann_read_links(const FannGraph *graph, uint32 node, uint32 *links)
{
	FannFile *file = graph->points.segment->file;
	uint32	  count = 0;

	if (graph->lists)
		memcpy(links, fann_node_list(graph, node), list_size(graph));
	else
	{
		FannReader reader = fann_reader(file);

		fann_reader_copy(&reader, list_offset(graph, node), list_size(graph),
						 links, false);
		fann_reader_release(&reader);
	}
	while (count < graph->slots && links[count] < graph->points.count)
		count++;
	if (unlikely(count < graph->slots && links[count] != FANN_NO_NODE))
		fann_file_damaged(file, "a link that leads out of its graph");
	return count;
}

void
fann_prefetch_links(const FannGraph *graph, uint32 node)
{
	if (graph->lists)
		__builtin_prefetch(fann_node_list(graph, node));
	else
		fann_file_prefetch(graph->points.segment->file,
						   list_offset(graph, node), list_size(graph));
}

/*
 * Mark an unmarked node and the unmarked nodes that it leads to, and count
 * them.  The stack must have room for every node.
 */
uint32
fann_mark_reachable(const FannGraph *graph, uint32 start, uint64 *reached,
					uint32 *stack)
{
	uint32 depth = 0;
	uint32 marked = 0;

	fann_set_bit(reached, start);
	stack[depth++] = start;
	for (; depth > 0; marked++)
	{
		uint32 links[FANN_MAX_SLOTS];
		uint32 count = fann_read_links(graph, stack[--depth], links);

		for (uint32 i = 0; i < count; i++)
		{
			if (fann_test_bit(reached, links[i]))
				continue;
			fann_set_bit(reached, links[i]);
			stack[depth++] = links[i];
		}
		fann_pause();
	}
	return marked;
}

/* Sorts the list. */
static bool
list_is_valid(const FannGraph *graph, uint32 node, uint32 *list)
{
	uint32 count = graph->slots;

	while (count > 0 && list[count - 1] == FANN_NO_NODE)
		count--;
	sort_links(list, count);
	for (uint32 i = 0; i < count; i++)
	{
		if (list[i] >= graph->points.count || list[i] == node ||
			(i > 0 && list[i] == list[i - 1]))
			return false;
	}
	return true;
}

/* Check a graph that is in the file. */
void
fann_verify_graph(const FannGraph *graph)
{
	FannFile   *file = graph->points.segment->file;
	uint32		nnodes = graph->points.count;
	FannStream *stream = fann_stream_open(file, graph->offset);
	uint64	   *reached = fann_new_bits(nnodes);
	uint32	   *stack = palloc_array(uint32, nnodes);

	for (uint32 node = 0; node < nnodes; node++)
	{
		uint32 list[FANN_MAX_SLOTS];

		fann_stream_read(stream, list, list_size(graph));
		if (!list_is_valid(graph, node, list))
			fann_file_damaged(file, "an invalid list of links");
	}
	if (fann_mark_reachable(graph, 0, reached, stack) != nnodes)
		fann_file_damaged(file, "a graph with unreachable rows");
	pfree(stack);
	pfree(reached);
	pfree(stream);
}
