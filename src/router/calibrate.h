/*
 * calibrate.h
 *	  Measure a segment's part of table B.
 */
#ifndef FANN_CALIBRATE_H
#define FANN_CALIBRATE_H

#include "store/segment.h"

extern FannFileRef fann_calibrate(FannSegment *segment);

#endif
