#include "jobs/checkpoint/job.h"

#include <stdlib.h>

#include "base/clock.h"
#include "jobs/sources.h"
#include "ops/context.h"

clq_status clqi_checkpoint_open(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    clqi_runner *runner = &job->runner;
    job->start_time = clqi_now();
    if (!runner->context || !model || (!job->path && !job->options.dry_run))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a context, a model and an output are needed");
    runner->notifier = *clqi_context_notifier(runner->context);
    if (clqi_team_rank(job->options.team) != 0)
        runner->notifier.on_warning = NULL;
    CLQI_TRY(clqi_open_model(model, &job->source, error));
    runner->work.source = job->source;
    if (job->source->model.dropped_scale)
        clqi_warn(&runner->notifier, "the model's %zu scales of activations and caches, such as '%s', are dropped",
                  job->source->model.dropped_scale_count, job->source->model.dropped_scale);
    CLQI_TRY(clqi_side_files_list(&job->source->model.folder, &job->side_files, error));
    clqi_side_files_warn(&job->side_files, &runner->notifier);
    return CLQ_OK;
}

clq_status clqi_checkpoint_begin(clqi_checkpoint_job *job, clq_status planned, clq_error *error)
{
    clqi_runner *runner = &job->runner;
    runner->team = job->options.team;
    runner->tile_bytes = job->options.tile_bytes;
    const char **inputs = NULL;
    if (planned == CLQ_OK) {
        inputs = (const char **)calloc(job->source->model.folder.shard_count + 2, sizeof *inputs);
        planned = inputs ? clqi_runner_start(runner, error) : CLQI_OUT_OF_MEMORY(error);
    }
    clq_status status = clqi_team_agree(runner->team, planned, error);
    if (status == CLQ_OK && inputs && (!job->options.dry_run || (job->is_stepwise && job->path))) {
        const clqi_model_folder *folder = &job->source->model.folder;
        inputs[0] = folder->path;
        inputs[1] = job->options.activation_table;
        for (size_t i = 0; i < folder->shard_count; i++)
            inputs[i + 2] = folder->shards[i].path;
        const clqi_output_options options = {
            .force = job->options.force,
            .resume = true,
            .inputs = inputs,
            .input_count = folder->shard_count + 2,
            .replaces_folder_with = ".safetensors",
        };
        status = job->options.dry_run ? clqi_output_check(job->path, true, &options, error)
                                      : clqi_runner_stage(runner, job->path, true, &options, error);
    }
    free((void *)inputs);
    return status;
}

clq_status clqi_checkpoint_finish(clqi_checkpoint_job *job, clq_checkpoint_report **report, clq_error *error)
{
    clqi_runner *runner = &job->runner;
    if (!job->options.dry_run) {
        CLQI_TRY(clqi_runner_run(runner, NULL, 0, &clqi_round_to_nearest, error));
        CLQI_TRY(clqi_runner_finish(runner, error));
    }
    /* The report comes before the commit, so that nothing can fail once the output is there. */
    clq_checkpoint_report *made = NULL;
    clq_status status = clqi_team_agree(runner->team, clqi_checkpoint_report_make(job, &made, error), error);
    if (status == CLQ_OK && !job->options.dry_run)
        status = clqi_runner_commit(runner, error);
    if (status == CLQ_OK && report) {
        clqi_checkpoint_report_set_seconds(made, clqi_now() - job->start_time);
        *report = made;
    } else {
        clq_checkpoint_report_destroy(made);
    }
    return status;
}

void clqi_checkpoint_close(clqi_checkpoint_job *job, clq_status status, clq_error *error)
{
    clqi_runner_close(&job->runner, status, error);
    for (size_t i = 0; i < CLQI_MAX_OUTPUTS; i++)
        clqi_plan_free(&job->plans[i]);
    json_decref(job->side_files.names);
    json_decref(job->calibration);
    clqi_source_close(job->source);
}
