/* A small text file that a job saves beside its output, such as a recipe or a plot. */
#ifndef CLQI_JOBS_CHECKPOINT_SIDE_OUTPUT_H
#define CLQI_JOBS_CHECKPOINT_SIDE_OUTPUT_H

#include "jobs/checkpoint/job.h"

/* `output` may be NULL. */
clq_status clqi_check_outside_output(const char *output, const char *path, clq_error *error);

/* A file with the same `text` may exist, since a resumed job saves it again. Another is replaced only with force, and
 * only if it holds `mark`, as every file of its kind does. `text` is NULL while it is not known yet. */
clq_status clqi_check_side_output(const clqi_checkpoint_job *job, const char *path, const char *mark, const char *text,
                                  clq_error *error);

/* Checks the same. In a team, only the first process writes. */
clq_status clqi_save_side_output(const clqi_checkpoint_job *job, const char *path, const char *mark, const char *text,
                                 clq_error *error);

#endif
