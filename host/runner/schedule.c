#include "runner/schedule.h"

#include <math.h>

#include "base/size.h"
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

static size_t set_of(const clqi_schedule *schedule, size_t tensor)
{
    return schedule->work->source->model.infos[tensor].first_fused;
}

static void cut_survey(const clqi_schedule *schedule, clqi_tile *left, size_t fused_set, clqi_task *task)
{
    cut_task(schedule, left->tensor, left->first, task);
    task->surveys = true;
    task->fused_set = fused_set;
    left->first += task->tile.count;
    left->count -= task->tile.count;
}

static clqi_schedule_answer survey_span(clqi_schedule *schedule, clqi_task *task)
{
    cut_survey(schedule, &schedule->span_survey, CLQI_NO_TENSOR, task);
    schedule->running_span_surveys++;
    return CLQI_SCHEDULE_TASK;
}

static clqi_schedule_answer survey_set(clqi_schedule *schedule, clqi_task *task)
{
    clqi_work *work = schedule->work;
    clqi_tile *left = &schedule->set_survey;
    cut_survey(schedule, left, set_of(schedule, left->tensor), task);
    task->is_early = schedule->is_set_survey_early;
    while (!left->count && left->tensor != CLQI_NO_TENSOR)
        *left = whole_tensor(work, work->source->model.infos[left->tensor].next_fused);
    work->states[task->fused_set].running_surveys++;
    return CLQI_SCHEDULE_TASK;
}

static clqi_schedule_answer begin_set(clqi_schedule *schedule, size_t set, clqi_task *task)
{
    schedule->work->states[set].set_amax = 0;
    schedule->work->states[set].is_survey_spoiled = false;
    schedule->set_survey = whole_tensor(schedule->work, set);
    schedule->is_set_survey_early = set != set_of(schedule, schedule->tensors[schedule->position]);
    return survey_set(schedule, task);
}

/* Finds work for a worker while the next tile waits for a survey. */
static clqi_schedule_answer survey_ahead(clqi_schedule *schedule, clqi_task *task)
{
    const clqi_work *work = schedule->work;
    if (schedule->set_survey.count)
        return survey_set(schedule, task);
    for (schedule->lookout = clqi_max(schedule->lookout, schedule->position); schedule->lookout < schedule->count;
         schedule->lookout++) {
        const size_t tensor = schedule->tensors[schedule->lookout];
        if (work->states[set_of(schedule, tensor)].set_amax < 0 &&
            clqi_work_cut(work, tensor, schedule->tile_bytes, schedule->needs_whole_rows).needs_amax)
            return begin_set(schedule, set_of(schedule, tensor), task);
    }
    return CLQI_SCHEDULE_WAIT;
}

clqi_schedule_answer clqi_schedule_next(clqi_schedule *schedule, clqi_task *task)
{
    if (schedule->span_survey.count)
        return survey_span(schedule, task);
    if (schedule->running_span_surveys)
        return survey_ahead(schedule, task);
    if (schedule->position == schedule->count)
        return CLQI_SCHEDULE_END;
    clqi_work *work = schedule->work;
    const size_t tensor = schedule->tensors[schedule->position];
    const size_t set = set_of(schedule, tensor);
    if (!schedule->has_begun) {
        schedule->has_begun = true;
        schedule->next = work->states[tensor].done;
        schedule->span_end = 0;
    }
    cut_task(schedule, tensor, schedule->next, task);
    if (task->cut.needs_amax) {
        const clqi_tensor_state *survey = &work->states[set];
        const bool must_begin = survey->set_amax < 0 || survey->is_survey_spoiled;
        if (schedule->set_survey.count && (must_begin || set_of(schedule, schedule->set_survey.tensor) == set))
            return survey_set(schedule, task);
        if (survey->running_surveys)
            return survey_ahead(schedule, task);
        if (must_begin)
            return begin_set(schedule, set, task);
    }
    if (task->cut.span && schedule->next >= schedule->span_end) {
        schedule->span_extremes[0] = schedule->span_extremes[1] = 0;
        schedule->span_survey = (clqi_tile){tensor, schedule->next - schedule->next % task->cut.span, task->cut.span};
        schedule->span_end = schedule->span_survey.first + task->cut.span;
        return survey_span(schedule, task);
    }
    task->set_amax = work->states[set].set_amax;
    task->extremes[0] = schedule->span_extremes[0];
    task->extremes[1] = schedule->span_extremes[1];
    schedule->next += task->tile.count;
    schedule->has_begun = schedule->next < work->states[tensor].total;
    schedule->position += !schedule->has_begun;
    return CLQI_SCHEDULE_TASK;
}

void clqi_schedule_finish(clqi_schedule *schedule, const clqi_task *task, bool has_failed)
{
    if (!task->surveys)
        return;
    if (task->fused_set != CLQI_NO_TENSOR) {
        clqi_tensor_state *survey = &schedule->work->states[task->fused_set];
        survey->running_surveys--;
        survey->is_survey_spoiled |= has_failed;
        survey->set_amax = fmaxf(survey->set_amax, fmaxf(fabsf(task->extremes[0]), task->extremes[1]));
    } else {
        schedule->running_span_surveys--;
        schedule->span_extremes[0] = fminf(schedule->span_extremes[0], task->extremes[0]);
        schedule->span_extremes[1] = fmaxf(schedule->span_extremes[1], task->extremes[1]);
    }
}
