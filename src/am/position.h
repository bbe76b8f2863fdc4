/*
 * position.h
 *	  Report errors in SQL that came to us as a value.
 */
#ifndef FANN_POSITION_H
#define FANN_POSITION_H

/* An error context callback: the position is in source, not in the client's. */
static inline void
fann_point_into_source(void *source)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(source);
	}
}

#endif
