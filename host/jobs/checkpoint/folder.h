/* Planning a job whose outputs are compressed-tensors folders. */
#ifndef CLQI_JOBS_CHECKPOINT_FOLDER_H
#define CLQI_JOBS_CHECKPOINT_FOLDER_H

#include "containers/compressed_tensors/storage.h"
#include "jobs/checkpoint/job.h"

/* These open the model, and give the job a plan and a sink for each scheme, or for its recipe. */
clq_status clqi_plan_folders(clqi_checkpoint_job *job, const char *model, clq_error *error);
clq_status clqi_plan_folder_by_recipe(clqi_checkpoint_job *job, const char *model, clq_error *error);

/* The steps that those two share, in order. `count` is that of the outputs. */
clq_status clqi_open_folder_model(clqi_checkpoint_job *job, const char *path, clq_error *error);
clq_status clqi_start_folder_plans(clqi_checkpoint_job *job, size_t count, size_t format_count, clq_error *error);
clq_status clqi_open_folder_sinks(clqi_checkpoint_job *job, size_t count, clq_error *error);

/* An option that none of the schemes takes is a mistake. */
clq_status clqi_check_options_apply(const clq_checkpoint_options *options, const clqi_preset *presets, size_t count,
                                    clq_error *error);

clqi_recipe_entry clqi_entry_of_format(const clqi_format *format);

#endif
