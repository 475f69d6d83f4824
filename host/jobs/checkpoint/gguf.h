/* Planning a job whose outputs are GGUF files. */
#ifndef CLQI_JOBS_CHECKPOINT_GGUF_H
#define CLQI_JOBS_CHECKPOINT_GGUF_H

#include "jobs/checkpoint/job.h"

/* By the output's name, or else by a scheme that only GGUF has. */
bool clqi_asks_for_gguf(const clqi_checkpoint_job *job);

/* Opens the model and gives the job a plan and a sink for each mix. */
clq_status clqi_plan_gguf(clqi_checkpoint_job *job, const char *model, clq_error *error);

/* For any other job. */
clq_status clqi_refuse_gguf_options(const clq_checkpoint_options *options, clq_error *error);

#endif
