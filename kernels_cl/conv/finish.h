/* The last step, from sums to stored outputs. Define FINISH_LANES as 4 or 16 first.
 * Single lanes are reached by rotating, since Intel's vectorizer miscompiles a private array of them. */
#include "common/exact_float.h"
#include "conv/geometry.h"

#if FINISH_LANES == 4
typedef int4 int_lanes;
typedef uint4 uint_lanes;
typedef float4 float_lanes;
#define WITH_LANES(name) name##4
#define ROTATED(lanes) (lanes).s1230
#else
typedef int16 int_lanes;
typedef uint16 uint_lanes;
typedef float16 float_lanes;
#define WITH_LANES(name) name##16
#define ROTATED(lanes) (lanes).s123456789abcdef0
#endif

/* Sums wrap, which signed arithmetic does not promise. */
INLINE int_lanes add_wrapping(int_lanes a, int_lanes b)
{
    return WITH_LANES(as_int)(WITH_LANES(as_uint)(a) + WITH_LANES(as_uint)(b));
}

INLINE int_lanes remove_zero_points(int_lanes sums, int_lanes zero_points, int row_sum)
{
    return WITH_LANES(as_int)(WITH_LANES(as_uint)(sums) - WITH_LANES(as_uint)(zero_points) * (uint)row_sum);
}

INLINE float_lanes multiply_exactly(float_lanes values, float_lanes multipliers)
{
#if EXACT_FLOAT
    return values * multipliers;
#else
    /* A whole number times a normal one is zero or normal, so only subnormal multipliers need the emulation. */
    if (!any((WITH_LANES(as_int)(multipliers) & 0x7F800000) == 0))
        return values * multipliers;
#pragma unroll 1
    for (int lane = 0; lane < FINISH_LANES; lane++) {
        values.s0 = exact_multiply(values.s0, multipliers.s0);
        values = ROTATED(values);
        multipliers = ROTATED(multipliers);
    }
    return values;
#endif
}

/* The bits of the outputs; a byte is the low one of its lane. */
INLINE int_lanes finish(const conv_arguments *a, int_lanes sums, float_lanes multipliers)
{
    const float_lanes values = WITH_LANES(convert_float)(sums);
    if (a->output_kind == CONV_OUTPUT_BYTES) {
        /* A subnormal multiplier gives a product that rounds to zero, whether it is flushed or not. */
        float_lanes v = values * multipliers;
        const float_lanes least = (float)a->output_least, greatest = (float)a->output_greatest;
        v = v > least ? v : least;
        v = v < greatest ? v : greatest;
        /* Adding 1.5 * 2^23 rounds to even and leaves the integer in the low bits. */
        return WITH_LANES(as_int)(v + 0x1.8p23f) + a->output_zero_point;
    }
    const int_lanes bits =
        a->output_kind == CONV_OUTPUT_F32 ? WITH_LANES(as_int)(multiply_exactly(values, multipliers)) : sums;
    return a->relu ? bits & ~(bits >> 31) : bits;
}

/* Stores the first `count` lanes, `step` elements apart. */
INLINE void store_outputs(const conv_arguments *a, __global uchar *output, long index, long step, int count,
                          int_lanes bits)
{
    __global int *words = (__global int *)output;
    const bool is_bytes = a->output_kind == CONV_OUTPUT_BYTES;
    if (step == 1 && count >= FINISH_LANES) {
#if FINISH_LANES == 4
        /* GPUs split a store that is not known to be aligned. */
        if (index % 4 == 0) {
            if (is_bytes)
                *(__global uchar4 *)(output + index) = convert_uchar4(bits);
            else
                *(__global int4 *)(words + index) = bits;
            return;
        }
#endif
        if (is_bytes)
            WITH_LANES(vstore)(WITH_LANES(convert_uchar)(bits), 0, output + index);
        else
            WITH_LANES(vstore)(bits, 0, words + index);
        return;
    }
#pragma unroll 1
    for (int left = min(count, FINISH_LANES); left > 0; left--, index += step, bits = ROTATED(bits)) {
        if (is_bytes)
            output[index] = (uchar)bits.s0;
        else
            words[index] = bits.s0;
    }
}
