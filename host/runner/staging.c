/* The life of a runner's output, from locking it to moving it into place. Rank 0 holds it, and the others write into
 * it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "runner/runner.h"

static bool leads(const clqi_runner *runner)
{
    return clqi_team_rank(runner->team) == 0;
}

/* Each file goes to the process with the least so far. Network file systems do not promise that two machines can write
 * one file, so a team's outputs must divide their tensors among files alike. */
static clq_status divide_files(clqi_runner *runner, clq_error *error)
{
    const clqi_sink *sink = runner->work.sinks[0];
    const uint32_t members = clqi_team_count(runner->team);
    uint64_t *loads = calloc(members + sink->file_count + 1, sizeof *loads);
    if (!loads)
        return CLQI_OUT_OF_MEMORY(error);
    uint64_t *owners = loads + members;
    for (size_t file = 0; file < sink->file_count; file++) {
        for (uint32_t rank = 1; rank < members; rank++)
            owners[file] = loads[rank] < loads[owners[file]] ? rank : owners[file];
        loads[owners[file]] += sink->files[file].bytes;
    }
    for (size_t i = 0; i < sink->plan->model->table.count; i++)
        runner->work.states[i].is_mine = owners[sink->placements[i].file] == clqi_team_rank(runner->team);
    free(loads);
    return CLQ_OK;
}

static void count_bytes(clqi_runner *runner)
{
    const clqi_model *model = &runner->work.source->model;
    runner->resumed_bytes = runner->done_bytes = runner->total_bytes = 0;
    for (size_t i = 0; i < model->table.count; i++) {
        const uint64_t done = clqi_work_share(&runner->work, i, model->infos[i].stored_bytes);
        runner->resumed_bytes += runner->work.states[i].done ? done : 0;
        runner->done_bytes += runner->work.states[i].is_mine ? done : 0;
        runner->total_bytes += runner->work.states[i].is_mine ? model->infos[i].stored_bytes : 0;
    }
}

clq_status clqi_runner_start(clqi_runner *runner, clq_error *error)
{
    for (size_t i = 0; i < runner->work.sink_count; i++)
        runner->work.sinks[i]->output = &runner->output;
    CLQI_TRY(clqi_work_start(&runner->work, error));
    CLQI_TRY(divide_files(runner, error));
    count_bytes(runner);
    return CLQ_OK;
}

static clq_status check_space(const clqi_runner *runner, clq_error *error)
{
    const clqi_work *work = &runner->work;
    uint64_t bytes = 0;
    for (clqi_sink *const *sink = work->sinks; sink < work->sinks + work->sink_count; sink++) {
        bytes = clqi_add(bytes, (*sink)->other_bytes);
        for (size_t i = 0; i < (*sink)->file_count; i++)
            bytes = clqi_add(bytes, (*sink)->files[i].bytes);
        for (size_t i = 0; i < work->source->model.table.count; i++)
            bytes -= clqi_work_share(work, i, (*sink)->placements[i].bytes);
    }
    return clqi_output_check_space(&runner->output, bytes, error);
}

static clq_status lead(clqi_runner *runner, const char *path, bool is_folder, const clqi_output_options *options,
                       clq_error *error)
{
    CLQI_TRY((is_folder ? clqi_output_open_folder : clqi_output_open_file)(path, options, &runner->output, error));
    (void)snprintf(runner->briefing.work, PATH_MAX, "%s", runner->output.work);
    (void)snprintf(runner->briefing.staged, PATH_MAX, "%s", runner->output.staged);
    if (!options->resume) {
        bool were_sized = false;
        CLQI_TRY(check_space(runner, error));
        return clqi_size_files(&runner->work, true, &were_sized, error);
    }
    CLQI_TRY(clqi_journal_begin(&runner->journal, options->force, &runner->notifier, error));
    CLQI_TRY(clqi_journal_read(&runner->journal, error));
    return check_space(runner, error);
}

