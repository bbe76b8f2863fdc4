/*
 * network_impl.h
 *	  A layer of rectified units.
 */
#include "kernel/network.h"

/* Even and odd inputs are summed apart, so that fewer sums wait on others. */
KERNEL void
apply_layer(const float *inputs, int ninputs, const float *weights, int nunits,
			float *outputs)
{
	for (int first = 0; first < nunits; first += 2 * LANES)
	{
		const float *row = weights + first;
		Floats		 sums[2][2] = {0};

		for (int i = 0; i < ninputs; i += 2)
		{
			UNROLL
			for (int odd = 0; odd < 2; odd++, row += nunits)
			{
				Floats input = splat(inputs[i + odd]);

				sums[odd][0] = madd(input, load(row, LANES), sums[odd][0]);
				sums[odd][1] =
					madd(input, load(row + LANES, LANES), sums[odd][1]);
			}
		}
		UNROLL
		for (int half = 0; half < 2; half++)
			store(outputs + first + half * LANES,
				  larger(sums[0][half] + sums[1][half] +
							 load(row + half * LANES, LANES),
						 splat(0)),
				  LANES);
	}
}
