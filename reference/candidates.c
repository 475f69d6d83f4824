#include "reference/candidates.h"

#include <math.h>

#include "reference/floats.h"

/* Factors of the plain scale, in thousandths. */
static const int16_t signed_int4[] = {1000, 1120, 1090, 1060, 1030, 975, 950, 925,
                                      900,  875,  850,  820,  790,  760, 730, 700};
static const int16_t int4[] = {1000, 1070, 1035, 980, 960, 940, 920, 900, 875, 850, 825, 800, 775, 750, 725, 700};
static const int16_t asymmetric_int4[] = {1000, 1060, 1030, 970, 940, 910, 880, 850, 820, 780, 740, 700};
static const int16_t int8[] = {1000, 1010, 990, 980, 965, 950, 925, 900};
/* A float format loses nothing to a larger scale, which only moves its grid. */
static const int16_t fp8[] = {1000, 1090, 1190, 1300, 1410, 1540, 1680, 1830};

static const int8_t nvfp4_codes[] = {0, 1, 2, 3, 4, 5, 6, -1, -2};
static const int8_t mx_exponents[] = {0, 1, -1};

#define COUNT(array) ((int32_t)(sizeof(array) / sizeof((array)[0])))

typedef struct factor_list {
    const int16_t *thousandths;
    int32_t count;
} factor_list;

static factor_list factors_of(const clqi_quantization *problem)
{
    if (!problem->element->is_integer)
        return (factor_list){fp8, COUNT(fp8)};
    if (!problem->element->search_denominator)
        return (factor_list){int8, COUNT(int8)};
    if (clqi_has_zero_points(problem->element))
        return (factor_list){asymmetric_int4, COUNT(asymmetric_int4)};
    return problem->rule == CLQ_RULE_SIGNED ? (factor_list){signed_int4, COUNT(signed_int4)}
                                            : (factor_list){int4, COUNT(int4)};
}

/* Other widths take int4's factors, spread as widely as their own search is. */
static float factor_at(const clqi_quantization *problem, int32_t index)
{
    const int32_t int4_denominator = 50, denominator = problem->element->search_denominator;
    const int32_t offset = factors_of(problem).thousandths[index] - 1000;
    return (float)(1000 + (denominator ? offset * int4_denominator / denominator : offset)) / 1000;
}

int32_t clqi_candidate_count(const clqi_quantization *problem)
{
    if (clqi_scale_format(problem) != CLQ_SCALE_FLOAT)
        return clqi_scale_format(problem) == CLQ_SCALE_E4M3 ? COUNT(nvfp4_codes) : COUNT(mx_exponents);
    return factors_of(problem).count * (clqi_has_zero_points(problem->element) ? 2 : 1);
}

static int32_t clip(int32_t value, int32_t low, int32_t high)
{
    return value < low ? low : value > high ? high : value;
}

static clqi_scale byte_candidate(const clqi_quantization *problem, uint8_t plain, int32_t index)
{
    const int32_t byte = clqi_scale_format(problem) == CLQ_SCALE_E4M3
                             ? clip(plain + nvfp4_codes[index], CLQI_NVFP4_LEAST_SCALE, CLQI_NVFP4_GREATEST_SCALE)
                             : clip(plain + mx_exponents[index], 0, 254 - problem->element->max_exponent);
    return clqi_scale_from_byte(problem, (uint8_t)byte);
}

/* With zero points, each step comes with the two that are nearest to centring the grid on the range. */
static clqi_scale float_candidate(const clqi_quantization *problem, clqi_range range, int32_t index)
{
    const clqi_element *element = problem->element;
    const bool has_zero_points = clqi_has_zero_points(element);
    const bool is_signed = problem->rule == CLQ_RULE_SIGNED;
    const float negative = clqi_f32_from_bits(range.negative);
    const float positive = clqi_f32_from_bits(range.positive);
    const float span = has_zero_points ? positive + negative : positive > negative ? positive : negative;
    if (span == 0)
        return (clqi_scale){.step = 1};
    const float factor = factor_at(problem, has_zero_points ? index / 2 : index);
    const float plain = span / (is_signed ? (float)-element->low : element->max);
    clqi_scale scale = {.step = clqi_storable_scale(plain * factor, problem->scale_dtype)};
    if (is_signed && positive > negative)
        scale.step = -scale.step;
    if (has_zero_points) {
        const float centred = (element->max + (negative - positive) / scale.step) / 2;
        const float nearest = rintf(centred);
        const float zero_point = index % 2 == 0 ? nearest : nearest > centred ? nearest - 1 : nearest + 1;
        scale.zero_point = (int32_t)fminf(fmaxf(zero_point, 0), element->max);
    }
    return scale;
}

void clqi_candidates_of(const clqi_quantization *problem, clqi_range range, int32_t first, int32_t end,
                        clqi_scale *scales)
{
    if (clqi_scale_format(problem) == CLQ_SCALE_FLOAT) {
        for (int32_t index = first; index < end; index++)
            *scales++ = float_candidate(problem, range, index);
        return;
    }
    clqi_quantization plain = *problem;
    plain.rule = CLQ_RULE_FLOOR;
    const uint8_t byte = clqi_plain_scale(&plain, range).byte;
    for (int32_t index = first; index < end; index++)
        *scales++ = byte_candidate(problem, byte, index);
}

clqi_levels clqi_levels_of(const clqi_element *element)
{
    if (element->is_integer)
        return (clqi_levels){.kind = CLQI_LEVELS_INTEGER, .low = (float)element->low, .high = (float)element->high};
    return (clqi_levels){.kind = CLQI_LEVELS_MINIFLOAT,
                         .high = element->max,
                         .bits = (int32_t)element->bits,
                         .mantissa_bits = element->mantissa_bits,
                         .min_exponent = element->min_exponent};
}
