/*
 * fannroute.c
 *	  Load the library.
 */
#include "postgres.h"

#include "utils/guc.h"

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

#define BEST_KERNELS (-1)

static void
assign_kernels(int number, void *extra)
{
	if (number == BEST_KERNELS)
		fann_choose_kernels();
	else
		fann_use_kernels(number);
}

/*
 * Fixed for a session, since a cursor resumes by scores that it computed
 * before.
 */
static void
define_kernels_setting(void)
{
	static struct config_enum_entry choices[FANN_MAX_KERNEL_SETS + 2] = {
		{"auto", BEST_KERNELS, false}};
	static int chosen = BEST_KERNELS;

	for (int i = 0; i < FANN_MAX_KERNEL_SETS; i++)
		choices[i + 1] =
			(struct config_enum_entry) {fann_usable_kernels_name(i), i, false};
	DefineCustomEnumVariable(
		"fannroute.kernels", "Selects the instruction set for distances.",
		"With \"auto\", it is the fastest that the CPU has.", &chosen,
		BEST_KERNELS, choices, PGC_BACKEND, 0, NULL, assign_kernels, NULL);
}

void
_PG_init(void)
{
	define_kernels_setting();
	fann_define_options();
	fann_define_settings();
	RegisterCustomScanMethods(&fann_scan_methods);
	fann_install_planner_hook();
}
