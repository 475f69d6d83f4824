/* Dequantization for CPUs: a work-item takes a long stretch of the output in order, 16 values at a time.
 * Defined by: reference/quantize.c, bit for bit.
 * Options:    VALUES_PER_ITEM.
 * Assumes:    rectangles that are whole vectors wide. */
#include "common/code_octets.h"
#include "common/runs.h"
#include "dequantize/contract.h"

INLINE ushort16 load_codes(__global const uchar *codes, ulong index)
{
#if CODE_BITS == 4
    const uint8 pairs = CONVERT(LOAD(uchar8, codes + index / 2), uint8);
    return as_ushort16(pairs | pairs << 12) & (ushort)CODE_MASK;
#elif CODE_BITS == 8
    return CONVERT(LOAD(uchar16, codes + index), ushort16) & (ushort)CODE_MASK;
#else
    const ulong low = load_code_octet(codes, index / 8), high = load_code_octet(codes, index / 8 + 1);
    const uint4 quads = (uint4)(low, low >> 4 * CODE_BITS, high, high >> 4 * CODE_BITS);
    const uint4 shifts = (uint4)(0, 1, 2, 3) * CODE_BITS;
    return CONVERT(quads.s0000111122223333 >> (uint16)(shifts, shifts, shifts, shifts) & CODE_MASK, ushort16);
#endif
}

/* A shifted minifloat is an f16 of its value over a power of two, so the processor can widen it. What is not finite, or
 * may saturate, takes the long way. */
INLINE uint16 decode_quickly(ushort16 codes, group_scale scale, const quantization_arguments *problem)
{
#if !IS_INTEGER && defined(__AVX2__) && defined(__F16C__)
    const ushort16 magnitudes = codes & (ushort)(CODE_SIGN - 1);
    const bool is_finite = !__builtin_ia32_pmovmskb256(REINTERPRET(as_short16(magnitudes) > (short)MAX_CODE, char32));
    if (is_finite && (as_uint(scale.step.s0 * ELEMENT_MAX) & F32_MAGNITUDE) <= largest_finite_bits(FLOAT_TYPE)) {
        const ushort16 signs = (codes ^ magnitudes) << (ushort)(16 - ELEMENT_BITS);
        const float16 elements = widen_halves(as_short16(signs | magnitudes << (ushort)(10 - MANTISSA_BITS))) *
                                 as_float(F32_POWER_OF_TWO(MIN_EXPONENT + 14));
        return narrow(exact_multiply(elements, scale.step), FLOAT_TYPE);
    }
#endif
    return decode(CONVERT(codes, uint16), scale, problem);
}

INLINE void store_values(uint16 bits, __global stored_float *target, bool streams)
{
#if FLOAT_TYPE == TYPE_F32
    STORE_OR_STREAM(uint16, target, bits, streams);
#else
    STORE_OR_STREAM(ushort16, target, CONVERT(bits, ushort16), streams);
#endif
}

__kernel void dequantize(DEQUANTIZE_PARAMETERS)
{
    ulong index = get_global_id(0) * (ulong)VALUES_PER_ITEM;
    const ulong end = LESSER(index + VALUES_PER_ITEM, problem.rows * problem.columns);
    const bool streams = problem.streams_output && (size_t)output % 64 == 0;

    /* A byte has few values, and working out each one's step once is much cheaper than doing so for each block. */
    float steps[256];
    for (uint first = 0; SCALE_FORMAT != SCALE_FLOAT && first < 256; first += LANES) {
        const uint16 bytes = first + (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        vstore16(scale_from_stored(bytes, 0, &problem).step, 0, steps + first);
    }

    ulong row = index / problem.columns;
    ulong across = index % problem.columns / problem.group_columns;
    ulong down = row / problem.group_rows;
    while (index < end) {
        const ulong number = (down * problem.groups_across + across) * problem.scale_stride;
        const ulong edge = row * problem.columns + LESSER((across + 1) * problem.group_columns, problem.columns);
        group_scale scale = {0, 0, 0, 0};
        if (SCALE_FORMAT == SCALE_FLOAT)
            scale = load_scale(scales, zero_points, number, &problem);
        else
            scale.step = steps[load_scale_bits(scales, number, &problem)];
        for (; index < LESSER(edge, end); index += LANES)
            store_values(decode_quickly(load_codes(codes, index), scale, &problem), output + index, streams);
        if (++across == problem.groups_across) {
            across = 0;
            down += ++row == (down + 1) * problem.group_rows;
        }
    }
    FINISH_STREAMING();
}
