/* What the reports of bench, tune and selftest share. */
#ifndef CLQI_JOBS_KERNELS_REPORT_H
#define CLQI_JOBS_KERNELS_REPORT_H

#include "clquant/bench.h"
#include "io/json.h"
#include "io/writer.h"

enum {
    CLQI_KERNEL_REPORT_VERSION = 1,
};

/* The text and the JSON both remember a failure, so only clqi_draft_finish() needs a check. */
typedef struct clqi_draft {
    clqi_writer text;
    json_t *json;
    bool has_failed;
} clqi_draft;

/* Checks the place for a report and empties it, and reads the caller's options. */
clq_status clqi_kernel_job_begin(clq_kernel_report **report, const void *given, void *options, size_t options_size,
                                 clq_error *error);

/* Replaces 0 by `usual`, and refuses what is not a length of time. */
clq_status clqi_read_seconds(double *seconds, double usual, clq_error *error);

/* Starts the text and the JSON with the version and the device. `job` is a name such as "bench". */
clqi_draft clqi_draft_start(const clq_device_info *device, const char *job);

/* These take over `value`, which may be NULL after a failed json_pack(), and return it borrowed: NULL on failure. */
json_t *clqi_draft_set(clqi_draft *draft, json_t *object, const char *key, json_t *value);
json_t *clqi_draft_append(clqi_draft *draft, json_t *array, json_t *value);

/* Returns the failure's message, or a JSON null if there was no failure. */
json_t *clqi_json_of_failure(const clq_error *failure);

/* Takes over `document`, which may be NULL after a failed json_pack(), and replaces the file. */
clq_status clqi_save_store(json_t *document, const char *path, clq_error *error);

void clqi_draft_discard(clqi_draft *draft);

/* This releases the draft, even if it fails. */
clq_status clqi_draft_finish(clqi_draft *draft, uint64_t failures, clq_kernel_report **report, clq_error *error);

#endif
