#include "runner/cut.h"

#include "base/size.h"
#include "base/tensor.h"

enum {
    NZ_ROWS = 16,
    SWIZZLED_ROWS = 128,
    CODES_IN_A_WORD = 8,
};

static void narrow(uint64_t *step, uint64_t other)
{
    uint64_t divisor = *step;
    for (uint64_t rest = other; rest;) {
        const uint64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    *step = divisor ? clqi_multiply(*step / divisor, other) : 0;
}

void clqi_cut_between_rows(clqi_cut *cut, uint64_t row_step)
{
    if (!row_step)
        return;
    narrow(&cut->steps[0], row_step);
    cut->steps[1] = 0;
}

static void follow_axis(clqi_cut *cut, const clq_tensor *view, const clq_quantize_options *format, uint64_t block)
{
    const clq_dtype dtype = cut->view.dtype;
    cut->view = *view;
    cut->view.dtype = dtype;
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        const bool is_grouped = axis == (uint32_t)format->axis;
        if (format->grouping == CLQ_GROUPING_AXIS)
            cut->steps[axis] = is_grouped;
        else
            cut->steps[axis] = format->layout != CLQ_LAYOUT_ROWS ? 0 : is_grouped ? block : 1;
    }
    /* Eight codes of any width fill whole bytes. */
    narrow(&cut->steps[view->rank - 1], CODES_IN_A_WORD);
}

void clqi_cut_for_format(clqi_cut *cut, const clqi_stored_tensor *tensor, clq_quantize_options format,
                         uint64_t tile_bytes)
{
    const clq_tensor view = clqi_tile_view(tensor, &format);
    const clq_scheme_info *scheme = NULL;
    if (clq_scheme_find(format.scheme, &scheme, NULL) != CLQ_OK) {
        clqi_cut_between_rows(cut, 1);
        return;
    }
    if (format.grouping == CLQ_GROUPING_AXIS || format.grouping == CLQ_GROUPING_BLOCK_AXIS) {
        follow_axis(cut, &view, &format, scheme->block_columns);
        return;
    }
    if (format.layout == CLQ_LAYOUT_NZ || format.layout == CLQ_LAYOUT_SWIZZLED)
        clqi_cut_between_rows(cut, format.layout == CLQ_LAYOUT_NZ ? NZ_ROWS : SWIZZLED_ROWS);
    narrow(&cut->steps[1], CODES_IN_A_WORD);
    const uint64_t span = clqi_scale_span(&view, &format);
    if (!span) {
        narrow(&cut->steps[0], format.group_size ? 1 : scheme->block_rows);
        narrow(&cut->steps[1], format.group_size ? format.group_size : scheme->block_columns);
    } else if (format.given_scales) {
        return;
    } else if (format.scale_rule == CLQ_RULE_MAX && span > tile_bytes / clq_dtype_size(cut->view.dtype)) {
        cut->span = span;
    } else {
        narrow(&cut->steps[0], format.grouping != CLQ_GROUPING_TENSOR);
        cut->steps[1] = 0;
    }
}

clqi_cut clqi_cut_for_reading(const clqi_model *model, size_t tensor, clq_dtype dtype)
{
    const clqi_stored_tensor *stored = &model->table.tensors[tensor];
    if (dtype == CLQ_U8)
        return (clqi_cut){.view = {.dtype = CLQ_U8, .rank = 1, .shape = {stored->bytes}}, .steps = {1}};
    clqi_cut cut = {.view = clqi_tile_view(stored, NULL), .steps = {1, 1}};
    cut.view.dtype = dtype;
    clq_quantize_options format = model->infos[tensor].format;
    format.given_scales = true;
    if (format.scheme)
        clqi_cut_for_format(&cut, stored, format, 0);
    clqi_cut_between_rows(&cut, model->infos[tensor].row_step);
    return cut;
}

clq_tensor clqi_cut_tile(const clqi_cut *cut, uint64_t first, uint64_t bytes)
{
    clq_tensor tile = cut->view;
    const uint64_t wanted = bytes / clq_dtype_size(tile.dtype);
    uint64_t inner = clqi_tensor_count(&tile);
    for (uint32_t axis = 0; axis < tile.rank && inner; axis++) {
        const uint64_t step = cut->steps[axis], extent = tile.shape[axis];
        inner /= extent;
        if (axis + 1 < tile.rank && (step == 1 || extent == 1) && (inner > wanted || first % inner)) {
            tile.shape[axis] = 1;
            continue;
        }
        if (step)
            tile.shape[axis] = clqi_min(clqi_max(wanted / inner / step, 1) * step, extent - first / inner % extent);
        break;
    }
    return tile;
}
