/*
 * heap_template.h
 *	  A binary heap in an array that the caller keeps.
 *
 * PostgreSQL's binaryheap.h calls a function for each comparison.  Define
 * these, and include this file:
 *
 *		HT_PREFIX		 of the functions' names
 *		HT_ELEMENT_TYPE
 *		HT_BEFORE(a, b)	 does a belong nearer the top?
 */

#define HT_NAME(name)			  HT_EXPANDED(HT_PREFIX, name)
#define HT_EXPANDED(prefix, name) CppConcat(prefix, name)

/* Put an element into the hole at a position, or as far up as it belongs. */
static inline void
HT_NAME(_sift_up)(HT_ELEMENT_TYPE *heap, size_t position,
				  HT_ELEMENT_TYPE element)
{
	for (; position > 0 && HT_BEFORE(element, heap[(position - 1) / 2]);
		 position = (position - 1) / 2)
		heap[position] = heap[(position - 1) / 2];
	heap[position] = element;
}

/* Likewise downwards.  The child is chosen without a branch. */
static inline void
HT_NAME(_sift_down)(HT_ELEMENT_TYPE *heap, size_t count, size_t position,
					HT_ELEMENT_TYPE element)
{
	for (size_t child; (child = 2 * position + 1) < count; position = child)
	{
		if (likely(child + 1 < count))
			child += HT_BEFORE(heap[child + 1], heap[child]);
		if (!HT_BEFORE(heap[child], element))
			break;
		heap[position] = heap[child];
	}
	heap[position] = element;
}

#undef HT_PREFIX
#undef HT_ELEMENT_TYPE
#undef HT_BEFORE
#undef HT_NAME
#undef HT_EXPANDED
