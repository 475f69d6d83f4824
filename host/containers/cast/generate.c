#include "containers/cast/generate.h"

#include <math.h>

#include "base/float_mode.h"
#include "base/random.h"
#include "base/size.h"
#include "base/text.h"
#include "clquant/cast.h"
#include "containers/cast/parts.h"
#include "reference/floats.h"
#include "reference/minifloat.h"
#include "reference/scale_rules.h"

enum {
    LIMIT_MEMBERS = 2, /* a block of ties starts with the two values that fix its scale */
    MIXED_RUN = 128,
};

/* The largest magnitude that gives nvfp4 a global scale of 1. A larger one would crush every other block. */
static const float nvfp4_ceiling = 448 * 6;

/* One value's place. */
typedef struct spot {
    const clqi_generator *generator;
    uint64_t block;
    uint64_t member;
    uint64_t block_size;
    uint64_t random;
} spot;

/* A value and then a step of -1, 0 or 1 to its neighbour in the dtype, away from zero if positive. */
typedef struct sample {
    float value;
    int step;
} sample;

static float with_random_sign(spot *at, float magnitude)
{
    return clqi_random(&at->random) & 1 ? -magnitude : magnitude;
}

/* In [0, 1). */
static float uniform(spot *at)
{
    return (float)(clqi_random(&at->random) >> 41) * 0x1p-23F;
}

static int mantissa_bits(clq_dtype dtype)
{
    return dtype == CLQ_F32 ? 23 : dtype == CLQ_F16 ? 10 : 7;
}

static int least_normal_exponent(clq_dtype dtype)
{
    return dtype == CLQ_F16 ? -14 : -126;
}

/* Visits every exponent of the dtype as `turn` grows, in strides so that a small tensor gets a wide spread. */
static int swept_exponent(const clqi_generator *generator, uint64_t turn)
{
    const bool is_nvfp4 = generator->scale_format == CLQ_SCALE_E4M3;
    const int least = is_nvfp4 ? -12 : least_normal_exponent(generator->dtype);
    const int greatest = is_nvfp4 ? 10 : 1 - least;
    return least + (int)((turn * 37 + generator->seed % 251) % (uint64_t)(greatest - least + 1));
}

static sample normal(spot *at)
{
    return (sample){clqi_random_normal(&at->random), 0};
}

static float tie_above(const clqi_element *element, uint32_t code)
{
    if (element->is_integer)
        return (float)code + 0.5F;
    return (clqi_minifloat_decode(element, code) + clqi_minifloat_decode(element, code + 1)) / 2;
}

/* The scale is a power of two, so that each tie is still one after scaling. */
static sample rounding(spot *at)
{
    const clqi_element *element = at->generator->element;
    const bool has_zero_point = clqi_has_zero_points(element);
    const float high = has_zero_point ? (element->max - 1) / 2 : element->max;
    if (at->member < LIMIT_MEMBERS)
        return (sample){at->member ? -high - (float)has_zero_point : high, 0};
    const uint64_t turn = at->block * (at->block_size - LIMIT_MEMBERS) + at->member - LIMIT_MEMBERS;
    const uint32_t ties = element->is_integer ? (uint32_t)high : element->max_code;
    const float tie = tie_above(element, (uint32_t)(turn / 6 % ties));
    return (sample){turn / 3 % 2 ? -tie : tie, (int)(turn % 3) - 1};
}

/* Where floor, rceil and even step to the next scale; for nvfp4, the ties between its scales. */
static float scale_step(const clqi_generator *generator, uint64_t turn)
{
    const clqi_element *element = generator->element;
    if (generator->scale_format == CLQ_SCALE_E4M3) {
        const uint32_t ties = CLQI_NVFP4_GREATEST_SCALE - CLQI_NVFP4_LEAST_SCALE;
        return element->max * tie_above(&clqi_e4m3, CLQI_NVFP4_LEAST_SCALE + (uint32_t)(turn % ties));
    }
    int ignored;
    const float mantissas[] = {1, 2 * frexpf(element->max, &ignored), 2 - ldexpf(1, -element->mantissa_bits - 1)};
    return ldexpf(mantissas[turn % 3], swept_exponent(generator, turn / 3));
}

static sample boundary(spot *at)
{
    const bool sets_global_scale = at->generator->scale_format == CLQ_SCALE_E4M3 && at->block == 0;
    const float largest = sets_global_scale ? nvfp4_ceiling : scale_step(at->generator, at->block / 3);
    if (at->member != at->block % at->block_size)
        return (sample){with_random_sign(at, largest * uniform(at) * 0.96875F), 0};
    return (sample){with_random_sign(at, largest), sets_global_scale ? 0 : (int)(at->block % 3) - 1};
}

