/* clq_job: a checkpoint job whose caller says which tensors to write next, and with what rounding. */
#include "clquant/job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/options.h"
#include "encode/feedback.h"
#include "jobs/checkpoint/importances.h"
#include "jobs/model.h"
#include "ops/context.h"
#include "plan/requests.h"

struct clq_job {
    clqi_checkpoint_job checkpoint;
    char *path;
    char *imatrix_path, *recipe_path; /* to save to */
    clq_model model;
    clq_job_tensor *tensors;
    clq_status failure; /* of a run or of finishing, after which the job can only be closed */
    bool is_over;
};

static void update_tensor(clq_job *job, size_t index)
{
    const clqi_choice *choice = &job->checkpoint.plans[0].choices[index];
    const clqi_tensor_state *state = &job->checkpoint.runner.work.states[index];
    job->tensors[index] = (clq_job_tensor){
        .name = job->model.tensors[index].name,
        .format = choice->format ? &choice->format->options : NULL,
        .activations = choice->format ? choice->format->activations : CLQ_ACTIVATIONS_NONE,
        .needs_cache_amax = choice->has_cache_scale,
        .is_done = state->done == state->total,
    };
}

static clq_status copy_path(const char **path, char **copy, clq_error *error)
{
    if (!*path)
        return CLQ_OK;
    *path = *copy = strdup(*path);
    return *copy ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static clq_status read_options(clq_job *job, const clq_checkpoint_options *given_checkpoint,
                               const clq_job_options *given, clq_error *error)
{
    clqi_checkpoint_job *checkpoint = &job->checkpoint;
    CLQI_TRY(clqi_options_read(given_checkpoint, &checkpoint->options, sizeof checkpoint->options, error));
    const char *schemes = checkpoint->options.sizes ? NULL : checkpoint->options.scheme;
    if (checkpoint->options.team || (schemes && strchr(schemes, ',')))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a calibrated job makes one scheme, in one process");
    CLQI_TRY(copy_path(&checkpoint->options.save_imatrix, &job->imatrix_path, error));
    CLQI_TRY(copy_path(&checkpoint->options.save_recipe, &job->recipe_path, error));
    return clqi_checkpoint_make_stepwise(checkpoint, given, error);
}

static clq_status open_job(clq_job *job, const char *model, clq_error *error)
{
    clqi_checkpoint_job *checkpoint = &job->checkpoint;
    CLQI_TRY(clqi_checkpoint_begin(checkpoint, clqi_plan_quantization(checkpoint, model, error), error));
    CLQI_TRY(clqi_model_view_open(&job->model, checkpoint->source, checkpoint->runner.context, error));
    const size_t count = checkpoint->source->model.table.count;
    job->tensors = calloc(count + 1, sizeof *job->tensors);
    if (!job->tensors)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        update_tensor(job, i);
    /* The caller reports progress itself, since writing is a small part of its work. */
    checkpoint->runner.notifier.on_progress = NULL;
    return CLQ_OK;
}

clq_status clq_job_open(clq_context *context, const char *model, const char *output,
                        const clq_checkpoint_options *checkpoint, const clq_job_options *options, clq_job **job,
                        clq_error *error)
{
    if (!job)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is nowhere to put the job");
    clq_job *made = *job = calloc(1, sizeof *made);
    if (!made)
        return CLQI_OUT_OF_MEMORY(error);
    made->checkpoint.runner.context = context;
    made->checkpoint.path = made->path = output ? strdup(output) : NULL;
    clq_status status =
        output && !made->path ? CLQI_OUT_OF_MEMORY(error) : read_options(made, checkpoint, options, error);
    const fenv_t callers_mode = clqi_float_mode_reset();
    if (status == CLQ_OK)
        status = open_job(made, model, error);
    clqi_float_mode_restore(&callers_mode);
    if (status != CLQ_OK) {
        clq_job_close(made);
        *job = NULL;
    }
    return status;
}

void clq_job_close(clq_job *job)
{
    if (!job)
        return;
    clqi_model_view_close(&job->model);
    clqi_checkpoint_close(&job->checkpoint, job->is_over ? job->failure : CLQ_CANCELLED, NULL);
    free(job->tensors);
    free(job->path);
    free(job->imatrix_path);
    free(job->recipe_path);
    free(job);
}

clq_model *clq_job_model(clq_job *job)
{
    return job ? &job->model : NULL;
}

const clq_job_tensor *clq_job_tensor_at(const clq_job *job, size_t index)
{
    return job && clq_model_tensor_at(&job->model, index) ? &job->tensors[index] : NULL;
}

const clq_job_tensor *clq_job_find(const clq_job *job, const char *name)
{
    return job && name ? clq_job_tensor_at(job, clqi_model_find(&job->checkpoint.source->model, name)) : NULL;
}

static clq_status check_open(const clq_job *job, bool needs_output, clq_error *error)
{
    if (!job || job->is_over)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the job is NULL, finished or has failed");
    if (needs_output && job->checkpoint.options.dry_run)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a dry run writes nothing");
    return CLQ_OK;
}

static clq_status find_stage(const clq_job *job, const char *const *names, const clq_rounding *rounding, size_t *stage,
                             clq_error *error)
{
    for (size_t i = 0; names[i]; i++) {
        CLQI_TRY(clqi_model_view_find(&job->model, names[i], &stage[i], error));
        const clq_model_tensor *tensor = &job->model.tensors[stage[i]];
        const uint64_t inputs = rounding ? clq_rounding_describe(rounding)->inputs : 0;
        if (rounding && (tensor->rank != 2 || tensor->shape[1] != inputs))
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' is not a matrix with the rounding's %llu inputs",
                             names[i], (unsigned long long)inputs);
        for (size_t j = 0; j < i; j++) {
            if (stage[j] == stage[i])
                return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' is named twice", names[i]);
        }
    }
    return CLQ_OK;
}

