/* What the jobs on tensor files share: one source, one plan and one sink. */
#ifndef CLQI_JOBS_CAST_JOB_H
#define CLQI_JOBS_CAST_JOB_H

#include "clquant/cast.h"
#include "containers/cast/source.h"
#include "runner/runner.h"

/* Starts as {.runner.context = context}. */
typedef struct clqi_file_job {
    double start_time;
    clqi_file_source *source;
    clqi_plan plan;
    clqi_runner runner;
} clqi_file_job;

/* `path` and `hints` are as for clqi_file_source_open(). Call clqi_file_job_close() even if this fails. */
clq_status clqi_file_job_open(clqi_file_job *job, const char *path, const clqi_tensor_hints *hints, clq_error *error);

/* Writes the whole output of a job that has its sink. `report` may be NULL. */
clq_status clqi_file_job_run(clqi_file_job *job, const char *path, bool is_folder, const clqi_output_options *options,
                             const clqi_encoder *encoder, clq_cast_report **report, clq_error *error);
void clqi_file_job_close(clqi_file_job *job);

struct clq_cast_report {
    clq_cast_summary summary;
    clqi_tensor_table table; /* holds the names and the shapes */
    clq_cast_tensor *tensors;
    clq_quantize_options *formats;
    clq_cast_verdict verdict;
    clq_quantize_options other_format;
    char *details;
};

/* The report takes the model's table. Destroy it even if this fails. */
clq_status clqi_cast_report_make(clqi_file_job *job, clq_cast_report **report, clq_error *error);

#endif
