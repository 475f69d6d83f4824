/* clq_quantize_checkpoint(), and the choice of who plans it. */
#include "base/float_mode.h"
#include "base/options.h"
#include "io/path.h"
#include "jobs/budget/budget.h"
#include "jobs/checkpoint/folder.h"
#include "jobs/checkpoint/gguf.h"
#include "jobs/checkpoint/recipes.h"

static clq_status check_activations(clq_checkpoint_options *options, bool is_stepwise, clq_error *error)
{
    if ((unsigned)options->activations > CLQ_ACTIVATIONS_STATIC)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown activations %d", (int)options->activations);
    if (options->activation_table && options->activations != CLQ_ACTIVATIONS_NONE)
        options->activations = CLQ_ACTIVATIONS_STATIC;
    if (options->activation_table ? options->activations != CLQ_ACTIVATIONS_STATIC
                                  : options->activations == CLQ_ACTIVATIONS_STATIC && !is_stepwise)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "static activations and a calibration table go together");
    return CLQ_OK;
}

clq_status clqi_plan_quantization(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    CLQI_TRY(clqi_take_recipe(job, error));
    job->writes_gguf = job->recipe.root && !job->path ? clqi_has_gguf_recipe(job)
                       : job->recipe.root             ? clqi_path_has_suffix(job->path, ".gguf")
                                                      : clqi_asks_for_gguf(job);
    CLQI_TRY(clqi_check_recipe_container(job, error));
    if (job->writes_gguf) {
        CLQI_TRY(clqi_plan_gguf(job, model, error));
    } else {
        CLQI_TRY(clqi_refuse_gguf_options(&job->options, error));
        CLQI_TRY(check_activations(&job->options, job->is_stepwise, error));
        CLQI_TRY((job->recipe.root ? clqi_plan_folder_by_recipe : clqi_plan_folders)(job, model, error));
    }
    return job->purpose == CLQI_DRAFTS ? CLQ_OK : clqi_save_recipe(job, false, error);
}

static clq_status quantize(clqi_checkpoint_job *job, const char *model, clq_checkpoint_report **report,
                           clq_error *error)
{
    if (job->options.sizes)
        return clqi_quantize_to_sizes(job->runner.context, model, job->path, &job->options, report, error);
    CLQI_TRY(clqi_checkpoint_begin(job, clqi_plan_quantization(job, model, error), error));
    return clqi_checkpoint_finish(job, report, error);
}

clq_status clq_quantize_checkpoint(clq_context *context, const char *model, const char *output,
                                   const clq_checkpoint_options *options, clq_checkpoint_report **report,
                                   clq_error *error)
{
    if (report)
        *report = NULL;
    clqi_checkpoint_job job = {.path = output, .runner.context = context};
    CLQI_TRY(clqi_options_read(options, &job.options, sizeof job.options, error));
    CLQI_TRY(clqi_team_check(job.options.team, error));
    const fenv_t callers_mode = clqi_float_mode_reset();
    const clq_status status = quantize(&job, model, report, error);
    clqi_float_mode_restore(&callers_mode);
    clqi_checkpoint_close(&job, status, error);
    return status;
}
