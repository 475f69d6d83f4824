#include "ops/quantization/hard_values.h"

#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "reference/floats.h"
#include "reference/minifloat.h"
#include "reference/scale_rules.h"

enum {
    GAUSSIAN_PERIOD = 262147, /* a prime, so that repeats fall into groups differently */
};

typedef enum group_kind {
    BELL,
    ONE_SIGN,
    TIES,     /* halfway between two elements, and one unit either side */
    BOUNDARY, /* a maximum at a step of some scale rule, and one unit either side */
    WIDE,     /* exponents far apart, for the elements' subnormals */
    NEAR_OVERFLOW,
    ANY_BITS,
    ZEROS,
    TINY, /* in and near the input's subnormals */
    KIND_COUNT,
} group_kind;

typedef struct maker {
    const clqi_quantization *problem;
    uint64_t state;
    group_kind kind;
    int exponent;
    bool is_moderate;
} maker;

void clqi_fill_gaussian(void *values, clq_dtype dtype, uint64_t count, uint64_t seed)
{
    const size_t size = clq_dtype_size(dtype);
    for (uint64_t i = 0; i < clqi_min(count, GAUSSIAN_PERIOD); i++)
        clqi_store_float(values, dtype, i, 0.02F * clqi_random_normal(&seed));
    for (uint64_t i = GAUSSIAN_PERIOD; i < count; i += GAUSSIAN_PERIOD)
        memcpy((char *)values + i * size, values, clqi_min(count - i, GAUSSIAN_PERIOD) * size);
}

void clqi_fill_random_bytes(void *bytes, uint64_t count, uint64_t seed)
{
    for (uint64_t at = 0; at < count; at += sizeof seed) {
        const uint64_t word = clqi_random(&seed);
        memcpy((char *)bytes + at, &word, clqi_min(sizeof word, count - at));
    }
}

static int random_between(maker *make, int low, int high)
{
    return low + (int)clqi_random_below(&make->state, (uint64_t)high - (uint64_t)low + 1);
}

/* `value` in the input's dtype, moved by up to one unit in the last place. */
static float nudged(maker *make, float value)
{
    const clq_dtype dtype = make->problem->dtype;
    uint32_t bits = 0;
    clqi_store_float(&bits, dtype, 0, fabsf(value));
    bits += (uint32_t)random_between(make, bits ? -1 : 0, 1);
    return clqi_load_float(&bits, dtype, 0);
}

static float halfway(maker *make)
{
    const clqi_element *element = make->problem->element;
    if (element->is_integer)
        return (float)random_between(make, 0, (int)element->max - 1) + 0.5F;
    const uint32_t code = (uint32_t)random_between(make, 0, (int)element->max_code - 1);
    return (clqi_minifloat_decode(element, code) + clqi_minifloat_decode(element, code + 1)) / 2;
}

static float make_magnitude(maker *make, uint64_t member)
{
    const clq_dtype dtype = make->problem->dtype;
    const float max = make->problem->element->max;
    const float bell = fabsf(clqi_random_normal(&make->state));
    const uint32_t bits = (uint32_t)clqi_random(&make->state);
    switch (make->kind) {
    case TIES:
        return member == 0 ? ldexpf(max, make->exponent) : nudged(make, ldexpf(halfway(make), make->exponent));
    case BOUNDARY:
        return member == 0 ? nudged(make, ldexpf(max * (float)(bits % 2) + (float)(bits % 2 ? 0 : 32 - bits / 2 % 9),
                                                 make->exponent))
                           : ldexpf(bell, make->exponent - random_between(make, 0, 20));
    case WIDE:
        return ldexpf(bell, make->exponent - random_between(make, 0, 36));
    case TINY:
        return ldexpf(bell, (dtype == CLQ_F16 ? -24 : -140) + (make->exponent & 31));
    case NEAR_OVERFLOW:
        return clqi_largest_finite(dtype) * (bell / 2);
    case ANY_BITS:
        return isnan(clqi_load_float(&bits, dtype, 0)) ? 1 : fabsf(clqi_load_float(&bits, dtype, 0));
    case ZEROS:
        return 0;
    default:
        return ldexpf(bell, make->exponent);
    }
}

