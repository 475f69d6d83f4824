/* A group's scale: the plain rules, and encoding and decoding with it.
 * Defined by: reference/scale_rules.c and reference/quantization.c.
 * Options:    SCALE_FORMAT, RECIPROCAL, SIGNED_SCALES; for NVFP4, LEAST_SCALE and GREATEST_SCALE. */
#include "common/elements.h"
#include "common/floats.h"

#define E8M0_NAN 0xFFU

#ifndef SIGNED_SCALES
#define SIGNED_SCALES 0
#endif
#define KEEPS_SIDES (HAS_ZERO_POINTS || SIGNED_SCALES)

/* Magnitudes as f32 bits. Unless it KEEPS_SIDES, `positive` is the largest of either sign. */
typedef struct value_range {
    lane_uint negative, positive;
} value_range;

typedef struct group_scale {
    lane_uint stored; /* its bits in memory */
    lane_float step;
    lane_float inverse;
    lane_int zero_point;
} group_scale;

INLINE value_range range_of(lane_float x)
{
    const lane_uint magnitude = magnitude_bits(x);
    if (!KEEPS_SIDES)
        return (value_range){0, magnitude};
    return (value_range){as_lane_int(x) < 0 ? magnitude : 0U, as_lane_int(x) < 0 ? 0U : magnitude};
}

INLINE value_range merge_ranges(value_range a, value_range b)
{
    return (value_range){greatest(a.negative, b.negative), greatest(a.positive, b.positive)};
}

INLINE lane_uint largest_of(value_range range)
{
    return greatest(range.negative, range.positive);
}

INLINE group_scale scale_from_stored(lane_uint stored, lane_int zero_point, const quantization_arguments *problem)
{
    group_scale scale = {stored, 0, 0, zero_point};
#if SCALE_FORMAT == SCALE_E8M0
    /* 2^-127 is subnormal. */
    scale.step = as_lane_float(stored == E8M0_NAN ? F32_NAN : greatest(stored << 23, 1U << 22));
    scale.inverse = as_lane_float(greatest((254U - stored) << 23, 1U << 22));
#elif SCALE_FORMAT == SCALE_E4M3
    const lane_uint code = stored & 0x7FU;
    const lane_uint magnitude = code == 0x7FU ? F32_NAN : as_lane_uint(minifloat_decode(code, 3, -6));
    scale.step = exact_divide(as_lane_float(magnitude | (stored & 0x80U) << 24), problem->global_scale);
#else
    scale.step = widen(stored, problem->scale_type);
    if (RECIPROCAL)
        scale.inverse = exact_divide(1.0f, scale.step);
#endif
    return scale;
}

#if SCALE_FORMAT == SCALE_E8M0

INLINE group_scale plain_scale(value_range range, const quantization_arguments *problem)
{
    const lane_uint largest = range.positive;
    lane_uint byte;
    if (problem->rule == RULE_RCEIL) {
        const lane_uint ratio = as_lane_uint(exact_multiply(as_lane_float(largest), exact_divide(1.0f, ELEMENT_MAX)));
        byte = ratio > 1U << 22 ? least((ratio + 0x7FFFFFU) >> 23, 254U) : 0U;
    } else {
        const uint half_step = problem->rule == RULE_EVEN ? 1U << (22 - MANTISSA_BITS) : 0;
        byte = greatest((largest + half_step) >> 23, (uint)MAX_EXPONENT) - (uint)MAX_EXPONENT;
    }
    return scale_from_stored(largest > F32_INFINITY ? E8M0_NAN : byte, 0, problem);
}

#elif SCALE_FORMAT == SCALE_E4M3

INLINE group_scale plain_scale(value_range range, const quantization_arguments *problem)
{
    const lane_float wanted =
        exact_multiply(problem->global_scale, exact_divide(as_lane_float(range.positive), ELEMENT_MAX));
    const lane_uint code = minifloat_encode(wanted, 3, -6, 448.0f) & 0xFFU;
    return scale_from_stored(greatest(code, (uint)LEAST_SCALE), 0, problem);
}

#else

INLINE lane_uint storable_scale(lane_float scale, uint type)
{
    const uint smallest = F32_POWER_OF_TWO(type == TYPE_F16 ? -24 : -126);
    return narrow(as_lane_float(least(greatest(as_lane_uint(scale), smallest), largest_finite_bits(type))), type);
}

#if SIGNED_SCALES
#define ELEMENT_REACH ((float)-(ELEMENT_LOW))
#else
#define ELEMENT_REACH ELEMENT_MAX
#endif

/* A signed scale gets its sign when its search ends. */
INLINE group_scale plain_scale(value_range range, const quantization_arguments *problem)
{
    lane_float span = as_lane_float(SIGNED_SCALES ? largest_of(range) : range.positive);
    if (HAS_ZERO_POINTS)
        span = exact_add(span, as_lane_float(range.negative));
    const lane_float wanted = as_lane_uint(span) == 0U ? 1.0f : exact_divide(span, ELEMENT_REACH);
    group_scale scale = scale_from_stored(storable_scale(wanted, problem->scale_type), 0, problem);
#if HAS_ZERO_POINTS
    const lane_float zero = exact_divide(as_lane_float(range.negative), scale.step);
    scale.zero_point = as_lane_int(LESSER(zero, (float)ELEMENT_HIGH) + INTEGER_ROUNDER) & (int)CODE_MASK;
#endif
    return scale;
}

