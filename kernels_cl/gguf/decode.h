/* Reading GGUF's blocks, and what every gguf_dequantize kernel takes.
 * Defined by: reference/gguf/blocks.c, bit for bit. */
#include "gguf/format.h"

#define GGUF_DEQUANTIZE_PARAMETERS \
    __global stored_float *restrict output, __global const uchar *restrict blocks, const gguf_arguments problem

INLINE uint load_bits(__global const uchar *block, uint position, uint bits)
{
    return block[position / 8] >> position % 8 & ((1U << bits) - 1);
}

INLINE int load_integer(__global const uchar *block, gguf_integers integers, uint index)
{
    uint stored = load_bits(block, field_position(integers.low, index), integers.low.bits);
    if (integers.high.bits)
        stored |= load_bits(block, field_position(integers.high, index), integers.high.bits) << integers.low.bits;
    return ((int)stored ^ integers.flip) + integers.bias;
}

/* `index` counts each run's s, and then each run's t. */
INLINE int load_scale(__global const uchar *block, gguf_integers scales, uint index)
{
    if (!HAS_MINIMUM || scales.low.bits != 6)
        return load_integer(block, scales, index);
    const split_position position = six_bit_position(scales.low, index);
    return load_bits(block, position.low, position.low_bits) | load_bits(block, position.high, 6 - position.low_bits)
                                                                   << position.low_bits;
}

INLINE lane_float load_f16(__global const uchar *bytes)
{
    const uint bits = bytes[0] | bytes[1] << 8;
#if LANES == 16
    return widen_halves((short16)(short)bits);
#else
    return widen(bits, TYPE_F16);
#endif
}

INLINE grid load_grid(__global const uchar *block, uint run, const gguf_arguments *problem)
{
    grid result = {0.0f, 0.0f};
    if (LEVELS == LEVELS_FP4) {
        result.step = step_of_byte((uint)block[run], problem->scaling);
        return result;
    }
    const bool has_two_levels = problem->scaling == SCALING_TWO_LEVEL;
    result.step =
        load_f16(block + problem->d_offset) * (float)(has_two_levels ? load_scale(block, problem->scales, run) : 1);
    if (HAS_MINIMUM)
        result.offset = load_f16(block + problem->m_offset) *
                        (float)(has_two_levels ? load_scale(block, problem->scales, problem->run_count + run) : -1);
    return result;
}

/* The output's bits. Only an E8M0 step can make a subnormal. */
INLINE lane_uint decode(lane_int code, grid of_run)
{
    const lane_float product =
        LEVELS == LEVELS_FP4 ? exact_multiply(of_run.step, level_of(code)) : of_run.step * level_of(code);
    const lane_uint bits = as_lane_uint(HAS_MINIMUM ? product - of_run.offset : product);
    const lane_uint magnitude = bits & F32_MAGNITUDE;
    const lane_uint saturated = (bits & F32_SIGN) | least(magnitude, largest_finite_bits(FLOAT_TYPE));
    const lane_uint kept = FLOAT_TYPE == TYPE_F32 ? bits : magnitude == F32_INFINITY ? bits : saturated;
    return narrow(as_lane_float(magnitude > F32_INFINITY ? (lane_uint)F32_NAN : kept), FLOAT_TYPE);
}
