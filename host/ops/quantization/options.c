#include "ops/quantization/options.h"

#include "base/options.h"
#include "base/tensor.h"
#include "reference/quantization.h"

#define REFUSE(...) CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, __VA_ARGS__)

static clq_status resolve_rule(const clq_scheme_info *scheme, clq_quantize_options *options, clq_error *error)
{
    if (options->given_scales && clqi_is_search(options->scale_rule))
        return REFUSE("there is nothing to search for when the scales are given");
    if (options->scale_rule == CLQ_RULE_DEFAULT)
        options->scale_rule = options->given_scales ? CLQ_RULE_MAX : scheme->rules[0];
    clqi_text valid = {0};
    for (const clq_scale_rule *rule = scheme->rules; *rule; rule++) {
        if (*rule == options->scale_rule)
            return CLQ_OK;
        clqi_text_append(&valid, "%s%s", valid.length ? ", " : "", clq_scale_rule_name(*rule));
    }
    const char *name = clq_scale_rule_name(options->scale_rule);
    return REFUSE("%s has no scale rule '%s'; choose from %s", scheme->name, name ? name : "?", valid.chars);
}

static clq_status resolve_grouping(const clq_scheme_info *scheme, uint32_t rank, clq_quantize_options *options,
                                   clq_error *error)
{
    const bool has_float_scales = scheme->scale_format == CLQ_SCALE_FLOAT;
    if ((unsigned)options->grouping > CLQ_GROUPING_BLOCK_AXIS)
        return REFUSE("unknown grouping %d", options->grouping);
    if (options->group_size && !has_float_scales && options->group_size != scheme->block_columns)
        return REFUSE("%s always has blocks of %u; it takes no other group size", scheme->name, scheme->block_columns);
    if (options->group_size && has_float_scales && options->grouping != CLQ_GROUPING_DEFAULT)
        return REFUSE("a group size cannot be combined with a scale for the tensor or for an axis");
    if (options->grouping == CLQ_GROUPING_BLOCK_AXIS && scheme->scale_format != CLQ_SCALE_E8M0)
        return REFUSE("only MX schemes can run their blocks along another axis; %s cannot", scheme->name);
    if ((options->grouping == CLQ_GROUPING_TENSOR || options->grouping == CLQ_GROUPING_AXIS) && !has_float_scales)
        return REFUSE("%s has a scale for each block, so it cannot have one for the tensor or for an axis",
                      scheme->name);

    if (options->grouping == CLQ_GROUPING_DEFAULT || options->grouping == CLQ_GROUPING_TENSOR) {
        options->axis = 0;
        return CLQ_OK;
    }
    if (options->axis < -(int32_t)rank || options->axis >= (int32_t)rank)
        return REFUSE("there is no axis %d in a tensor of rank %u", options->axis, rank);
    if (options->axis < 0)
        options->axis += (int32_t)rank;
    return CLQ_OK;
}

static clq_status resolve_layout(const clqi_scheme *scheme, uint32_t rank, clq_quantize_options *options,
                                 clq_error *error)
{
    if (options->layout == CLQ_LAYOUT_DEFAULT || options->layout == CLQ_LAYOUT_ROWS) {
        options->layout = CLQ_LAYOUT_ROWS;
        return CLQ_OK;
    }
    const char *name = clq_layout_name(options->layout);
    if (!name || !(scheme->layouts >> options->layout & 1))
        return REFUSE("%s has no layout '%s'; nz is for MXFP8, and swizzled for MX and NVFP4", scheme->info.name,
                      name ? name : "?");
    if (options->grouping == CLQ_GROUPING_BLOCK_AXIS && options->axis + 1 != (int32_t)rank)
        return REFUSE("the %s layout needs blocks that run along the columns", name);
    return CLQ_OK;
}

static clq_status resolve_scales(const clq_scheme_info *scheme, clq_quantize_options *options, clq_error *error)
{
    if (options->arithmetic == CLQ_ARITHMETIC_DEFAULT)
        options->arithmetic = CLQ_ARITHMETIC_DIVIDE;
    if (!clq_arithmetic_name(options->arithmetic))
        return REFUSE("unknown arithmetic %d", options->arithmetic);
    if (options->global_scale != 0 && scheme->scale_format != CLQ_SCALE_E4M3)
        return REFUSE("%s has no global scale", scheme->name);
    /* Beyond these, a block's step would not be a normal f32. */
    if (options->global_scale != 0 && !(options->global_scale >= 0x1p-118F && options->global_scale <= 0x1p100F))
        return REFUSE("the global scale is %g; it must be from 2^-118 to 2^100", options->global_scale);

    if (scheme->scale_format == CLQ_SCALE_FLOAT) {
        if (options->scale_dtype == CLQ_DTYPE_DEFAULT)
            options->scale_dtype = CLQ_F32;
        return clqi_dtype_is_float(options->scale_dtype) ? CLQ_OK
                                                         : REFUSE("%s scales are f32, f16 or bf16", scheme->name);
    }
    if (options->arithmetic != CLQ_ARITHMETIC_DIVIDE)
        return REFUSE("%s has one arithmetic; only integer and FP8 schemes have a choice", scheme->name);
    if (options->given_scales)
        return REFUSE("%s chooses its own scales; only integer and FP8 schemes can be given them", scheme->name);
    if (options->scale_dtype != CLQ_DTYPE_DEFAULT && options->scale_dtype != CLQ_U8)
        return REFUSE("%s scales are bytes, so they take no scale dtype", scheme->name);
    options->scale_dtype = CLQ_U8;
    return CLQ_OK;
}

static clq_status resolve_element(const clqi_scheme *scheme, clq_quantize_options *options, clq_error *error)
{
    if (options->asymmetric && !scheme->asymmetric_element)
        return REFUSE("%s has no zero points; uint8, int2 to int7 and int8-group can be asymmetric", scheme->info.name);
    if (options->asymmetric && options->scale_rule == CLQ_RULE_SIGNED)
        return REFUSE(
            "the scale rule 'signed' is for symmetric codes; a zero point already fits the grid to the group");
    if (options->biased_codes && !scheme->info.is_integer)
        return REFUSE("%s has float elements, which cannot be biased", scheme->info.name);
    options->asymmetric |= clqi_has_zero_points(scheme->element);
    options->allow_not_finite &= scheme->info.scale_format == CLQ_SCALE_E8M0;
    return CLQ_OK;
}

clq_status clqi_resolve_options(const clq_quantize_options *given, uint32_t rank, clq_quantize_options *options,
                                const clqi_scheme **scheme, clq_error *error)
{
    const clq_scheme_info *info;
    CLQI_TRY(clqi_options_read(given, options, sizeof *options, error));
    CLQI_TRY(clq_scheme_find(options->scheme, &info, error));
    *scheme = (const clqi_scheme *)info;
    options->scheme = info->name;
    if (options->importances && options->given_scales)
        return REFUSE("importances steer the search for scales, so they cannot come with given scales");
    CLQI_TRY(resolve_scales(info, options, error));
    CLQI_TRY(resolve_rule(info, options, error));
    CLQI_TRY(resolve_grouping(info, rank, options, error));
    CLQI_TRY(resolve_layout(*scheme, rank, options, error));
    return resolve_element(*scheme, options, error);
}
