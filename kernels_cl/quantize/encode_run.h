/* For CPUs: encodes a run of 32 values as two vectors of floats, and packs the codes. */
#include "common/runs.h"
#include "quantize/contract.h"

/* bf16 widens without a shuffle if the vectors take the even and the odd values; other types take the two halves. */
#define SPLITS_BY_PARITY (FLOAT_TYPE == TYPE_BF16)

INLINE float16 load_part(__global const stored_float *run, int part)
{
    if (SPLITS_BY_PARITY)
        return as_float16(part ? LOAD(uint16, run) & 0xFFFF0000U : LOAD(uint16, run) << 16);
    return load_floats(run + 16 * part);
}

/* The low 16 bits of both parts' lanes, in the run's order. */
INLINE ushort32 join_parts(uint16 first, uint16 second)
{
    if (SPLITS_BY_PARITY)
        return REINTERPRET((first & 0xFFFFU) | second << 16, ushort32);
    return __builtin_shufflevector(REINTERPRET(first, ushort32), REINTERPRET(second, ushort32), 0, 2, 4, 6, 8, 10, 12,
                                   14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54,
                                   56, 58, 60, 62);
}

/* Each part has its own scale, since NVFP4 changes scale within a run. */
INLINE ushort32 encode_run(__global const stored_float *run, group_scale first_scale, group_scale second_scale,
                           const quantization_arguments *problem)
{
    const float16 first = load_part(run, 0);
    const float16 second = load_part(run, 1);
#if IS_INTEGER
    const ushort32 levels =
        join_parts(as_uint16(rounded_level(first, first_scale)), as_uint16(rounded_level(second, second_scale)));
    return (levels & (ushort)CODE_MASK) ^ (ushort)code_flip(problem);
#else
    const ushort32 tops =
        FLOAT_TYPE == TYPE_F32 ? join_parts(as_uint16(first) >> 16, as_uint16(second) >> 16) : LOAD(ushort32, run);
    const ushort32 magnitudes = join_parts(encode_magnitude(magnitude_of(first), first_scale),
                                           encode_magnitude(magnitude_of(second), second_scale));
    return magnitudes | (tops >> (ushort)(16 - ELEMENT_BITS) & (ushort)CODE_SIGN);
#endif
}

/* `target` must be aligned to the packed run if it `streams`. */
INLINE void store_run(ushort32 run, __global uchar *target, bool streams)
{
#if CODES_PER_BYTE == 2
    const uint16 pairs = as_uint16(run);
    STORE_OR_STREAM(uchar16, target, CONVERT(pairs | pairs >> 12, uchar16), streams);
#else
    STORE_OR_STREAM(uchar32, target, CONVERT(run, uchar32), streams);
#endif
}

INLINE bool any_not_finite(uint16 largest)
{
    const uchar16 flags = CONVERT(largest >= F32_INFINITY, uchar16);
    return (as_ulong2(flags).x | as_ulong2(flags).y) != 0;
}

/* Stores the first `count` lanes. */
INLINE void store_scales(group_scale scale, __global void *scales, __global int *zero_points, ulong first, uint count,
                         const quantization_arguments *problem)
{
    if (count < LANES) {
        for (uint i = 0; i < count; i++)
            store_scale(scales, zero_points, first + i, scale.stored[i], scale.zero_point[i], problem);
        return;
    }
    if (SCALE_FORMAT != SCALE_FLOAT)
        STORE(uchar16, (__global uchar *)scales + first, CONVERT(scale.stored, uchar16));
    else if (problem->scale_type == TYPE_F32)
        STORE(uint16, (__global uint *)scales + first, scale.stored);
    else
        STORE(ushort16, (__global ushort *)scales + first, CONVERT(scale.stored, ushort16));
    if (HAS_ZERO_POINTS)
        STORE(int16, zero_points + first, scale.zero_point);
}

#if SEARCH

/* Searches 16 groups at once. values[i] holds value number i of each. */
INLINE group_scale search_lanes(const float16 *values, uint count, group_scale plain, value_range range,
                                const quantization_arguments *problem)
{
    uint16 sums[SEARCH_TERMS];
    for (int term = 0; term < SEARCH_TERMS; term++) {
        const group_scale candidate = search_candidate(plain, term, problem);
        uint16 sum = 0;
#pragma unroll 4
        for (uint i = 0; i < count; i++)
            sum += search_term(values[i], candidate, range, term);
        sums[term] = sum;
    }
    return search_end(plain, range, sums, count, problem);
}

#endif
