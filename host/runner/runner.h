/* The runner streams tiles from a source through an encoder to sinks. It knows no container and no scheme's name.
 *
 * A job sets the first five fields and the work's source and sinks. It then calls start, stage, run (as often as it
 * likes), finish and commit, and last close. In a team, every member makes every call. */
#ifndef CLQI_RUNNER_RUNNER_H
#define CLQI_RUNNER_RUNNER_H

#include <limits.h>

#include "encode/encoder.h"
#include "runner/journal.h"
#include "runner/team.h"

typedef struct clqi_runner {
    clq_context *context;
    clqi_notifier notifier;
    const clq_team *team;
    uint64_t tile_bytes; /* 0 suits the device */
    bool is_serial;      /* one worker takes the tiles in order */

    clqi_work work;
    clqi_output output;
    clqi_journal journal;
    uint64_t resumed_bytes;           /* of input, which an earlier run had done */
    uint64_t done_bytes, total_bytes; /* of this process's input */
    /* What rank 0 tells the others. */
    struct {
        clqi_job_identity identity;
        char work[PATH_MAX];
        char staged[PATH_MAX];
    } briefing;
} clqi_runner;

clq_status clqi_runner_start(clqi_runner *runner, clq_error *error);

/* Locks the output and gives its files their sizes. With options->resume the job keeps a journal, and takes up the work
 * of an earlier run. */
clq_status clqi_runner_stage(clqi_runner *runner, const char *path, bool is_folder, const clqi_output_options *options,
                             clq_error *error);

/* Returns when these tensors are synced and journalled, and skips finished tiles. NULL `tensors` means all. */
clq_status clqi_runner_run(clqi_runner *runner, const size_t *tensors, size_t count, const clqi_encoder *encoder,
                           clq_error *error);

/* Checks that all is done and the input is unchanged, and has each sink complete its files. */
clq_status clqi_runner_finish(clqi_runner *runner, clq_error *error);

clq_status clqi_runner_commit(clqi_runner *runner, clq_error *error);

/* `status` is the job's. If its work can be resumed, that is kept, and `error` says so. */
void clqi_runner_close(clqi_runner *runner, clq_status status, clq_error *error);

/* Bad input has to be mended or ignored, which makes another job. After a mismatch no earlier tile can be trusted. */
static inline bool clqi_can_resume(clq_status status)
{
    return status != CLQ_BAD_INPUT && status != CLQ_NOT_FINITE && status != CLQ_MISMATCH;
}

#endif