#endif

INLINE lane_float apply_scale(lane_float x, group_scale scale)
{
    return SCALE_FORMAT == SCALE_E8M0 || RECIPROCAL ? exact_multiply(x, scale.inverse) : exact_divide(x, scale.step);
}

#if IS_INTEGER

/* INTEGER_ROUNDER plus the value's level. The zero point goes in before the rounding or after, as the arithmetic says.
 */
INLINE lane_float rounded_level(lane_float x, group_scale scale)
{
    const lane_float zero_point = HAS_ZERO_POINTS ? CONVERT(scale.zero_point, lane_float) : (lane_float)0;
    const bool adds_after = HAS_ZERO_POINTS && !RECIPROCAL;
    const lane_float low = adds_after ? (float)ELEMENT_LOW - zero_point : (lane_float)ELEMENT_LOW;
    const lane_float high = adds_after ? (float)ELEMENT_HIGH - zero_point : (lane_float)ELEMENT_HIGH;
    lane_float level = apply_scale(x, scale);
    if (HAS_ZERO_POINTS && RECIPROCAL)
        level += zero_point;
    level = GREATER(level, low);
    level = LESSER(level, high) + INTEGER_ROUNDER;
    return adds_after ? level + zero_point : level;
}

/* What turns a two's complement code into a biased one, and back. */
INLINE uint code_flip(const quantization_arguments *problem)
{
    return !HAS_ZERO_POINTS && problem->has_biased_codes ? CODE_SIGN : 0;
}

INLINE lane_uint encode(lane_float x, group_scale scale, const quantization_arguments *problem)
{
    return (as_lane_uint(rounded_level(x, scale)) & CODE_MASK) ^ code_flip(problem);
}

INLINE lane_float element_value(lane_uint code, group_scale scale, const quantization_arguments *problem)
{
    const lane_uint level =
        HAS_ZERO_POINTS ? code - as_lane_uint(scale.zero_point) : (code ^ (code_flip(problem) ^ CODE_SIGN)) - CODE_SIGN;
    return CONVERT(as_lane_int(level), lane_float);
}

#else

/* In the low 16 bits. */
INLINE lane_uint encode_magnitude(lane_float magnitude, group_scale scale)
{
    return minifloat_encode(apply_scale(magnitude, scale), MANTISSA_BITS, MIN_EXPONENT, ELEMENT_MAX);
}

INLINE lane_uint encode(lane_float x, group_scale scale, const quantization_arguments *problem)
{
    const lane_uint code =
        (encode_magnitude(magnitude_of(x), scale) & 0xFFU) | (as_lane_uint(x) >> (32 - ELEMENT_BITS) & CODE_SIGN);
    return SCALE_FORMAT != SCALE_E8M0 ? code : scale.stored == E8M0_NAN ? CODE_SIGN - 1 : code;
}

INLINE lane_float element_value(lane_uint code, group_scale scale, const quantization_arguments *problem)
{
    return decode_element(code);
}

#endif

/* The bits of a code's value in FLOAT_TYPE. */
INLINE lane_uint decode(lane_uint code, group_scale scale, const quantization_arguments *problem)
{
    const lane_float element = element_value(code, scale, problem);
    const lane_uint value = as_lane_uint(exact_multiply(element, scale.step));
    const lane_uint magnitude = value & F32_MAGNITUDE;
    lane_uint limit = largest_finite_bits(FLOAT_TYPE);
#if HAS_INFINITY
    limit = magnitude_bits(element) == F32_INFINITY ? F32_INFINITY : limit;
#endif
    return narrow(as_lane_float(magnitude > F32_INFINITY ? F32_NAN : least(magnitude, limit) | (value & F32_SIGN)),
                  FLOAT_TYPE);
}

INLINE uint load_scale_bits(__global const void *scales, ulong index, const quantization_arguments *problem)
{
    if (SCALE_FORMAT != SCALE_FLOAT)
        return ((__global const uchar *)scales)[index];
    return problem->scale_type == TYPE_F32 ? ((__global const uint *)scales)[index]
                                           : ((__global const ushort *)scales)[index];
}

INLINE group_scale load_scale(__global const void *scales, __global const int *zero_points, ulong index,
                              const quantization_arguments *problem)
{
    return scale_from_stored(load_scale_bits(scales, index, problem), HAS_ZERO_POINTS ? zero_points[index] : 0,
                             problem);
}

INLINE void store_scale(__global void *scales, __global int *zero_points, ulong index, uint stored, int zero_point,
                        const quantization_arguments *problem)
{
    if (SCALE_FORMAT != SCALE_FLOAT)
        ((__global uchar *)scales)[index] = (uchar)stored;
    else if (problem->scale_type == TYPE_F32)
        ((__global uint *)scales)[index] = stored;
    else
        ((__global ushort *)scales)[index] = (ushort)stored;
    if (HAS_ZERO_POINTS)
        zero_points[index] = zero_point;
}
