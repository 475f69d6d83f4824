#include "reference/scale_search.h"

#include <math.h>

#include "reference/floats.h"
#include "reference/minifloat.h"

__extension__ typedef __int128 wide_integer;

/* MX is decided exactly. In units of the `floor` scale, where its elements are a and the next scale's are b,
 * (x - a)^2 - (x - b)^2 = (b - a)(2x - a - b), which is exact in a double and a multiple of 2^-64. */
static clqi_scale search_mx(const clqi_quantization *problem, const void *values, const clqi_group *group,
                            clqi_scale floor)
{
    const clqi_scale next = clqi_scale_from_byte(problem, floor.byte + 1);
    wide_integer gain = 0;
    for (uint64_t member = 0; member < group->count; member++) {
        const float value = clqi_load_float(values, problem->dtype, clqi_member_index(group, member));
        const double a = clqi_minifloat_decode(problem->element, clqi_encode(problem, &floor, value));
        const double b = 2.0 * clqi_minifloat_decode(problem->element, clqi_encode(problem, &next, value));
        gain += (wide_integer)((b - a) * (2.0 * value / floor.step - a - b) * 0x1p64);
    }
    return gain > 0 ? next : floor;
}

/* The power of two that brings the largest magnitude to between 2^(6 + bits) and twice that, so that a step is about
 * 2^7 in any width. In the top binade, where dequantization can saturate, it is 0: every error is then 0, and the plain
 * scale stays. */
static float error_unit(const clqi_element *element, uint32_t largest)
{
    const int32_t exponent = (int32_t)(largest >> 23) - 127, wanted = 6 + (int32_t)element->bits - exponent;
    return exponent == 127 ? 0 : ldexpf(1, wanted < 127 ? wanted : 127);
}

static float nearest_element(const clqi_element *element, int32_t zero_point, double level)
{
    if (!element->is_integer)
        return clqi_minifloat_decode(element, clqi_minifloat_encode(element, (float)level));
    const double low = element->low - zero_point;
    const double high = element->high - zero_point;
    return (float)rint(level < low ? low : level > high ? high : level);
}

/* It multiplies by a reciprocal whatever the arithmetic: that can only move a value at a tie, whose error is the same.
 * Products of two floats are exact as doubles. */
static uint64_t squared_error(const clqi_quantization *problem, const void *values, const clqi_group *group,
                              const clqi_scale *scale, float unit)
{
    const float step = copysignf(fminf(fmaxf(fabsf(scale->step) * unit, 0x1p-60F), 0x1p60F), scale->step);
    const float inverse = 1 / step;
    uint64_t sum = 0;
    for (uint64_t member = 0; member < group->count; member++) {
        const float value = clqi_load_float(values, problem->dtype, clqi_member_index(group, member)) * unit;
        const float element = nearest_element(problem->element, scale->zero_point, (double)value * inverse);
        const double error = fmaf(-element, step, value);
        /* Only a scale at the end of its dtype's range reaches this limit, and only with more than 4 bits. */
        sum += (uint64_t)rint(error * error < 0x1p23 ? error * error : 0x1p23);
    }
    return sum;
}

/* From the largest scale to the smallest. Returns false past the last. */
static bool candidate_at(const clqi_quantization *problem, const clqi_scale *plain, int32_t index,
                         clqi_scale *candidate)
{
    if (clqi_scale_format(problem) == CLQ_SCALE_E4M3) {
        int32_t byte = plain->byte + CLQI_NVFP4_CODES_ABOVE - index;
        byte = byte < CLQI_NVFP4_LEAST_SCALE ? CLQI_NVFP4_LEAST_SCALE : byte;
        byte = byte > CLQI_NVFP4_GREATEST_SCALE ? CLQI_NVFP4_GREATEST_SCALE : byte;
        *candidate = clqi_scale_from_byte(problem, (uint8_t)byte);
        return index <= CLQI_NVFP4_CODES_ABOVE + CLQI_NVFP4_CODES_BELOW;
    }
    const bool is_signed = problem->rule == CLQ_RULE_SIGNED;
    const int32_t denominator = is_signed ? problem->element->signed_denominator : problem->element->search_denominator;
    const float factor =
        (float)(denominator + (is_signed ? CLQI_SIGNED_CANDIDATES_ABOVE : 0) - index) / (float)denominator;
    *candidate = *plain;
    candidate->step = copysignf(clqi_storable_scale(fabsf(plain->step) * factor, problem->scale_dtype), plain->step);
    return index < CLQI_SHRINK_CANDIDATES;
}

clqi_scale clqi_search_scale(const clqi_quantization *problem, const void *values, const clqi_group *group,
                             clqi_range range)
{
    const clqi_scale plain = clqi_plain_scale(problem, range);
    if (clqi_scale_format(problem) == CLQ_SCALE_E8M0)
        return search_mx(problem, values, group, plain);

    /* A candidate must win by more than rounding can explain, so its true error is never above the plain scale's. */
    const float unit = error_unit(problem->element, clqi_largest_magnitude(range));
    const uint64_t measured = squared_error(problem, values, group, &plain, unit);
    /* Only a scale held at the end of its range passes the cap, which lets kernels saturate their sums. */
    const uint64_t cap = (group->count > 256 ? group->count : 256) << 15;
    const uint64_t plain_error = measured < cap ? measured : cap;
    const uint64_t margin = 4 * group->count + (plain_error >> 20);
    uint64_t least_error = plain_error > margin ? plain_error - margin : 0;
    clqi_scale best = plain;
    clqi_scale candidate;
    for (int32_t index = 0; candidate_at(problem, &plain, index, &candidate); index++) {
        const uint64_t error = squared_error(problem, values, group, &candidate, unit);
        if (error < least_error) {
            least_error = error;
            best = candidate;
        }
    }
    return best;
}
