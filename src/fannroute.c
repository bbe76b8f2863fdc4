/*
 * fannroute.c
 *	  Load the library.
 */
#include "postgres.h"

#include "am/options.h"
#include "exec/spec.h"
#include "kernel/dispatch.h"
#include "plan/path.h"
#include "router/settings.h"

#if PG_VERSION_NUM >= 180000
PG_MODULE_MAGIC_EXT(.name = "fannroute", .version = FANN_VERSION);
#else
PG_MODULE_MAGIC;
#endif

void
_PG_init(void)
{
	fann_choose_kernels();
	fann_define_options();
	fann_define_settings();
	RegisterCustomScanMethods(&fann_scan_methods);
	fann_install_planner_hook();
}
