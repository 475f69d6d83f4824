/* f32, f16 and bf16.
 * Options: FLOAT_TYPE, the type of the unquantized values. */
#include "common/lanes.h"
#include "common/quantization_arguments.h"

#if FLOAT_TYPE == TYPE_F32
typedef uint stored_float;
#else
typedef ushort stored_float;
#endif

INLINE lane_float widen(lane_uint bits, uint type)
{
    if (type != TYPE_F16)
        return as_lane_float(type == TYPE_F32 ? bits : bits << 16);
    const lane_uint magnitude = bits & 0x7FFFU;
    const lane_uint subnormal = as_lane_uint(CONVERT(as_lane_int(magnitude), lane_float) * 0x1p-24f);
    const lane_uint normal = (magnitude << 13) + (magnitude >= 0x7C00U ? 0x70000000U : 0x38000000U);
    return as_lane_float((magnitude < 0x400U ? subnormal : normal) | (bits & 0x8000U) << 16);
}

/* To nearest even. A NaN must be F32_NAN, and a finite value within the type's range. */
INLINE lane_uint narrow(lane_float x, uint type)
{
    const lane_uint bits = as_lane_uint(x);
    if (type != TYPE_F16)
        return type == TYPE_F32 ? bits : (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
    const lane_uint magnitude = bits & F32_MAGNITUDE;
    /* Adding one half leaves a multiple of 2^-24 in the low bits. */
    const lane_uint subnormal = as_lane_uint(as_lane_float(magnitude) + 0.5f) - F32_POWER_OF_TWO(-1);
    const lane_uint bias = magnitude >= F32_INFINITY ? 0x70000000U : 0x38000000U;
    const lane_uint normal = (magnitude - bias + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
    return (magnitude < F32_POWER_OF_TWO(-14) ? subnormal : normal) | (bits >> 16 & 0x8000U);
}

INLINE uint largest_finite_bits(uint type)
{
    return type == TYPE_F32 ? F32_LARGEST : type == TYPE_F16 ? 0x477FE000U : 0x7F7F0000U;
}
