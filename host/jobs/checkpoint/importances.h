/* A job's importance matrices: the one that it reads, and the one that its calibration measures. */
#ifndef CLQI_JOBS_CHECKPOINT_IMPORTANCES_H
#define CLQI_JOBS_CHECKPOINT_IMPORTANCES_H

#include "jobs/checkpoint/job.h"

/* Gives the plans' tensors the importances that the options name, if any, and checks where others are to be saved. */
clq_status clqi_read_importances(clqi_checkpoint_job *job, size_t plan_count, clq_error *error);

/* These are clq_job_set_importances() and clq_job_save_importances(). */
clq_status clqi_set_importances(clqi_checkpoint_job *job, size_t tensor, const clq_tensor *mean_squares,
                                uint64_t tokens, clq_error *error);
clq_status clqi_save_importances(clqi_checkpoint_job *job, clq_error *error);

#endif