static clq_status follow(clqi_runner *runner, const char *path, bool is_folder, clq_error *error)
{
    if (memcmp(&runner->journal.identity, &runner->briefing.identity, sizeof runner->briefing.identity) != 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "its input, options or version are not those of rank 0");
    runner->output = (clqi_output){
        .path = (char *)path, .work = runner->briefing.work, .staged = runner->briefing.staged, .is_folder = is_folder};
    const clq_status status = clqi_journal_read(&runner->journal, error);
    if (status == CLQ_IO_ERROR)
        clqi_error_prefix(error, "every process must see the output at the same path");
    return status;
}

clq_status clqi_runner_stage(clqi_runner *runner, const char *path, bool is_folder, const clqi_output_options *options,
                             clq_error *error)
{
    const clq_team *team = runner->team;
    /* Until the work folder has been seen, it may hold progress. */
    if (options->resume)
        runner->journal =
            (clqi_journal){&runner->work, &runner->output, clqi_team_rank(team), clqi_identify(&runner->work), true};
    runner->briefing.identity = runner->journal.identity;
    CLQI_TRY(clqi_team_agree(team, leads(runner) ? lead(runner, path, is_folder, options, error) : CLQ_OK, error));
    CLQI_TRY(clqi_team_broadcast(team, 0, &runner->briefing, sizeof runner->briefing, error));
    CLQI_TRY(clqi_team_agree(team, leads(runner) ? CLQ_OK : follow(runner, path, is_folder, error), error));
    runner->journal.has_progress |= clqi_team_count(team) > 1;
    count_bytes(runner);
    return CLQ_OK;
}

static clq_status finish_sink(const clqi_sink *sink, clq_error *error)
{
    clqi_tile_writer writer = {.sink = sink};
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < sink->file_count && status == CLQ_OK; i++)
        status = clqi_sink_write(&writer, i, 0, sink->files[i].header, sink->files[i].header_bytes, error);
    if (status == CLQ_OK && sink->container->finish)
        status = sink->container->finish(&writer, error);
    clqi_tile_writer_close(&writer);
    return status;
}

static clq_status finish(clqi_runner *runner, clq_error *error)
{
    const clqi_model *model = &runner->work.source->model;
    if (clqi_team_count(runner->team) > 1)
        CLQI_TRY(clqi_journal_read(&runner->journal, error));
    for (size_t i = 0; i < model->table.count; i++) {
        if (runner->work.states[i].done != runner->work.states[i].total)
            return CLQI_FAIL(error, CLQ_IO_ERROR, "%s: no process has recorded that it wrote '%s'", runner->output.work,
                             model->table.tensors[i].name);
    }
    for (size_t i = 0; i < model->folder.shard_count; i++) {
        clqi_file unchanged = {0};
        CLQI_TRY(clqi_shard_open(&model->folder.shards[i], &unchanged, error));
        clqi_file_close(&unchanged);
    }
    for (size_t i = 0; i < runner->work.sink_count; i++)
        CLQI_TRY(finish_sink(runner->work.sinks[i], error));
    return CLQ_OK;
}

clq_status clqi_runner_finish(clqi_runner *runner, clq_error *error)
{
    return clqi_team_agree(runner->team, leads(runner) ? finish(runner, error) : CLQ_OK, error);
}

clq_status clqi_runner_commit(clqi_runner *runner, clq_error *error)
{
    return clqi_team_agree(runner->team, leads(runner) ? clqi_output_commit(&runner->output, error) : CLQ_OK, error);
}

void clqi_runner_close(clqi_runner *runner, clq_status status, clq_error *error)
{
    clqi_output *output = &runner->output;
    output->keep_work = status != CLQ_OK && runner->journal.has_progress && clqi_can_resume(status);
    if (output->keep_work && output->lock.path && status != CLQ_OUTPUT_EXISTS && error) {
        const clq_error cause = *error;
        clqi_error_set(error, status, "%s. The work so far is kept in %s: run the same command to continue",
                       cause.message, output->work);
    }
    if (leads(runner))
        clqi_output_close(output);
    clqi_work_free(&runner->work);
}
