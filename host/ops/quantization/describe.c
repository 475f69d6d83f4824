#include "ops/quantization/describe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/tensor.h"
#include "ops/gguf/describe.h"
#include "ops/quantization/options.h"

enum {
    PART_COUNT = 4,
};

static uint64_t product(const clq_tensor *tensor, uint32_t first_axis, uint32_t end_axis)
{
    uint64_t result = 1;
    for (uint32_t axis = first_axis; axis < end_axis; axis++)
        result *= tensor->shape[axis];
    return result;
}

/* Fills the geometry, and turns `scales`, which starts with the values' shape, into the scales' own. */
static clqi_geometry group_values(const clq_tensor *values, const clq_quantize_options *options,
                                  const clq_scheme_info *scheme, clq_tensor *scales)
{
    const uint32_t last = values->rank - 1;
    const uint32_t axis = (uint32_t)options->axis;
    const uint64_t rows = product(values, 0, last);
    const uint64_t columns = values->shape[last];
    const uint64_t outer = product(values, 0, axis);
    const uint64_t inner = product(values, axis + 1, values->rank);

    if (options->grouping == CLQ_GROUPING_TENSOR || options->grouping == CLQ_GROUPING_AXIS) {
        const bool is_per_axis = options->grouping == CLQ_GROUPING_AXIS;
        for (uint32_t i = 0; i <= last; i++)
            scales->shape[i] = is_per_axis && i == axis ? values->shape[i] : rows * columns > 0;
        return is_per_axis ? (clqi_geometry){{outer, values->shape[axis], inner}, {outer, 1, inner}, columns}
                           : (clqi_geometry){{1, rows, columns}, {1, rows, columns}, columns};
    }
    if (options->grouping == CLQ_GROUPING_BLOCK_AXIS && axis != last) {
        scales->shape[axis] = clqi_divide_up(values->shape[axis], scheme->block_columns);
        return (clqi_geometry){{outer, values->shape[axis], inner}, {1, scheme->block_columns, 1}, columns};
    }
    const uint64_t height = options->group_size ? 1 : scheme->block_rows;
    uint64_t width = options->group_size ? options->group_size : scheme->block_columns;
    if (width == 0 || (width > columns && scheme->scale_format == CLQ_SCALE_FLOAT))
        width = clqi_max(columns, 1);
    scales->shape[last] = clqi_divide_up(columns, width);
    if (height > 1)
        *scales = (clq_tensor){
            .dtype = scales->dtype, .rank = 2, .shape = {clqi_divide_up(rows, height), scales->shape[last]}};
    return (clqi_geometry){{1, rows, columns}, {1, height, width}, columns};
}

/* Rewrites a geometry, with the same result, into the forms that fast kernels take: a matrix, and where groups are
 * contiguous, one whose rows they are. */
static clqi_geometry simplify(clqi_geometry g, uint32_t whole_codes)
{
    for (int axis = 0; axis < 3; axis++)
        g.group[axis] = clqi_max(g.group[axis], 1);
    if (g.extent[2] == 1 && g.extent[0] > 1)
        g = (clqi_geometry){{1, g.extent[0], g.extent[1]}, {1, g.group[0], g.group[1]}, g.columns};
    const bool has_no_padding = g.columns % whole_codes == 0;
    if (has_no_padding && g.extent[0] == 1 && g.group[1] == 1 && g.extent[2] % g.group[2] == 0 &&
        g.group[2] % whole_codes == 0) {
        g.extent[1] *= g.extent[2] / g.group[2];
        g.extent[2] = g.columns = g.group[2];
    }
    return g;
}

static void describe_layout(clqi_description *description, uint64_t rows, uint64_t columns)
{
    clq_quantized *parts = &description->parts;
    if (parts->options.layout == CLQ_LAYOUT_ROWS)
        return;
    const bool is_nz = parts->options.layout == CLQ_LAYOUT_NZ;
    const clqi_arrangement scales = {is_nz ? CLQI_NZ_SCALES : CLQI_SWIZZLED_SCALES, rows,
                                     clqi_divide_up(columns, description->problem.scheme->info.block_columns), false};
    const uint64_t down = clqi_padded_rows(&scales);
    const uint64_t across = clqi_padded_columns(&scales);
    description->scale_arrangement = scales;
    if (!is_nz) {
        parts->scales = (clq_tensor){.dtype = CLQ_U8, .rank = 4, .shape = {down / 128, across / 4, 32, 16}};
        return;
    }
    parts->scales = (clq_tensor){.dtype = CLQ_U8, .rank = 4, .shape = {down / 16, across / 2, 16, 2}};
    parts->codes = (clq_tensor){.dtype = CLQ_U8, .rank = 3, .shape = {across, down, 32}};
    description->code_arrangement = (clqi_arrangement){CLQI_NZ_CODES, rows, columns, false};
}

