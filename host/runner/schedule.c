#include "runner/schedule.h"

#include <math.h>

#include "base/tensor.h"

static void cut_task(const clqi_schedule *schedule, size_t tensor, uint64_t first, clqi_task *task)
{
    *task = (clqi_task){.cut = clqi_work_cut(schedule->work, tensor, schedule->tile_bytes, schedule->needs_whole_rows)};
    const clq_tensor shape = clqi_cut_tile(&task->cut, first, schedule->tile_bytes);
    task->tile = (clqi_tile){tensor, first, clqi_tensor_count(&shape)};
}

static clqi_tile whole_tensor(const clqi_work *work, size_t tensor)
{
    return (clqi_tile){tensor, 0, tensor == CLQI_NO_TENSOR ? 0 : work->states[tensor].total};
}

static clqi_schedule_answer next_survey(clqi_schedule *schedule, clqi_task *task)
{
    clqi_tile *left = &schedule->survey;
    cut_task(schedule, left->tensor, left->first, task);
    task->surveys = true;
    left->first += task->tile.count;
    left->count -= task->tile.count;
    if (!left->count && schedule->set_amax)
        *left = whole_tensor(schedule->work, schedule->work->source->model.infos[left->tensor].next_fused);
    schedule->running_surveys++;
    return CLQI_SCHEDULE_TASK;
}

clqi_schedule_answer clqi_schedule_next(clqi_schedule *schedule, clqi_task *task)
{
    if (schedule->survey.count)
        return next_survey(schedule, task);
    if (schedule->running_surveys)
        return CLQI_SCHEDULE_WAIT;
    if (schedule->position == schedule->count)
        return CLQI_SCHEDULE_END;
    clqi_work *work = schedule->work;
    const size_t tensor = schedule->tensors[schedule->position];
    const size_t first_fused = work->source->model.infos[tensor].first_fused;
    if (!schedule->has_begun) {
        schedule->has_begun = true;
        schedule->next = work->states[tensor].done;
        schedule->span_end = 0;
    }
    cut_task(schedule, tensor, schedule->next, task);
    if (task->cut.needs_amax && work->states[first_fused].set_amax < 0) {
        schedule->set_amax = &work->states[first_fused].set_amax;
        *schedule->set_amax = 0;
        schedule->survey = whole_tensor(work, first_fused);
        return next_survey(schedule, task);
    }
    if (task->cut.span && schedule->next >= schedule->span_end) {
        schedule->set_amax = NULL;
        schedule->span_extremes[0] = schedule->span_extremes[1] = 0;
        schedule->survey = (clqi_tile){tensor, schedule->next - schedule->next % task->cut.span, task->cut.span};
        schedule->span_end = schedule->survey.first + task->cut.span;
        return next_survey(schedule, task);
    }
    task->set_amax = work->states[first_fused].set_amax;
    task->extremes[0] = schedule->span_extremes[0];
    task->extremes[1] = schedule->span_extremes[1];
    schedule->next += task->tile.count;
    schedule->has_begun = schedule->next < work->states[tensor].total;
    schedule->position += !schedule->has_begun;
    return CLQI_SCHEDULE_TASK;
}

void clqi_schedule_finish(clqi_schedule *schedule, const clqi_task *task)
{
    if (!task->surveys)
        return;
    schedule->running_surveys--;
    if (schedule->set_amax) {
        *schedule->set_amax = fmaxf(*schedule->set_amax, fmaxf(fabsf(task->extremes[0]), task->extremes[1]));
    } else {
        schedule->span_extremes[0] = fminf(schedule->span_extremes[0], task->extremes[0]);
        schedule->span_extremes[1] = fmaxf(schedule->span_extremes[1], task->extremes[1]);
    }
}
