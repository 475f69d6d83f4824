/* Reading the im2col matrix on a GPU, 16 values at a time. Values become signed, and are zero past the depth.
 * Options: DOT_NVIDIA, DOT_AMD or neither. */
#include "conv/geometry.h"

#ifndef __has_builtin
#define __has_builtin(name) 0
#endif

/* Adds the four products of signed bytes, wrapping. */
INLINE int dot_bytes(uint a, uint b, int sum)
{
#if defined(DOT_NVIDIA)
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#elif defined(DOT_AMD) && __has_builtin(__builtin_amdgcn_sudot4)
    return __builtin_amdgcn_sudot4(true, as_int(a), true, as_int(b), sum, false);
#elif defined(DOT_AMD) && __has_builtin(__builtin_amdgcn_sdot4)
    return __builtin_amdgcn_sdot4(as_int(a), as_int(b), sum, false);
#elif defined(cl_khr_integer_dot_product) && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
    return as_int(as_uint(sum) + as_uint(dot_4x8packed_ss_int(a, b)));
#else
    const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return as_int(as_uint(sum) + as_uint(products.x + products.y + products.z + products.w));
#endif
}

INLINE int dot_chunks(uint4 a, uint4 b, int sum)
{
    return dot_bytes(a.w, b.w, dot_bytes(a.z, b.z, dot_bytes(a.y, b.y, dot_bytes(a.x, b.x, sum))));
}

/* A position along a patch. */
typedef struct cursor {
    int ky, kx, channel;
} cursor;

INLINE cursor cursor_at(const conv_arguments *a, int k)
{
    if (a->depth == a->group_inputs)
        return (cursor){k >= a->depth, 0, k};
    const int tap = k / a->group_inputs, ky = tap / a->x.taps;
    return (cursor){ky, tap - ky * a->x.taps, k - tap * a->group_inputs};
}

INLINE uint load_next_value(const conv_arguments *a, __global const uchar *input, window w, cursor *at)
{
    if (at->ky >= a->y.taps)
        return 0;
    uint value = a->input_zero_point;
    if (has_tap(a, w, at->ky, at->kx))
        value = input[tap_offset(a, w, at->ky, at->kx) + at->channel * a->channel_step] ^ a->input_flip;
    if (++at->channel == a->group_inputs) {
        at->channel = 0;
        if (++at->kx == a->x.taps)
            *at = (cursor){at->ky + 1, 0, 0};
    }
    return value ^ 0x80;
}

INLINE uint4 load_chunk(const conv_arguments *a, __global const uchar *input, window w, const cursor at)
{
    if (at.ky >= a->y.taps)
        return 0;
    if (a->has_aligned_runs) {
        if (!has_tap(a, w, at.ky, at.kx))
            return (a->input_zero_point ^ 0x80) * 0x01010101U;
        const uint4 values = *(__global const uint4 *)(input + tap_offset(a, w, at.ky, at.kx) + at.channel);
        return values ^ (a->input_flip ^ 0x80) * 0x01010101U;
    }
    cursor moving = at;
    uint4 chunk = 0;
#pragma unroll 1
    for (int i = 0; i < 4; i++) {
        uint word = 0;
#pragma unroll
        for (int shift = 0; shift < 32; shift += 8)
            word |= load_next_value(a, input, w, &moving) << shift;
        chunk = (uint4)(chunk.yzw, word);
    }
    return chunk;
}
