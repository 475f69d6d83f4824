#include "jobs/checkpoint/schedule.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "jobs/team.h"

/* Each shard goes to the process with the least so far. Whole shards, since network file systems do not promise that
 * two machines can write one file. */
static clq_status divide_shards(clqi_schedule *schedule, clq_error *error)
{
    const clqi_model_folder *folder = &schedule->job->model.folder;
    const clq_team *team = schedule->job->options.team;
    uint64_t *loads = calloc(clqi_team_count(team), sizeof *loads);
    if (!loads)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t shard = 0; shard < folder->shard_count; shard++) {
        uint32_t rank = 0;
        for (uint32_t other = 1; other < clqi_team_count(team); other++)
            rank = loads[other] < loads[rank] ? other : rank;
        loads[rank] += folder->shards[shard].size;
        schedule->is_mine[shard] = rank == clqi_team_rank(team);
    }
    free(loads);
    return CLQ_OK;
}

clq_status clqi_schedule_make(const clqi_job *job, uint64_t tile_bytes, clqi_schedule *schedule, clq_error *error)
{
    const size_t count = job->model.table.count;
    *schedule = (clqi_schedule){
        .job = job,
        .tile_bytes = tile_bytes,
        .is_mine = calloc(job->model.folder.shard_count, sizeof(bool)),
        .starts = calloc(count + 1, sizeof(uint64_t)),
        .measurements = calloc(count + 1, sizeof(clqi_measurement)),
        .measured = CLQI_NO_TENSOR,
    };
    if (!schedule->is_mine || !schedule->starts || !schedule->measurements)
        return CLQI_OUT_OF_MEMORY(error);
    CLQI_TRY(divide_shards(schedule, error));
    for (size_t i = 0; i < count; i++) {
        const clqi_work work = clqi_work_of(job, i);
        const uint64_t tile_units = clqi_work_tile_units(&work, tile_bytes), bytes = job->model.sources[i].stored_bytes;
        const bool is_mine = schedule->is_mine[job->products[0].targets[i].shard];
        schedule->starts[i] = is_mine ? job->layers[i].done : work.units;
        /* Of any tensor, since another process's may have to be measured. */
        schedule->largest_tile = clqi_max(schedule->largest_tile, tile_units * work.unit_bytes);
        if (!is_mine || work.units == 0)
            continue;
        schedule->tile_count += clqi_divide_up(work.units - schedule->starts[i], tile_units);
        schedule->total_bytes += bytes;
        schedule->resumed_bytes += clqi_work_share(job, i, job->layers[i].done, bytes);
    }
    return CLQ_OK;
}

void clqi_schedule_free(clqi_schedule *schedule)
{
    free(schedule->is_mine);
    free(schedule->starts);
    free(schedule->measurements);
}

/* Takes the tile at `*start`, and moves that on. True if it was the tensor's last. */
static bool cut_tile(const clqi_schedule *schedule, size_t tensor, uint64_t *start, clqi_tile *tile)
{
    const clqi_work work = clqi_work_of(schedule->job, tensor);
    const uint64_t count = clqi_min(work.units - *start, clqi_work_tile_units(&work, schedule->tile_bytes));
    *tile = (clqi_tile){.tensor = tensor, .first = *start, .count = count};
    *start += count;
    return *start == work.units;
}

clqi_schedule_answer clqi_schedule_next(clqi_schedule *schedule, clqi_tile *tile)
{
    const clqi_job *job = schedule->job;
    while (schedule->tensor < job->model.table.count &&
           schedule->starts[schedule->tensor] == clqi_work_of(job, schedule->tensor).units)
        schedule->tensor++;
    if (schedule->tensor == job->model.table.count)
        return CLQI_SCHEDULE_END;

    const size_t first_fused = job->layers[schedule->tensor].first_fused;
    clqi_measurement *measurement = &schedule->measurements[first_fused];
    if (!measurement->has_begun && clqi_work_of(job, schedule->tensor).needs_largest) {
        measurement->has_begun = true;
        schedule->measured = first_fused;
    }
    if (schedule->measured != CLQI_NO_TENSOR) {
        if (cut_tile(schedule, schedule->measured, &schedule->measured_rows, tile)) {
            schedule->measured = job->layers[schedule->measured].next_fused;
            schedule->measured_rows = 0;
        }
        tile->measures = true;
        measurement->running_tiles++;
        return CLQI_SCHEDULE_TILE;
    }
    if (measurement->running_tiles)
        return CLQI_SCHEDULE_WAIT;
    cut_tile(schedule, schedule->tensor, &schedule->starts[schedule->tensor], tile);
    tile->largest = measurement->largest;
    return CLQI_SCHEDULE_TILE;
}

void clqi_schedule_finish(clqi_schedule *schedule, const clqi_tile *tile)
{
    if (!tile->measures)
        return;
    clqi_measurement *measurement = &schedule->measurements[schedule->job->layers[tile->tensor].first_fused];
    measurement->largest = fmaxf(measurement->largest, tile->largest);
    measurement->running_tiles--;
}
