#include "model/tile.h"

#include "base/tensor.h"

clq_tensor clqi_tile_view(const clqi_stored_tensor *tensor, clq_quantize_options *format)
{
    clq_tensor view = clqi_stored_tensor_view(tensor);
    view.dtype = CLQ_F32;
    if (format && format->grouping == CLQ_GROUPING_BLOCK_AXIS && (uint32_t)format->axis + 1 >= tensor->rank) {
        format->grouping = CLQ_GROUPING_DEFAULT;
        format->axis = 0;
    }
    if (format && (format->grouping == CLQ_GROUPING_AXIS || format->grouping == CLQ_GROUPING_BLOCK_AXIS))
        return view;
    const uint64_t columns = view.rank ? view.shape[--view.rank] : 1;
    return (clq_tensor){.dtype = CLQ_F32, .rank = 2, .shape = {clqi_tensor_count(&view), columns}};
}

uint64_t clqi_scale_span(const clq_tensor *view, const clq_quantize_options *format)
{
    const clq_scheme_info *scheme = NULL;
    if (format->grouping == CLQ_GROUPING_TENSOR)
        return clqi_tensor_count(view);
    const bool is_by_row = format->grouping == CLQ_GROUPING_DEFAULT && !format->group_size &&
                           clq_scheme_find(format->scheme, &scheme, NULL) == CLQ_OK && !scheme->block_columns;
    return is_by_row ? view->shape[1] : 0;
}
