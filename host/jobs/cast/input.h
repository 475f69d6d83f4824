/* The input of a cast or a check, and its plan. */
#ifndef CLQI_JOBS_CAST_INPUT_H
#define CLQI_JOBS_CAST_INPUT_H

#include "containers/cast/sink.h"
#include "jobs/cast/job.h"

/* Starts as {.job.runner.context = context}. */
typedef struct clqi_cast_input {
    clqi_encoder encoder; /* rounds to nearest, with the caller's scales if there are any */
    clqi_file_job job;
    clq_cast_options options;
    clq_quantize_options format;
    clqi_tensor_file given; /* options.scales, if that is a file; else */
    clqi_file given_raw[CLQI_PART_COUNT];
} clqi_cast_input;

/* Makes every refusal that the options and the headers allow. `fallback` is the path to read where there is neither
 * `path` nor a pattern, or NULL. Call clqi_cast_input_close() even if this fails. */
clq_status clqi_cast_input_open(clqi_cast_input *input, const char *path, const char *fallback,
                                const clq_cast_options *options, clq_error *error);
void clqi_cast_input_close(clqi_cast_input *input);

/* Refuses any input but one float tensor, which is all that headerless files can hold. */
clq_status clqi_cast_input_check_single(const clqi_cast_input *input, clq_error *error);

#endif
