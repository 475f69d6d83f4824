/* What `clquant calibrate` shows on a terminal. */
#ifndef CLI_CALIBRATE_SUMMARY_H
#define CLI_CALIBRATE_SUMMARY_H

#include "cli/cli.h"

void cli_print_ranges(const clq_calibration *table);

/* Prints the table as it would stand in a file. */
clq_status cli_print_table_text(clq_calibration *table, const clq_table_options *options, clq_error *error);

void cli_print_dataset(const cli_call *call, const clq_dataset *dataset, const clq_context *context, double seconds);

#endif