static sample exponents(spot *at)
{
    const int below = at->member ? (int)clqi_random_below(&at->random, 20) : 0;
    const float mantissa = 1 + uniform(at) * 0.984375F;
    return (sample){with_random_sign(at, ldexpf(mantissa, swept_exponent(at->generator, at->block) - below)), 0};
}

/* Blocks get smaller in turn, from ones that hold the least normal numbers too. */
static sample subnormal(spot *at)
{
    const int bits = mantissa_bits(at->generator->dtype);
    const uint64_t units =
        clqi_random_below(&at->random, (uint64_t)2 << (bits - (int)(at->block % (uint64_t)(bits + 1))));
    return (sample){with_random_sign(at, ldexpf((float)units, least_normal_exponent(at->generator->dtype) - bits)), 0};
}

/* Each special value alone among ordinary ones, then filling a block. Only MX can hold NaN and infinity. */
static sample special(spot *at)
{
    const clqi_generator *generator = at->generator;
    const bool is_mx = generator->scale_format == CLQ_SCALE_E8M0;
    const float largest =
        generator->scale_format == CLQ_SCALE_E4M3 ? nvfp4_ceiling : clqi_largest_finite(generator->dtype);
    const float values[] = {
        0, is_mx ? INFINITY : largest, is_mx ? NAN : 0, -0.0F, is_mx ? -INFINITY : -largest, largest, -largest,
    };
    const bool fills_block = at->block / CLQI_COUNT(values) % 2;
    if (fills_block || at->member == at->block % at->block_size)
        return (sample){values[at->block % CLQI_COUNT(values)], 0};
    return clqi_random_below(&at->random, 4) ? normal(at) : (sample){with_random_sign(at, 0), 0};
}

static sample mixed(spot *at)
{
    sample (*const parts[])(spot *) = {normal, rounding, boundary, exponents, subnormal, special};
    const uint64_t run = at->block + at->member / MIXED_RUN;
    at->block /= CLQI_COUNT(parts);
    return parts[run % CLQI_COUNT(parts)](at);
}

static const char *const pattern_names[] = {"normal",    "rounding", "boundary", "exponents",
                                            "subnormal", "special",  "mixed"};
static sample (*const patterns[])(spot *) = {normal, rounding, boundary, exponents, subnormal, special, mixed};

const char *clq_cast_pattern_at(size_t index)
{
    return index < CLQI_COUNT(pattern_names) ? pattern_names[index] : NULL;
}

clq_status clqi_generator_open(const char *pattern, uint64_t seed, clq_dtype dtype, const clq_quantized *whole,
                               clqi_generator *generator, clq_error *error)
{
    const clqi_description description = clqi_description_of(whole);
    *generator = (clqi_generator){
        .seed = seed,
        .dtype = dtype,
        .scale_format = clqi_scale_format(&description.problem),
        .element = description.problem.element,
        .geometry = description.groups,
    };
    return clqi_parse_name("pattern", pattern, pattern_names, CLQI_COUNT(pattern_names), &generator->pattern, error);
}

static spot locate(const clqi_generator *generator, uint64_t index)
{
    const clqi_geometry *geometry = &generator->geometry;
    uint64_t state = generator->seed;
    state = clqi_random(&state) ^ index;
    spot at = {.generator = generator, .block_size = 1, .random = clqi_random(&state)};
    uint64_t blocks = 1;
    for (int axis = 2; axis >= 0 && patterns[generator->pattern] != normal; axis--) {
        const uint64_t position = index % geometry->extent[axis];
        index /= geometry->extent[axis];
        at.block += position / geometry->group[axis] * blocks;
        at.member += position % geometry->group[axis] * at.block_size;
        blocks *= clqi_groups_along(geometry, axis);
        at.block_size *= clqi_min(geometry->group[axis], geometry->extent[axis]);
    }
    return at;
}

void clqi_generate(const clqi_generator *generator, uint64_t first, uint64_t count, void *target)
{
    const fenv_t callers = clqi_float_mode_reset();
    for (uint64_t i = 0; i < count; i++) {
        spot at = locate(generator, first + i);
        const sample made = patterns[generator->pattern](&at);
        clqi_store_float(target, generator->dtype, i, made.value);
        if (generator->dtype == CLQ_F32)
            ((float *)target)[i] = clqi_f32_from_bits(clqi_f32_bits(((float *)target)[i]) + (uint32_t)made.step);
        else
            ((uint16_t *)target)[i] += made.step;
    }
    clqi_float_mode_restore(&callers);
}
