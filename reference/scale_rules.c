#include "reference/scale_rules.h"

#include <math.h>

#include "reference/floats.h"
#include "reference/minifloat.h"

clqi_range clqi_range_of(const void *values, clq_dtype dtype, const clqi_group *group)
{
    clqi_range range = {0};
    for (uint64_t member = 0; member < group->count; member += group->extent[2]) {
        const uint64_t first = clqi_member_index(group, member);
        for (uint64_t index = first; index < first + group->extent[2]; index++) {
            const uint32_t bits = clqi_f32_bits(clqi_load_float(values, dtype, index));
            const uint32_t negative = bits & CLQI_F32_SIGN ? bits & ~CLQI_F32_SIGN : 0;
            const uint32_t positive = bits & CLQI_F32_SIGN ? 0 : bits;
            range.negative = negative > range.negative ? negative : range.negative;
            range.positive = positive > range.positive ? positive : range.positive;
        }
    }
    return range;
}

static int32_t clip(int32_t value, int32_t low, int32_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* Through frexpf(), since a float log2 rounds values just above a power of two down to it. */
static int32_t ceil_log2(float value)
{
    int exponent;
    return frexpf(value, &exponent) == 0.5F ? exponent - 1 : exponent;
}

static int32_t mx_byte(const clqi_element *element, clq_scale_rule rule, uint32_t largest)
{
    if (largest > CLQI_F32_INFINITY)
        return CLQI_E8M0_NAN;
    if (rule == CLQ_RULE_RCEIL) {
        const float ratio = clqi_f32_from_bits(largest) * (1 / element->max);
        return ratio == 0 ? 0 : isinf(ratio) ? 254 : clip(ceil_log2(ratio) + 127, 0, 254);
    }
    if (rule == CLQ_RULE_EVEN)
        largest += 1U << (22 - element->mantissa_bits);
    return clip((int32_t)(largest >> 23) - element->max_exponent, 0, 254);
}

static int32_t nvfp4_byte(const clqi_quantization *problem, float largest)
{
    const uint32_t code = clqi_minifloat_encode(&clqi_e4m3, problem->global_scale * (largest / problem->element->max));
    return clip((int32_t)code, CLQI_NVFP4_LEAST_SCALE, CLQI_NVFP4_GREATEST_SCALE);
}

float clqi_storable_scale(float scale, clq_dtype dtype)
{
    const float least = dtype == CLQ_F16 ? 0x1p-24F : 0x1p-126F;
    return clqi_round_to_dtype(fminf(fmaxf(scale, least), clqi_largest_finite(dtype)), dtype);
}

static clqi_scale float_scale(const clqi_quantization *problem, clqi_range range)
{
    const clqi_element *element = problem->element;
    const float negative = clqi_f32_from_bits(range.negative);
    const float positive = clqi_f32_from_bits(range.positive);
    const float span = clqi_has_zero_points(element) ? positive + negative : fmaxf(positive, negative);
    const bool is_signed = problem->rule == CLQ_RULE_SIGNED;
    const float reach = is_signed ? (float)-element->low : element->max;
    clqi_scale scale = {.step = span == 0 ? 1 : clqi_storable_scale(span / reach, problem->scale_dtype)};
    if (is_signed && range.positive > range.negative)
        scale.step = -scale.step;
    if (clqi_has_zero_points(element))
        scale.zero_point = (int32_t)fminf(rintf(negative / scale.step), (float)element->high);
    return scale;
}

clqi_scale clqi_plain_scale(const clqi_quantization *problem, clqi_range range)
{
    const uint32_t largest = clqi_largest_magnitude(range);
    switch (clqi_scale_format(problem)) {
    case CLQ_SCALE_E8M0:
        return clqi_scale_from_byte(problem, (uint8_t)mx_byte(problem->element, problem->rule, largest));
    case CLQ_SCALE_E4M3:
        return clqi_scale_from_byte(problem, (uint8_t)nvfp4_byte(problem, clqi_f32_from_bits(largest)));
    default:
        return float_scale(problem, range);
    }
}

float clqi_nvfp4_global_scale(float largest_magnitude)
{
    return largest_magnitude == 0 ? 1 : fminf(448 * 6 / largest_magnitude, 0x1p100F);
}
