/* For x86: encodes a quad (four runs) at a time, unless is_out_of_bounds(). Each run becomes 32 words of 16 bits, in
 * order; signs and packing then work on 64 bytes at once. */
#include "common/x86_bytes.h"
#include "quantize/vectors.h"

#define QUAD (4 * RUN)

#if HAS_X86_BYTES

#define WORDS(x) REINTERPRET(x, ushort32)
#define STORED_MANTISSA_BITS (FLOAT_TYPE == TYPE_BF16 ? 7 : 10)
#define EVERY_BYTE(value) (0x01010101U * (value))

/* bf16 widens without a shuffle if two vectors take the even and the odd values; other types take the two halves. */
#define SPLITS_BY_PARITY (FLOAT_TYPE == TYPE_BF16)

INLINE float16 load_part(__global const stored_float *run, int part, bool drops_sign)
{
    if (SPLITS_BY_PARITY) {
        const uint16 pairs = LOAD(uint16, run) & (drops_sign ? 0x7FFF7FFFU : ~0U);
        return as_float16(part ? pairs & 0xFFFF0000U : pairs << 16);
    }
    const float16 values = load_floats(run + 16 * part);
    return drops_sign ? magnitude_of(values) : values;
}

/* The low 16 bits of both parts' lanes, in the run's order. */
INLINE uint16 join_parts(uint16 first, uint16 second)
{
    if (SPLITS_BY_PARITY)
        return (first & 0xFFFFU) | second << 16;
    return as_uint16(__builtin_shufflevector(WORDS(first), WORDS(second), 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24,
                                             26, 28, 30, 32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60,
                                             62));
}

#if IS_INTEGER

/* Not yet clipped. */
INLINE uint16 encode_part(float16 x, group_scale scale)
{
    float16 level = apply_scale(x, scale);
    if (HAS_ZERO_POINTS && RECIPROCAL)
        level += CONVERT(scale.zero_point, float16);
    return as_uint16(level + INTEGER_ROUNDER) + (HAS_ZERO_POINTS && !RECIPROCAL ? as_uint16(scale.zero_point) : 0U);
}

/* Each part has its own scale. */
INLINE uint16 encode_run(__global const stored_float *run, group_scale first, group_scale second)
{
    return join_parts(encode_part(load_part(run, 0, false), first), encode_part(load_part(run, 1, false), second));
}

/* The codes of two runs, as bytes in packed order. */
INLINE uint16 code_bytes(__global const stored_float *runs, const uint16 *words, const quantization_arguments *problem)
{
#if HAS_ZERO_POINTS
    return least_bytes(pack_unsigned(words[0], words[1]), ELEMENT_HIGH);
#else
    char64 levels = REINTERPRET(pack_signed(words[0], words[1]), char64);
    levels = GREATER(levels, (char64)ELEMENT_LOW);
    return (as_uint16(LESSER(levels, (char64)ELEMENT_HIGH)) & EVERY_BYTE(CODE_MASK)) ^ EVERY_BYTE(code_flip(problem));
#endif
}

#else

/* As minifloat_encode(), but not yet clipped, and one multiply-add of the sum's two halves joins its exponent to its
 * rounded mantissa. The result is the code times 2^(7 - MANTISSA_BITS). */
INLINE uint16 encode_part(float16 magnitude, group_scale scale)
{
    const float16 level = apply_scale(magnitude, scale);
    const uint unbias = -((uint)(MIN_EXPONENT + 150 - MANTISSA_BITS) << MANTISSA_BITS) & 0xFFFFU;
    const uint16 rounder = minifloat_binade(as_uint16(level), MIN_EXPONENT) + (((23U - MANTISSA_BITS) << 23) + unbias);
    return sum_word_pairs(as_uint16(level + as_float16(rounder)), 0x10000U + (128U >> MANTISSA_BITS));
}

INLINE uint16 encode_run(__global const stored_float *run, group_scale first, group_scale second)
{
    const uint16 shifted =
        join_parts(encode_part(load_part(run, 0, true), first), encode_part(load_part(run, 1, true), second));
    return as_uint16(WORDS(shifted) >> (ushort)(7 - MANTISSA_BITS));
}

