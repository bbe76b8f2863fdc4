/*
 * settings.h
 *	  The extension's settings.
 */
#ifndef FANN_SETTINGS_H
#define FANN_SETTINGS_H

#include "engine/engine.h"

typedef enum FannRouterKind
{
	FANN_ROUTER_LEARNED,
	FANN_ROUTER_RULE,
} FannRouterKind;

extern bool	  fann_enable;
extern int	  fann_router; /* a FannRouterKind */
extern double fann_recall_target;
extern int	  fann_forced_effort; /* 0 if none is */

extern void fann_define_settings(void);
extern const FannEngine *fann_forced_engine(void);

#endif