clq_status clqi_describe(const clq_tensor *values, const clq_quantize_options *given, clqi_description *description,
                         clq_error *error)
{
    CLQI_TRY(clqi_tensor_check_shape(values, "the tensor", error));
    *description = (clqi_description){.parts.rank = values->rank};
    clq_quantized *parts = &description->parts;
    const clq_quantize_options *options = &parts->options;
    const clqi_scheme *scheme;
    CLQI_TRY(clqi_resolve_options(given, values->rank, &parts->options, &scheme, error));
    memcpy(parts->shape, values->shape, values->rank * sizeof *values->shape);

    /* A scalar is one row of one column. */
    clq_tensor shaped = {.rank = (uint32_t)clqi_max(values->rank, 1), .shape = {1}};
    memcpy(shaped.shape, values->shape, values->rank * sizeof *values->shape);
    const uint32_t last = shaped.rank - 1;
    const clqi_element *element = options->asymmetric ? scheme->asymmetric_element : scheme->element;

    parts->codes = parts->scales = shaped;
    parts->codes.dtype = element->low == INT8_MIN && !options->biased_codes ? CLQ_I8 : CLQ_U8;
    parts->codes.shape[last] = shaped.shape[last] / 8 * clqi_code_bits(element) +
                               clqi_divide_up(shaped.shape[last] % 8 * clqi_code_bits(element), 8);
    parts->scales.dtype = options->scale_dtype;
    description->groups = group_values(&shaped, options, &scheme->info, &parts->scales);
    description->problem = (clqi_quantization){
        .scheme = scheme,
        .element = element,
        .rule = options->scale_rule,
        .dtype = values->dtype,
        .scale_dtype = options->scale_dtype,
        .global_scale = options->global_scale,
        .is_reciprocal = options->arithmetic == CLQ_ARITHMETIC_RECIPROCAL,
        .has_biased_codes = options->biased_codes,
        .has_given_scales = options->given_scales,
        .geometry = simplify(description->groups, clqi_codes_in_whole_bytes(element)),
    };
    if (clqi_has_zero_points(element)) {
        parts->zero_points = parts->scales;
        parts->zero_points.dtype = CLQ_I32;
    }
    if (scheme->info.scale_format == CLQ_SCALE_E4M3)
        parts->global_scale = (clq_tensor){.dtype = CLQ_F32, .rank = 1, .shape = {1}};
    describe_layout(description, product(&shaped, 0, last), shaped.shape[last]);
    return CLQ_OK;
}

clq_status clq_quantized_describe(const clq_tensor *input, const clq_quantize_options *options, clq_quantized *output,
                                  clq_error *error)
{
    if (!output)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is nowhere to put the description");
    if (clqi_names_gguf_type(options))
        return clqi_gguf_describe(input, options, &(clqi_gguf_problem){0}, output, error);
    clqi_description description;
    CLQI_TRY(clqi_describe(input, options, &description, error));
    *output = description.parts;
    return CLQ_OK;
}

static clq_status check_part(const clq_tensor *given, const clq_tensor *described, const char *role, clq_error *error)
{
    if (described->dtype == CLQ_DTYPE_DEFAULT)
        return CLQ_OK;
    CLQI_TRY(clqi_tensor_check_dense(given, role, error));
    if (given->dtype == described->dtype && clqi_tensor_count(given) == clqi_tensor_count(described))
        return CLQ_OK;
    clqi_text shape = {0};
    clqi_text_append_list(&shape, described->shape, described->rank);
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s must be %s %s, not %" PRIu64 " values of %s", role,
                     clq_dtype_name(described->dtype), shape.chars, clqi_tensor_count(given),
                     clq_dtype_name(given->dtype));
}

clq_status clqi_check_parts(const clq_quantized *given, const clq_quantized *described, clq_error *error)
{
    CLQI_TRY(check_part(&given->codes, &described->codes, "the codes", error));
    CLQI_TRY(check_part(&given->scales, &described->scales, "the scales", error));
    CLQI_TRY(check_part(&given->zero_points, &described->zero_points, "the zero points", error));
    return check_part(&given->global_scale, &described->global_scale, "the global scale", error);
}

static clq_tensor *part_at(clq_quantized *quantized, size_t index)
{
    clq_tensor *parts[PART_COUNT] = {&quantized->codes, &quantized->scales, &quantized->zero_points,
                                     &quantized->global_scale};
    return parts[index];
}

clq_status clq_quantized_allocate(clq_quantized *quantized, clq_error *error)
{
    if (!quantized)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the quantized tensor is NULL");
    bool has_all = true;
    for (size_t i = 0; i < PART_COUNT; i++) {
        clq_tensor *part = part_at(quantized, i);
        part->data = part->dtype ? clqi_allocate(clq_tensor_bytes(part)) : NULL;
        has_all &= part->data || !part->dtype;
    }
    if (has_all)
        return CLQ_OK;
    clq_quantized_free(quantized);
    return CLQI_OUT_OF_MEMORY(error);
}

void clq_quantized_free(clq_quantized *quantized)
{
    for (size_t i = 0; quantized && i < PART_COUNT; i++) {
        free(part_at(quantized, i)->data);
        part_at(quantized, i)->data = NULL;
    }
}