static void fill_group(maker *make, const clqi_group *group, void *values)
{
    const clq_dtype dtype = make->problem->dtype;
    const bool is_anywhere = !make->is_moderate && dtype != CLQ_F16 && random_between(make, 0, 2) == 0;
    make->kind = (group_kind)random_between(make, 0, make->is_moderate ? TINY - 1 : KIND_COUNT - 1);
    make->exponent =
        is_anywhere ? random_between(make, -136, 120) : random_between(make, make->is_moderate ? -5 : -12, 2);
    if (is_anywhere && make->kind == BOUNDARY && random_between(make, 0, 1))
        make->exponent = random_between(make, -128, -125);
    const bool group_is_negative = random_between(make, 0, 1);
    const uint64_t rotation = clqi_random_below(&make->state, group->count);
    for (uint64_t member = 0; member < group->count; member++) {
        const float magnitude = fminf(make_magnitude(make, member), clqi_largest_finite(dtype));
        const bool has_one_sign =
            make->kind == ONE_SIGN || (make->kind == TIES && clqi_has_zero_points(make->problem->element));
        const bool is_negative = has_one_sign ? group_is_negative : random_between(make, 0, 1);
        clqi_store_float(values, dtype, clqi_member_index(group, (member + rotation) % group->count),
                         is_negative ? -magnitude : magnitude);
    }
}

static void spoil_some(maker *make, void *values, uint64_t count)
{
    const clq_dtype dtype = make->problem->dtype;
    const uint64_t spoiled = clqi_scale_format(make->problem) == CLQ_SCALE_E8M0 ? count / 100 + 1 : 1;
    for (uint64_t i = 0; i < spoiled; i++) {
        const uint64_t index = clqi_random_below(&make->state, count);
        const int choice = random_between(make, 0, 2);
        if (choice == 0)
            memset((char *)values + index * clq_dtype_size(dtype), 0xFF, clq_dtype_size(dtype));
        else
            clqi_store_float(values, dtype, index, choice == 1 ? INFINITY : -INFINITY);
    }
}

static void store_given_scale(maker *make, const clqi_quantized_arrays *arrays, uint64_t number, float step)
{
    const clqi_quantization *problem = make->problem;
    const clqi_scale scale = {
        .step = clqi_storable_scale(step, problem->scale_dtype),
        .byte = clqi_scale_format(problem) == CLQ_SCALE_E8M0 ? 120 : 0x70,
        .zero_point = random_between(make, 0, problem->element->high),
    };
    clqi_scale_store(problem, arrays, number, &scale);
}

void clqi_fill_values(const clqi_quantization *problem, clqi_pattern pattern, uint64_t seed, void *values,
                      const clqi_quantized_arrays *arrays)
{
    maker make = {.problem = problem, .state = seed, .exponent = -10, .is_moderate = pattern == CLQI_PATTERN_MODERATE};
    if (pattern == CLQI_PATTERN_GAUSSIAN)
        clqi_fill_gaussian(values, problem->dtype, clqi_value_count(&problem->geometry), seed);
    for (uint64_t number = 0; number < clqi_group_count(&problem->geometry); number++) {
        if (pattern != CLQI_PATTERN_GAUSSIAN) {
            const clqi_group group = clqi_group_at(&problem->geometry, number);
            fill_group(&make, &group, values);
        }
        if (problem->has_given_scales)
            store_given_scale(&make, arrays, number, ldexpf(make.kind == TIES ? 1 : 0.013F, make.exponent));
    }
    if (pattern == CLQI_PATTERN_NOT_FINITE)
        spoil_some(&make, values, clqi_value_count(&problem->geometry));
}

void clqi_fill_quantized(const clqi_quantization *problem, clqi_pattern pattern, uint64_t seed,
                         const clqi_quantized_arrays *arrays)
{
    maker make = {.problem = problem, .state = seed};
    const size_t scale_bytes = clq_dtype_size(problem->scale_dtype);
    clqi_fill_random_bytes(arrays->codes, clqi_code_bytes(problem), clqi_random(&make.state));
    /* Weights hold no NaN or infinity. */
    const clqi_element *element = problem->element;
    if (pattern == CLQI_PATTERN_GAUSSIAN && !element->is_integer && element->bits == 8)
        for (uint8_t *code = arrays->codes, *end = code + clqi_code_bytes(problem); code < end; code++)
            *code &= (*code & 0x7FU) > element->max_code ? 0xBF : 0xFF;
    for (uint64_t number = 0; number < clqi_group_count(&problem->geometry); number++) {
        store_given_scale(&make, arrays, number, 0.001F);
        if (pattern == CLQI_PATTERN_GAUSSIAN)
            continue;
        /* A byte of 0x00, 0x7F or 0xFF at the top reaches the subnormals, the overflow and the NaNs. */
        static const uint8_t tops[] = {0x00, 0x7F, 0xFF};
        uint8_t *scale = (uint8_t *)arrays->scales + number * scale_bytes;
        const int choice = random_between(&make, 0, 8);
        clqi_fill_random_bytes(scale, scale_bytes, clqi_random(&make.state));
        if (choice < (int)CLQI_COUNT(tops))
            scale[scale_bytes - 1] = tops[choice];
    }
}
