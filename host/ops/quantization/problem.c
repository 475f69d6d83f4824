#include "ops/quantization/problem.h"

#include "base/size.h"
#include "reference/scale_search.h"

_Static_assert(TYPE_F32 == CLQ_F32 && TYPE_F16 == CLQ_F16 && TYPE_BF16 == CLQ_BF16, "dtypes");
_Static_assert(SCALE_E8M0 == CLQ_SCALE_E8M0 && SCALE_E4M3 == CLQ_SCALE_E4M3 && SCALE_FLOAT == CLQ_SCALE_FLOAT,
               "scales");
_Static_assert(RULE_RCEIL == CLQ_RULE_RCEIL && RULE_EVEN == CLQ_RULE_EVEN, "rules");
_Static_assert(sizeof(unsigned long) == 8, "OpenCL's long");

enum {
    /* A tensor with one given scale is cut into pieces of this many values, so that it can be shared out. */
    PIECE_VALUES = 8192,
    /* A smaller output is likely to be read again while it is still in cache. */
    STREAMING_VALUES = 16 << 20,
};

void clqi_quantization_operands(const clqi_quantization *problem, clqi_operand *operands)
{
    const uint32_t value_bytes = (uint32_t)clq_dtype_size(problem->dtype);
    const uint32_t scale_bytes = (uint32_t)clq_dtype_size(problem->scale_dtype);
    const uint64_t groups = clqi_group_count(&problem->geometry);
    const uint64_t zero_points = clqi_has_zero_points(problem->element) ? groups : 0;
    const clqi_access scale_access = problem->has_given_scales ? CLQI_READ : CLQI_WRITE;
    operands[CLQI_VALUES] =
        (clqi_operand){"values", CLQI_READ, clqi_value_count(&problem->geometry) * value_bytes, value_bytes};
    operands[CLQI_CODES] = (clqi_operand){"codes", CLQI_WRITE, clqi_code_bytes(problem), 1};
    operands[CLQI_SCALES] = (clqi_operand){"scales", scale_access, groups * scale_bytes, scale_bytes};
    operands[CLQI_ZERO_POINTS] =
        (clqi_operand){"zero_points", scale_access, zero_points * sizeof(int32_t), sizeof(int32_t)};
}

static void append_element(const clqi_element *element, clqi_text *options)
{
    /* In halves, since a decimal point would depend on the locale. */
    const int halves = (int)(2 * element->max);
    clqi_text_append(options, " -DELEMENT_BITS=%u -DELEMENT_MAX=%de-1f", element->bits, 5 * halves);
    if (element->is_integer)
        clqi_text_append(options, " -DELEMENT_LOW=%d -DELEMENT_HIGH=%d", element->low, element->high);
    else
        clqi_text_append(options,
                         " -DMANTISSA_BITS=%d -DMIN_EXPONENT=%d -DMAX_EXPONENT=%d -DMAX_CODE=%u -DHAS_INFINITY=%d",
                         element->mantissa_bits, element->min_exponent, element->max_exponent, element->max_code,
                         element->has_infinity);
}

void clqi_quantization_build_options(const void *parameters, clqi_text *options)
{
    const clqi_quantization *problem = parameters;
    const clq_scale_format format = clqi_scale_format(problem);
    clqi_text_append(options, "-DFLOAT_TYPE=%d -DSCALE_FORMAT=%d -DSEARCH=%d -DRECIPROCAL=%d -DBLOCK_COLUMNS=%u",
                     problem->dtype, format, clqi_is_search(problem->rule), problem->is_reciprocal,
                     format == CLQ_SCALE_FLOAT ? 0 : problem->scheme->info.block_columns);
    append_element(problem->element, options);
    if (format == CLQ_SCALE_E4M3)
        clqi_text_append(options, " -DLEAST_SCALE=%d -DGREATEST_SCALE=%d -DCODES_BELOW=%d -DCODES_ABOVE=%d",
                         CLQI_NVFP4_LEAST_SCALE, CLQI_NVFP4_GREATEST_SCALE, CLQI_NVFP4_CODES_BELOW,
                         CLQI_NVFP4_CODES_ABOVE);
    if (problem->rule == CLQ_RULE_SIGNED)
        clqi_text_append(options,
                         " -DSIGNED_SCALES=1 -DSHRINK_CANDIDATES=%d -DSHRINK_DENOMINATOR=%d -DCANDIDATES_ABOVE=%d",
                         CLQI_SHRINK_CANDIDATES, problem->element->signed_denominator, CLQI_SIGNED_CANDIDATES_ABOVE);
    else if (format == CLQ_SCALE_FLOAT && problem->rule == CLQ_RULE_SEARCH)
        clqi_text_append(options, " -DSHRINK_CANDIDATES=%d -DSHRINK_DENOMINATOR=%d", CLQI_SHRINK_CANDIDATES,
                         problem->element->search_denominator);
}

