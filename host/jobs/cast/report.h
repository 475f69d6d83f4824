/* What a job on tensor files tells its caller, while it runs and afterwards. */
#ifndef CLQI_JOBS_CAST_REPORT_H
#define CLQI_JOBS_CAST_REPORT_H

#include "clquant/cast.h"
#include "io/tensor_table.h"
#include "jobs/error_stats.h"

typedef struct clqi_cast_row {
    clq_cast_tensor tensor; /* clqi_cast_report_finish() sets its pointers */
    clq_quantize_options format;
    clqi_error_stats stats;
    size_t index;
} clqi_cast_row;

struct clq_cast_report {
    clq_cast_summary summary;
    clqi_tensor_table table; /* the job's tensors, unquantized */
    clqi_cast_row *rows;     /* in the table's order, until the report is finished */
    clq_cast_verdict verdict;
    clq_quantize_options other_format;
    char *details;
    double start_time;
};

/* A row for each of `all` that `names` (ending with NULL) has, or for every one. The error names `path`. */
clq_status clqi_cast_report_create(const clqi_tensor_table *all, const char *const *names, const char *path,
                                   clq_cast_report **report, clq_error *error);

/* On success, completes the report and hands it to `callers`, which may be NULL; otherwise destroys it. */
void clqi_cast_report_finish(clq_cast_report *report, clq_status status, clq_cast_report **callers);

/* Fails with "PATH: there is no tensor 'NAME'", listing some that there are. */
clq_status clqi_no_such_tensor(const clqi_tensor_table *table, const char *name, const char *path, clq_error *error);

#endif
