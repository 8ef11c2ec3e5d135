// SPDX-License-Identifier: GPL-2.0-only
/* Registers the hooks and the files of the diagnostics. */
#include <linux/debugfs.h>

#include "diag/cm.h"
#include "diag/diag.h"
#include "diag/explain.h"
#include "diag/fault.h"
#include "diag/history.h"
#include "diag/reports.h"
#include "diag/rule.h"
#include "diag/watch.h"

static struct dentry *directory;

static const struct rxe_hooks hooks = {
	.on_report = rxe_history_add,
	.on_refuse = rxe_history_add_refusal,
	.on_mad = rxe_cm_observe,
	.on_explain = rxe_explain_failure,
	.on_count = rxe_watch_count,
	.on_drop = rxe_watch_drop,
	.on_watch = rxe_watch_half,
	.fail_create = rxe_inject_create,
	.fail_request = rxe_inject_request,
	.hide_receive = rxe_inject_rnr,
	.is_impaired = rxe_inject_covers_packets,
	.impair = rxe_inject_packet,
};

void __init rxe_diag_init(void)
{
	rxe_hooks = &hooks;
	rxe_reports_init();
	directory = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("faults", 0600, directory, NULL, &rxe_rules_fops);
}

void rxe_diag_exit(void)
{
	debugfs_remove(directory);
	rxe_rules_clear();
	rxe_reports_exit();
}