clq_status clq_job_run(clq_job *job, const char *const *names, const clq_rounding *rounding, clq_error *error)
{
    CLQI_TRY(check_open(job, true, error));
    size_t count = 0;
    while (names && names[count])
        count++;
    size_t *stage = calloc(count + 1, sizeof *stage);
    clq_status status = !stage  ? CLQI_OUT_OF_MEMORY(error)
                        : count ? find_stage(job, names, rounding, stage, error)
                                : CLQ_OK;
    if (status == CLQ_OK) {
        const clqi_feedback_encoder feedback = clqi_feedback_encoder_of(rounding, stage);
        const fenv_t callers_mode = clqi_float_mode_reset();
        status = job->failure = clqi_runner_run(&job->checkpoint.runner, stage, count,
                                                rounding ? &feedback.base : &clqi_round_to_nearest, error);
        clqi_float_mode_restore(&callers_mode);
        job->is_over = status != CLQ_OK;
        for (size_t i = 0; i < count; i++)
            update_tensor(job, stage[i]);
    }
    free(stage);
    return status;
}

clq_status clq_job_read_written(clq_job *job, const char *name, const clq_tensor *values, clq_error *error)
{
    size_t tensor = 0;
    CLQI_TRY(check_open(job, true, error));
    CLQI_TRY(clqi_model_view_check_read(&job->model, name, values, &tensor, error));
    if (!job->tensors[tensor].format)
        return clq_model_read(&job->model, name, values, error);
    if (!job->tensors[tensor].is_done)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' has not been written yet", name);
    const clqi_sink *sink = job->checkpoint.runner.work.sinks[0];
    clqi_reader reader = {.context = job->checkpoint.runner.context};
    clq_status status = clqi_sink_open_file(sink, sink->placements[tensor].file, &reader.file, error);
    if (status == CLQ_OK)
        status = sink->container->read_back(sink, &reader, tensor, values, error);
    clqi_reader_close(&reader);
    return status;
}

static clq_status set_amax(clq_job *job, const char *name, float amax, bool is_of_cache, clq_error *error)
{
    size_t tensor = 0;
    CLQI_TRY(check_open(job, false, error));
    CLQI_TRY(clqi_model_view_find(&job->model, name, &tensor, error));
    if (!isfinite(amax) || amax < 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the amax for '%s' is %g", name, amax);
    clqi_choice *choice = &job->checkpoint.plans[0].choices[tensor];
    *(is_of_cache ? &choice->cache_amax : &choice->input_amax) = amax;
    return CLQ_OK;
}

clq_status clq_job_set_input_amax(clq_job *job, const char *name, float amax, clq_error *error)
{
    return set_amax(job, name, amax, false, error);
}

clq_status clq_job_set_cache_amax(clq_job *job, const char *name, float amax, clq_error *error)
{
    return set_amax(job, name, amax, true, error);
}

clq_status clq_job_set_importances(clq_job *job, const char *name, const clq_tensor *mean_squares, uint64_t tokens,
                                   clq_error *error)
{
    size_t tensor = 0;
    CLQI_TRY(check_open(job, false, error));
    CLQI_TRY(clqi_model_view_find(&job->model, name, &tensor, error));
    return clqi_set_importances(&job->checkpoint, tensor, mean_squares, tokens, error);
}

clq_status clq_job_save_importances(clq_job *job, clq_error *error)
{
    CLQI_TRY(check_open(job, true, error));
    return clqi_save_importances(&job->checkpoint, error);
}

/* An output that records a calibration must not lack it in silence. */
static void warn_of_uncalibrated(const clq_job *job)
{
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; clq_job_tensor_at(job, i); i++) {
        if (job->tensors[i].format && !job->tensors[i].is_done && count++ == 0)
            first = job->tensors[i].name;
    }
    if (first && job->checkpoint.calibration)
        clqi_warn(&job->checkpoint.runner.notifier,
                  "calibration did not reach %zu of the matrices, such as %s, so they are rounded without data", count,
                  first);
}

clq_status clq_job_finish(clq_job *job, clq_checkpoint_report **report, clq_error *error)
{
    if (report)
        *report = NULL;
    CLQI_TRY(check_open(job, false, error));
    if (!job->checkpoint.options.dry_run) {
        CLQI_TRY(clqi_plan_check_activations(&job->checkpoint.plans[0], "the calibration", error));
        warn_of_uncalibrated(job);
    }
    job->checkpoint.runner.notifier.on_progress = clqi_context_notifier(job->checkpoint.runner.context)->on_progress;
    const fenv_t callers_mode = clqi_float_mode_reset();
    job->failure = clqi_checkpoint_finish(&job->checkpoint, report, error);
    clqi_float_mode_restore(&callers_mode);
    job->is_over = true;
    return job->failure;
}
