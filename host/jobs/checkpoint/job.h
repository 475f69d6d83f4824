/* Converting a model into one or more outputs. Everything is planned from the headers first, so that every refusal that
 * can come early does. */
#ifndef CLQI_JOBS_CHECKPOINT_JOB_H
#define CLQI_JOBS_CHECKPOINT_JOB_H

#include "clquant/job.h"
#include "io/imatrix.h"
#include "io/recipe.h"
#include "runner/runner.h"

/* A size budget plans jobs that never run. They keep quiet about what the real job will say. */
typedef enum clqi_purpose {
    CLQI_WRITES,
    CLQI_DRAFTS, /* to learn which formats the options leave free */
    CLQI_TRIES,  /* to learn a recipe's size */
} clqi_purpose;

typedef struct clqi_checkpoint_job {
    clq_checkpoint_options options;
    const char *path; /* of the output */
    clqi_purpose purpose;
    clqi_recipe recipe; /* that it follows, if it has a root */
    clqi_notifier draft_notifier;
    bool is_stepwise; /* a clq_job, whose caller gives the amax of activations */
    bool has_fp8_cache;
    json_t *calibration; /* what the output records of it, or NULL */
    double start_time;
    clqi_source *source; /* a clqi_gguf_source if the job writes GGUF */
    bool writes_gguf;
    clqi_imatrix imatrix; /* that it reads, or that its calibration measures */
    clqi_side_files side_files;
    clqi_plan plans[CLQI_MAX_OUTPUTS]; /* one for each of the runner's sinks */
    clqi_runner runner;
} clqi_checkpoint_job;

/* Needs the options, the path and the runner's context. Call clqi_checkpoint_close() even if this fails. */
clq_status clqi_checkpoint_open(clqi_checkpoint_job *job, const char *model, clq_error *error);

/* The part of that which comes before the model is opened. */
clq_status clqi_checkpoint_start(clqi_checkpoint_job *job, const char *model, clq_error *error);

/* For what only this job can say even if it is a draft, such as that a pattern matches nothing. */
const clqi_notifier *clqi_draft_notifier(const clqi_checkpoint_job *job);

/* Takes what a clq_job has beside the options of a checkpoint. */
clq_status clqi_checkpoint_make_stepwise(clqi_checkpoint_job *job, const clq_job_options *given, clq_error *error);

/* Fails if the planned output could not be put in its place. */
clq_status clqi_checkpoint_check_output(const clqi_checkpoint_job *job, clq_error *error);

/* Opens the model and gives the job a plan and a sink for each scheme. */
clq_status clqi_plan_quantization(clqi_checkpoint_job *job, const char *model, clq_error *error);

/* Locks the output and takes up earlier work. `planned` is the outcome of planning, which a team has to agree on. */
clq_status clqi_checkpoint_begin(clqi_checkpoint_job *job, clq_status planned, clq_error *error);

/* Rounds what is left to nearest, and puts the output in place. `report` may be NULL. */
clq_status clqi_checkpoint_finish(clqi_checkpoint_job *job, clq_checkpoint_report **report, clq_error *error);

void clqi_checkpoint_close(clqi_checkpoint_job *job, clq_status status, clq_error *error);

/* Gives the plans' tensors their input_amax from the options' calibration table. */
clq_status clqi_read_activation_table(clqi_checkpoint_job *job, size_t plan_count, clq_error *error);

/* The report takes the model's table. */
clq_status clqi_checkpoint_report_make(clqi_checkpoint_job *job, clq_checkpoint_report **report, clq_error *error);
void clqi_checkpoint_report_set_seconds(clq_checkpoint_report *report, double seconds);

#endif
