/* What the quantize kernels for CPUs share: 16 values, or 16 groups, at a time. */
#include "common/runs.h"
#include "quantize/contract.h"

/* Two streams of eight codes. */
INLINE ulong2 pack_octets(uint16 codes)
{
    const uint8 pairs = codes.even | codes.odd << CODE_BITS;
    const ulong4 quads = CONVERT(pairs.even | pairs.odd << 2 * CODE_BITS, ulong4);
    return quads.even | quads.odd << 4 * CODE_BITS;
}

/* Stores the first `count` codes, and pads them to a byte with zeros. */
INLINE void store_some_codes(uint16 codes, uint count, __global uchar *target)
{
    const ulong2 octets = pack_octets(LANE_NUMBERS < count ? codes : 0U);
    for (uint i = 0; i < CODE_BYTES(count); i++)
        target[i] = (uchar)(i < CODE_BITS ? octets.x >> 8 * i : octets.y >> 8 * (i - CODE_BITS));
}

INLINE void encode_vector(__global const stored_float *values, group_scale scale, __global uchar *target,
                          const quantization_arguments *problem)
{
    const uint16 codes = encode(load_floats(values), scale, problem);
#if CODE_BITS == 4
    STORE(uchar8, target, CONVERT(as_ulong8(codes) | as_ulong8(codes) >> 28, uchar8));
#elif CODE_BITS == 8
    STORE(uchar16, target, CONVERT(codes, uchar16));
#else
    store_some_codes(codes, LANES, target);
#endif
}

INLINE bool any_lane(int16 condition)
{
    const ulong2 flags = as_ulong2(CONVERT(condition, char16));
    return (flags.x | flags.y) != 0;
}

/* The lanes whose group the fast encoders cannot take: it is not finite, or its levels would overflow 16 bits. */
INLINE int16 is_out_of_bounds(value_range range, group_scale scale)
{
    if (SCALE_FORMAT == SCALE_E8M0)
        return range.positive >= F32_INFINITY;
    return largest_of(range) > least(magnitude_bits(scale.step * 0x1p14f), F32_LARGEST);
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

/* Candidates that share each load: a divisor of SEARCH_TERMS whose state fits the registers. */
#ifdef __AVX512F__
#define TERMS_AT_ONCE (SEARCH_TERMS % 4 == 0 ? 4 : SEARCH_TERMS % 3 == 0 ? 3 : SEARCH_TERMS % 2 == 0 ? 2 : 1)
#else
#define TERMS_AT_ONCE (SEARCH_TERMS % 2 == 0 ? 2 : 1)
#endif

#endif
