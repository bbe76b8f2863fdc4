/*
 * quad_impl.h
 *	  Loads and stores for the instruction sets with four lanes and no masks.
 */

INLINE Floats
load(const float *from, int n)
{
	Floats value = {0};

	if (n == LANES)
		memcpy(&value, from, sizeof(value));
	else
		value = (Floats) {from[0], n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
	return value;
}

INLINE void
store(float *to, Floats value, int n)
{
	memcpy(to, &value, n * sizeof(float));
}

/* Up to four bytes, the first of them lowest. */
INLINE uint32
load_word(const uint8 *from, int n)
{
	uint32 word = 0;

	if (n == LANES)
		return from[0] | from[1] << 8 | from[2] << 16 | (uint32) from[3] << 24;
	while (n-- > 0)
		word = word << 8 | from[n];
	return word;
}
