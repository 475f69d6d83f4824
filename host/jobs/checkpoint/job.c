#include "jobs/checkpoint/job.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "jobs/checkpoint/journal.h"
#include "jobs/checkpoint/tile.h"
#include "jobs/team.h"

/* What rank 0 tells the others. */
typedef struct briefing {
    clqi_job_identity identity;
    char work[PATH_MAX];
    char staged[PATH_MAX];
} briefing;

clq_status clqi_job_open(clqi_job *job, const char *model, clq_error *error)
{
    job->start_time = clqi_now();
    if (!job->context || !model || (!job->path && !job->options.dry_run))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a context, a model and an output are needed");
    job->notifier = *clqi_context_notifier(job->context);
    if (clqi_team_rank(job->options.team) != 0)
        job->notifier.on_warning = NULL;
    CLQI_TRY(clqi_model_open(model, &job->model, error));
    CLQI_TRY(clqi_side_files_list(&job->model.folder, &job->side_files, error));
    if (job->side_files.left_behind.length)
        clqi_warn(&job->notifier, "these look like other weights, and are neither read nor copied: %s",
                  job->side_files.left_behind.chars);
    const size_t count = job->model.table.count;
    job->layers = calloc(count + 1, sizeof *job->layers);
    if (!job->layers)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        job->layers[i] = (clqi_layer){.override = SIZE_MAX,
                                      .family = i,
                                      .first_fused = i,
                                      .next_fused = CLQI_NO_TENSOR,
                                      .largest_activation = -1};
    for (size_t i = 0; i < job->product_count; i++) {
        clqi_product *product = &job->products[i];
        product->targets = calloc(count + 1, sizeof *product->targets);
        product->shards = calloc(job->model.folder.shard_count, sizeof *product->shards);
        product->metadata = json_pack("{s:s}", "clquant.version", clq_version());
        if (!product->targets || !product->shards || !product->metadata)
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

void clqi_job_close(clqi_job *job)
{
    for (size_t i = 0; i < job->product_count; i++) {
        clqi_product *product = &job->products[i];
        for (size_t j = 0; product->shards && j < job->model.folder.shard_count; j++) {
            free(product->shards[j].name);
            free(product->shards[j].plan.header);
            clqi_tensor_table_free(&product->shards[j].table);
        }
        free(product->shards);
        free(product->targets);
        json_decref(product->metadata);
        json_decref(product->config);
    }
    json_decref(job->side_files.names);
    free(job->layers);
    clqi_model_close(&job->model);
}

/* Bad input has to be mended or ignored, which makes another job; after a mismatch no earlier tile can be trusted. */
bool clqi_job_can_resume(clq_status status)
{
    return status != CLQ_BAD_INPUT && status != CLQ_NOT_FINITE && status != CLQ_MISMATCH;
}

static clq_status open_output(clqi_job *job, clq_error *error)
{
    const clqi_model_folder *folder = &job->model.folder;
    const char **inputs = (const char **)calloc(folder->shard_count + 2, sizeof *inputs);
    if (!inputs)
        return CLQI_OUT_OF_MEMORY(error);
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
    job->has_progress = true; /* until the work folder has been seen */
    const clq_status status = clqi_output_open_folder(job->path, &options, &job->output, error);
    free((void *)inputs);
    return status;
}

static clq_status check_space(clqi_job *job, clq_error *error)
{
    uint64_t bytes = job->product_count * job->side_files.bytes;
    for (size_t i = 0; i < job->product_count; i++) {
        const clqi_product *product = &job->products[i];
        for (size_t j = 0; j < job->model.folder.shard_count; j++)
            bytes += product->shards[j].plan.file_bytes;
        for (size_t j = 0; j < job->model.table.count; j++)
            bytes -= clqi_work_share(job, j, job->layers[j].done, clqi_target_bytes(job, product, j));
    }
    return clqi_output_check_space(&job->output, bytes, error);
}

static clq_status begin(clqi_job *job, briefing *brief, clq_error *error)
{
    CLQI_TRY(open_output(job, error));
    CLQI_TRY(clqi_journal_begin(job, &brief->identity, error));
    CLQI_TRY(clqi_journal_read(job, error));
    for (size_t i = 0; i < job->model.table.count; i++)
        job->resumed_bytes += clqi_work_share(job, i, job->layers[i].done, job->model.sources[i].stored_bytes);
    (void)snprintf(brief->work, sizeof brief->work, "%s", job->output.work);
    (void)snprintf(brief->staged, sizeof brief->staged, "%s", job->output.staged);
    return check_space(job, error);
}

/* The others write into the output that rank 0 holds. */
static clq_status join(clqi_job *job, briefing *brief, const clqi_job_identity *own, clq_error *error)
{
    if (memcmp(own, &brief->identity, sizeof *own) != 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "its input, options or version are not those of rank 0");
    job->output =
        (clqi_output){.path = (char *)job->path, .work = brief->work, .staged = brief->staged, .is_folder = true};
    const clq_status status = clqi_journal_read(job, error);
    if (status == CLQ_IO_ERROR)
        clqi_error_prefix(error, "every process must see the output at the same path");
    return status;
}

static clq_status finish(clqi_job *job, clq_error *error)
{
    const clqi_model *model = &job->model;
    if (clqi_team_count(job->options.team) > 1)
        CLQI_TRY(clqi_journal_read(job, error));
    for (size_t i = 0; i < model->table.count; i++) {
        if (job->layers[i].done != clqi_work_of(job, i).units)
            return CLQI_FAIL(error, CLQ_IO_ERROR, "%s: no process has recorded that it wrote '%s'", job->output.work,
                             model->table.tensors[i].name);
    }
    for (size_t i = 0; i < model->folder.shard_count; i++) {
        clqi_file unchanged = {0};
        CLQI_TRY(clqi_shard_open(&model->folder.shards[i], &unchanged, error));
        clqi_file_close(&unchanged);
    }
    for (size_t i = 0; i < job->product_count; i++)
        CLQI_TRY(clqi_product_finish(job, &job->products[i], error));
    return CLQ_OK;
}

static clq_status convert(clqi_job *job, briefing *brief, clq_checkpoint_report **report, clq_error *error)
{
    const clq_team *team = job->options.team;
    const bool leads = clqi_team_rank(team) == 0;
    const clqi_job_identity identity = brief->identity = clqi_job_identify(job);
    CLQI_TRY(clqi_team_agree(team, leads ? begin(job, brief, error) : CLQ_OK, error));
    CLQI_TRY(clqi_team_broadcast(team, 0, brief, sizeof *brief, error));
    CLQI_TRY(clqi_team_agree(team, leads ? CLQ_OK : join(job, brief, &identity, error), error));
    job->has_progress |= clqi_team_count(team) > 1;
    CLQI_TRY(clqi_team_agree(team, clqi_job_stream(job, error), error));

    /* The report comes before the commit, so that nothing can fail once the output is there. */
    clq_status status = leads ? finish(job, error) : CLQ_OK;
    if (status == CLQ_OK)
        status = clqi_job_report(job, report, error);
    CLQI_TRY(clqi_team_agree(team, status, error));
    return clqi_team_agree(team, leads ? clqi_output_commit(&job->output, error) : CLQ_OK, error);
}

static void close_output(clqi_job *job, clq_status status, clq_error *error)
{
    job->output.keep_work = status != CLQ_OK && job->has_progress && clqi_job_can_resume(status);
    if (job->output.keep_work && job->output.lock.path && status != CLQ_OUTPUT_EXISTS && error) {
        const clq_error cause = *error;
        clqi_error_set(error, status, "%s. The work so far is kept in %s: run the same command to continue",
                       cause.message, job->output.work);
    }
    clqi_output_close(&job->output);
}

clq_status clqi_job_run(clqi_job *job, clq_status planned, clq_checkpoint_report **report, clq_error *error)
{
    CLQI_TRY(clqi_team_agree(job->options.team, planned, error));
    clq_checkpoint_report *made = NULL;
    briefing brief = {0};
    const clq_status status =
        job->options.dry_run ? clqi_job_report(job, &made, error) : convert(job, &brief, &made, error);
    if (clqi_team_rank(job->options.team) == 0)
        close_output(job, status, error);
    if (status == CLQ_OK && report) {
        clqi_report_set_seconds(made, clqi_now() - job->start_time);
        *report = made;
    } else {
        clq_checkpoint_report_destroy(made);
    }
    return status;
}
