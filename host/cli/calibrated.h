/* `quantize --calibration`. The Python package writes the stages; the job is then opened here again, and finished. */
#ifndef CLI_CALIBRATED_H
#define CLI_CALIBRATED_H

#include "cli/cli.h"

const char *cli_kv_cache_choice(size_t index);

/* Refuses the options that mean nothing without --calibration, and those that cannot go with it. */
clq_status cli_calibrated_check(const cli_call *call, const clq_checkpoint_options *options, clq_error *error);

/* Sets `calibration` to the settings and each stage's error, unless it is a dry run. Whatever this returns, the caller
 * destroys `context`, `report` and `calibration`. */
clq_status cli_calibrated_quantize(cli_call *call, const clq_checkpoint_options *options, clq_context **context,
                                   clq_checkpoint_report **report, json_t **calibration, clq_error *error);

void cli_calibrated_print(const json_t *calibration);

#endif
