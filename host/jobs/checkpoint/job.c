#include "jobs/checkpoint/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/options.h"
#include "io/json.h"
#include "jobs/checkpoint/recipes.h"
#include "jobs/sources.h"
#include "ops/context.h"

enum {
    OTHER_INPUTS = 4, /* beside the shards */
};

clq_status clqi_checkpoint_start(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    clqi_runner *runner = &job->runner;
    job->start_time = clqi_now();
    if (!runner->context || !model || (!job->path && !job->options.dry_run))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a context, a model and an output are needed");
    runner->notifier = *clqi_context_notifier(runner->context);
    if (clqi_team_rank(job->options.team) != 0)
        runner->notifier.on_warning = NULL;
    job->draft_notifier = runner->notifier;
    if (job->purpose != CLQI_WRITES)
        runner->notifier.on_warning = NULL;
    return CLQ_OK;
}

const clqi_notifier *clqi_draft_notifier(const clqi_checkpoint_job *job)
{
    return job->purpose == CLQI_DRAFTS ? &job->draft_notifier : &job->runner.notifier;
}

clq_status clqi_checkpoint_make_stepwise(clqi_checkpoint_job *job, const clq_job_options *given, clq_error *error)
{
    clq_job_options options;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    job->is_stepwise = true;
    job->has_fp8_cache = options.fp8_kv_cache;
    if (options.recipe)
        CLQI_TRY(clqi_recipe_parse(options.recipe, &job->recipe, error));
    if (!options.calibration ||
        clqi_json_parse_strict(options.calibration, strlen(options.calibration), &job->calibration, error) == CLQ_OK)
        return CLQ_OK;
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the description of the calibration is not a JSON object");
}

clq_status clqi_checkpoint_open(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    clqi_runner *runner = &job->runner;
    CLQI_TRY(clqi_checkpoint_start(job, model, error));
    CLQI_TRY(clqi_open_model(model, &job->source, error));
    runner->work.source = job->source;
    if (job->source->model.dropped_scale)
        clqi_warn(&runner->notifier, "the model's %zu scales of activations and caches, such as '%s', are dropped",
                  job->source->model.dropped_scale_count, job->source->model.dropped_scale);
    if (clqi_is_gguf(model))
        clqi_warn(&runner->notifier, "%s: its tokenizer is not converted; copy the original model's into the output",
                  model);
    CLQI_TRY(clqi_side_files_list(&job->source->model.folder, &job->side_files, error));
    clqi_side_files_warn(&job->side_files, &runner->notifier);
    return CLQ_OK;
}

/* The options point into `paths`, which the caller frees. */
static clq_status describe_output(const clqi_checkpoint_job *job, const char ***paths, clqi_output_options *options,
                                  clq_error *error)
{
    const clqi_model_folder *folder = &job->source->model.folder;
    const clqi_work *work = &job->runner.work;
    size_t count = folder->shard_count + OTHER_INPUTS;
    for (size_t i = 0; i < work->sink_count; i++)
        count += work->sinks[i]->file_count;
    const char **next = *paths = (const char **)calloc(count, sizeof *next);
    if (!next)
        return CLQI_OUT_OF_MEMORY(error);
    *options = (clqi_output_options){
        .force = job->options.force,
        .resume = true,
        .inputs = next,
        .input_count = folder->shard_count + OTHER_INPUTS,
        .replaces_folder_with = ".safetensors",
        .loose_files = next + folder->shard_count + OTHER_INPUTS,
    };
    *next++ = folder->path;
    *next++ = job->options.activation_table;
    *next++ = job->options.imatrix;
    *next++ = job->options.recipe;
    for (size_t i = 0; i < folder->shard_count; i++)
        *next++ = folder->shards[i].path;
    for (size_t i = 0; i < work->sink_count && job->writes_gguf; i++) {
        for (size_t j = 0; j < work->sinks[i]->file_count && work->sinks[i]->files[j].name; j++)
            next[options->loose_file_count++] = work->sinks[i]->files[j].name;
    }
    return CLQ_OK;
}

clq_status clqi_checkpoint_check_output(const clqi_checkpoint_job *job, clq_error *error)
{
    const char **paths = NULL;
    clqi_output_options options = {0};
    clq_status status = describe_output(job, &paths, &options, error);
    if (status == CLQ_OK)
        status = clqi_output_check(job->path, !job->writes_gguf || options.loose_file_count, &options, error);
    free((void *)paths);
    return status;
}

/* A calibration's activations depend on the whole config, and a GGUF header does not say what clquant wrote it. */
static clq_status make_fingerprint(clqi_checkpoint_job *job, clq_error *error)
{
    json_t *facts = json_pack("[s, O?]", clq_version(), job->source->model.folder.config);
    const clq_status status =
        facts ? clqi_json_format(facts, 0, &job->runner.work.fingerprint, NULL, error) : CLQI_OUT_OF_MEMORY(error);
    json_decref(facts);
    return status;
}

clq_status clqi_checkpoint_begin(clqi_checkpoint_job *job, clq_status planned, clq_error *error)
{
    clqi_runner *runner = &job->runner;
    runner->team = job->options.team;
    runner->tile_bytes = job->options.tile_bytes;
    const char **paths = NULL;
    clqi_output_options options = {0};
    if (planned == CLQ_OK)
        planned = describe_output(job, &paths, &options, error);
    if (planned == CLQ_OK && (job->is_stepwise || job->writes_gguf))
        planned = make_fingerprint(job, error);
    if (planned == CLQ_OK)
        planned = clqi_runner_start(runner, error);
    clq_status status = clqi_team_agree(runner->team, planned, error);
    const bool is_folder = !job->writes_gguf || options.loose_file_count;
    if (status == CLQ_OK && paths && (!job->options.dry_run || (job->is_stepwise && job->path)))
        status = job->options.dry_run ? clqi_output_check(job->path, is_folder, &options, error)
                                      : clqi_runner_stage(runner, job->path, is_folder, &options, error);
    free((void *)paths);
    return status;
}

clq_status clqi_checkpoint_finish(clqi_checkpoint_job *job, clq_checkpoint_report **report, clq_error *error)
{
    clqi_runner *runner = &job->runner;
    if (!job->options.dry_run) {
        CLQI_TRY(clqi_runner_run(runner, NULL, 0, &clqi_round_to_nearest, error));
        CLQI_TRY(clqi_runner_finish(runner, error));
    }
    CLQI_TRY(clqi_team_agree(runner->team, clqi_save_recipe(job, true, error), error));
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
    clqi_recipe_free(&job->recipe);
    clqi_imatrix_free(&job->imatrix);
    clqi_source_close(job->source);
}