static void find_rectangles(const clqi_quantization *problem, quantization_arguments *arguments)
{
    const clqi_geometry *geometry = &problem->geometry;
    const uint32_t whole_codes = clqi_codes_in_whole_bytes(problem->element);
    const bool splits_bytes = geometry->group[2] % whole_codes && geometry->group[2] < geometry->extent[2];
    if (geometry->extent[0] != 1 || (whole_codes > 1 && (geometry->columns != geometry->extent[2] || splits_bytes)))
        return;
    const bool is_spread = problem->has_given_scales && clqi_scale_format(problem) == CLQ_SCALE_FLOAT &&
                           clqi_group_count(geometry) == 1 && geometry->columns % whole_codes == 0;
    arguments->rows = is_spread ? 1 : geometry->extent[1];
    arguments->columns = is_spread ? clqi_value_count(geometry) : geometry->extent[2];
    arguments->group_rows = is_spread ? 1 : geometry->group[1];
    arguments->group_columns = is_spread ? PIECE_VALUES : geometry->group[2];
    arguments->scale_stride = !is_spread;
    arguments->groups_across = clqi_divide_up(arguments->columns, arguments->group_columns);
    arguments->group_count = clqi_divide_up(arguments->rows, arguments->group_rows) * arguments->groups_across;
}

quantization_arguments clqi_quantization_arguments(const clqi_quantization *problem)
{
    quantization_arguments arguments = {
        .code_columns = problem->geometry.columns,
        .global_scale = problem->global_scale,
        .rule = problem->rule,
        .scale_type = problem->scale_dtype,
        .has_given_scales = problem->has_given_scales,
        .has_biased_codes = problem->has_biased_codes,
        .streams_output = clqi_value_count(&problem->geometry) >= STREAMING_VALUES,
    };
    for (int axis = 0; axis < 3; axis++) {
        arguments.extent[axis] = problem->geometry.extent[axis];
        arguments.group[axis] = problem->geometry.group[axis];
        arguments.groups_along[axis] = clqi_groups_along(&problem->geometry, axis);
    }
    find_rectangles(problem, &arguments);
    return arguments;
}

void clqi_quantization_fill_arguments(const void *parameters, void *arguments)
{
    *(quantization_arguments *)arguments = clqi_quantization_arguments(parameters);
}

clqi_cost clqi_quantization_cost(const void *parameters)
{
    clqi_operand operands[CLQI_NOT_FINITE];
    clqi_cost cost = {0};
    clqi_quantization_operands(parameters, operands);
    for (size_t i = 0; i < CLQI_COUNT(operands); i++)
        cost.bytes += operands[i].bytes;
    return cost;
}

bool clqi_has_rectangles_in_multiples_of(const clqi_quantization *problem, uint64_t columns)
{
    const quantization_arguments shape = clqi_quantization_arguments(problem);
    return shape.group_count && shape.columns % columns == 0 && shape.group_columns % columns == 0;
}

bool clqi_runs_vector_kernels(const clqi_traits *device)
{
    return (device->is_pocl_cpu || device->info.kind == CLQ_DEVICE_CPU) && device->info.exact_float;
}

bool clqi_runs_large_work_groups(const clqi_traits *device)
{
    return device->max_work_group >= 256 && device->local_bytes >= 32768;
}

uint64_t clqi_any_work_group(const clqi_traits *device)
{
    return clqi_min(device->max_work_group, 128);
}
