#include "runner/work.h"

#include <stdlib.h>

#include "base/tensor.h"

clq_status clqi_work_start(clqi_work *work, clq_error *error)
{
    const size_t count = work->source->model.table.count;
    work->states = calloc(count + 1, sizeof *work->states);
    work->errors = calloc(count * work->sink_count + 1, sizeof *work->errors);
    if (!work->states || !work->errors)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const clqi_cut cut = clqi_work_cut(work, i, UINT64_MAX, false);
        work->states[i] = (clqi_tensor_state){.total = clqi_tensor_count(&cut.view), .set_amax = -1, .is_mine = true};
    }
    return CLQ_OK;
}

void clqi_work_free(clqi_work *work)
{
    for (size_t i = 0; i < work->sink_count; i++)
        clqi_sink_close(work->sinks[i]);
    free(work->fingerprint);
    free(work->states);
    free(work->errors);
}

static clq_dtype dtype_to_read(const clqi_work *work, size_t tensor)
{
    const clqi_model *model = &work->source->model;
    const clqi_tensor_info *info = &model->infos[tensor];
    const clqi_stored_dtype kept = work->sinks[0]->plan->choices[tensor].dtype;
    bool is_copied = info->is_verbatim && kept == model->table.tensors[tensor].dtype;
    for (size_t i = 0; i < work->sink_count; i++) {
        const clqi_choice *choice = &work->sinks[i]->plan->choices[tensor];
        if (choice->format || choice->dtype != kept)
            return info->dtype;
        is_copied &= !work->sinks[i]->placements[tensor].row_step;
    }
    /* Decoding straight to the output's dtype rounds once, and saturates. */
    return is_copied ? CLQ_U8 : info->format.scheme ? clqi_stored_dtype_native(kept) : info->dtype;
}

clqi_cut clqi_work_cut(const clqi_work *work, size_t tensor, uint64_t tile_bytes, bool needs_whole_rows)
{
    const clqi_model *model = &work->source->model;
    clqi_cut cut = clqi_cut_for_reading(model, tensor, dtype_to_read(work, tensor));
    for (size_t i = 0; i < work->sink_count && cut.view.dtype != CLQ_U8; i++) {
        const clqi_format *format = work->sinks[i]->plan->choices[tensor].format;
        clqi_cut_between_rows(&cut, work->sinks[i]->placements[tensor].row_step);
        if (!format)
            continue;
        clqi_cut_for_format(&cut, &model->table.tensors[tensor], format->options, tile_bytes);
        clqi_cut_between_rows(&cut, needs_whole_rows || work->sinks[i]->plan->choices[tensor].importances);
        cut.needs_amax |= clqi_format_has_global_scale(format) && format->options.global_scale == 0;
    }
    /* Tiles of whole rows find their own scales. */
    if (cut.span && cut.span == cut.view.shape[1] && (cut.steps[0] != 1 || cut.steps[1] == 0)) {
        cut.steps[1] = 0;
        cut.span = 0;
    }
    return cut;
}

uint64_t clqi_work_share(const clqi_work *work, size_t tensor, uint64_t bytes)
{
    const clqi_tensor_state *state = &work->states[tensor];
    return state->done == state->total ? bytes
                                       : (uint64_t)((double)bytes * ((double)state->done / (double)state->total));
}
