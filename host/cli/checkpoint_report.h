/* Showing what a checkpoint job did. */
#ifndef CLI_CHECKPOINT_REPORT_H
#define CLI_CHECKPOINT_REPORT_H

#include "cli/cli.h"

/* Describes every tensor of every output. Returns NULL if memory runs out. */
json_t *cli_checkpoint_json(const clq_checkpoint_report *report, const clq_context *context, bool is_dry_run);

clq_status cli_checkpoint_print(const clq_checkpoint_report *report, const clq_context *context, bool is_dry_run,
                                clq_error *error);

/* Check the file of --report before the work, and save it afterwards. Saving releases `value`. */
clq_status cli_report_file_check(const cli_call *call, clq_error *error);
clq_status cli_report_file_save(const cli_call *call, json_t *value, clq_error *error);

#endif