/* Words whose top bits are the run's signs. */
INLINE uint16 load_signs(__global const stored_float *run)
{
    return FLOAT_TYPE == TYPE_F32 ? join_parts(LOAD(uint16, run) >> 16, LOAD(uint16, run + 16) >> 16)
                                  : LOAD(uint16, run);
}

INLINE uint16 with_signs(uint16 magnitudes, __global const stored_float *runs)
{
    const uint16 signs = pack_signed(load_signs(runs), load_signs(runs + RUN));
    return magnitudes | (signs >> (8 - ELEMENT_BITS) & EVERY_BYTE(CODE_SIGN));
}

INLINE uint16 code_bytes(__global const stored_float *runs, const uint16 *words, const quantization_arguments *problem)
{
    return with_signs(least_bytes(pack_unsigned(words[0], words[1]), MAX_CODE), runs);
}

#endif

#if CODE_BITS != 4 && CODE_BITS != 8

#define KEPT_BYTE(i) ((i) < 2 * CODE_BITS ? (i) / CODE_BITS * 8 + (i) % CODE_BITS : 0)
#define KEPT_WORD(i) ((i) < 8 * CODE_BITS ? (i) / CODE_BITS * 8 + (i) % CODE_BITS : 0)

/* Neighbouring codes join until sixteen lie at the start of each 128 bits. */
INLINE ushort32 join_codes(uint16 bytes)
{
    const uint16 pairs =
        sum_byte_pairs(0x00010001U + (0x01000100U << CODE_BITS), as_uint16(as_ulong8(bytes).s02461357));
    const ulong8 quads = as_ulong8(sum_word_pairs(pairs, 1U + (0x10000U << 2 * CODE_BITS)));
    const ulong8 octets = (quads & 0xFFFFFFFFUL) | quads >> 32 << 4 * CODE_BITS;
    const uint4 kept = as_uint4((uchar16)(SIXTEEN(KEPT_BYTE, 0)));
    return WORDS(X86(pshufb, char64, char32, as_uint16(octets), ((uint16)(kept, kept, kept, kept))));
}

/* Closes the gaps that join_codes() leaves. A quad's codes fill CODE_BITS times 16 bytes. */
INLINE void store_stream(ushort32 first, ushort32 second, __global uchar *target, bool streams)
{
    const ulong8 low = as_ulong8(__builtin_shufflevector(first, second, SIXTEEN(KEPT_WORD, 0), SIXTEEN(KEPT_WORD, 16)));
    const ulong8 high =
        as_ulong8(__builtin_shufflevector(first, second, SIXTEEN(KEPT_WORD, 32), SIXTEEN(KEPT_WORD, 48)));
    const ulong2 pieces[7] = {low.s01, low.s23, low.s45, low.s67, high.s01, high.s23, high.s45};
#pragma unroll
    for (uint i = 0; i < CODE_BITS; i++)
        STORE_OR_STREAM(ulong2, target + 16 * i, pieces[i], streams);
}

#endif

/* If it `streams`, the first quad of its row must be aligned to 64 bytes. The shuffles undo the order that packing
 * within lanes leaves.
 */
INLINE void store_code_bytes(uint16 first, uint16 second, __global uchar *target, bool streams)
{
#if CODE_BITS == 4
    const uint16 pairs = pack_unsigned(sum_byte_pairs(first, 0x10011001U), sum_byte_pairs(second, 0x10011001U));
    STORE_OR_STREAM(uint16, target, pairs.s048C159D26AE37BF, streams);
#elif CODE_BITS == 8
    STORE_OR_STREAM(ulong8, target, as_ulong8(first).s02461357, streams);
    STORE_OR_STREAM(ulong8, target + 64, as_ulong8(second).s02461357, streams);
#else
    store_stream(join_codes(first), join_codes(second), target, streams);
#endif
}

INLINE void store_quad(__global const stored_float *values, const uint16 *words, __global uchar *target, bool streams,
                       const quantization_arguments *problem)
{
    store_code_bytes(code_bytes(values, words, problem), code_bytes(values + 2 * RUN, words + 2, problem), target,
                     streams);
}

#endif
