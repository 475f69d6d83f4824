/* For x86: encodes finite values a quad (four runs) at a time. Each run becomes 32 words of 16 bits, in order; signs and
 * packing then work on 64 bytes at once. */
#include "common/x86_bytes.h"
#include "quantize/vectors.h"

#define QUAD (4 * RUN)

/* MXFP4 from 16-bit values never needs floats: a power-of-two scale is a subtraction in the exponent field. */
#define ENCODES_IN_WORDS (HAS_X86_BYTES && SCALE_FORMAT == SCALE_E8M0 && ELEMENT_BITS == 4 && FLOAT_TYPE != TYPE_F32)

#if HAS_X86_BYTES

#define WORDS(x) REINTERPRET(x, ushort32)
#define BYTES(x) REINTERPRET(x, uchar64)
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
    return as_uint16(__builtin_shufflevector(WORDS(first), WORDS(second), 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60, 62));
}

#if IS_INTEGER

/* Each part has its own scale, since NVFP4 changes scale within a run. */
INLINE uint16 encode_run(__global const stored_float *run, group_scale first, group_scale second)
{
    return join_parts(as_uint16(rounded_level(load_part(run, 0, false), first)),
                      as_uint16(rounded_level(load_part(run, 1, false), second)));
}

/* The codes of two runs, as bytes in packed order. */
INLINE uint16 code_bytes(__global const stored_float *runs, const uint16 *words, const quantization_arguments *problem)
{
    if (HAS_ZERO_POINTS)
        return pack_unsigned(words[0], words[1]);
    return (pack_signed(words[0], words[1]) & EVERY_BYTE(CODE_MASK)) ^ EVERY_BYTE(code_flip(problem));
}

#else

/* As minifloat_encode(), but one multiply-add of the sum's two halves joins its exponent to its rounded mantissa.
 * The result is the code times 2^(7 - MANTISSA_BITS). */
INLINE uint16 encode_part(float16 magnitude, group_scale scale)
{
    const uint16 clipped = least(as_uint16(apply_scale(magnitude, scale)), as_uint(ELEMENT_MAX));
    const uint unbias = -((uint)(MIN_EXPONENT + 150 - MANTISSA_BITS) << MANTISSA_BITS) & 0xFFFFU;
    const float16 rounder = as_float16(minifloat_binade(clipped, MIN_EXPONENT) + (((23U - MANTISSA_BITS) << 23) + unbias));
    return sum_word_pairs(as_uint16(as_float16(clipped) + rounder), 0x10000U + (128U >> MANTISSA_BITS));
}

INLINE uint16 encode_run(__global const stored_float *run, group_scale first, group_scale second)
{
    const uint16 shifted = join_parts(encode_part(load_part(run, 0, true), first), encode_part(load_part(run, 1, true), second));
    return as_uint16(WORDS(shifted) >> (ushort)(7 - MANTISSA_BITS));
}

#if ENCODES_IN_WORDS

#define STORED_MANTISSA_BITS (FLOAT_TYPE == TYPE_BF16 ? 7 : 10)
#define QUARTER_BINADE (1U << (STORED_MANTISSA_BITS - 2))
/* Under this scale byte, a quarter of the scale is subnormal in the stored type. */
#define LEAST_WORD_SCALE (FLOAT_TYPE == TYPE_BF16 ? 3 : 3 + 127 - 15)

/* In both words: the stored bits of a quarter of the scale, where the first tie is, less what e2m1_steps() must add. */
INLINE uint16 e2m1_origin(uint16 byte)
{
    const uint16 field = greatest(byte, (uint)LEAST_WORD_SCALE) - (uint)(LEAST_WORD_SCALE - 1);
    const uint16 origin = (field << STORED_MANTISSA_BITS) + 1U - QUARTER_BINADE;
    return origin | origin << 16;
}

/* Every tie of E2M1 lies on a quarter of a binade, and goes up just where the top mantissa bit is set. So the count of
 * quarters from the first tie, 0 to 20, decides the code. */
INLINE uint16 e2m1_steps(__global const stored_float *run, uint origin)
{
    const ushort32 magnitude = LOAD(ushort32, run) & (ushort)0x7FFF;
    const ushort32 nudged = magnitude + (magnitude >> (ushort)(STORED_MANTISSA_BITS - 1) & (ushort)1);
    const ushort32 origins = WORDS((uint16)origin);
    return as_uint16((GREATER(nudged, origins) - origins) >> (ushort)(STORED_MANTISSA_BITS - 2));
}

INLINE uint16 e2m1_of_steps(uint16 steps)
{
    const uchar64 raised = GREATER(BYTES(steps), (uchar64)3) - (uchar)3;
    const uchar64 codes = BYTES(look_up_bytes((uchar16)(1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7),
                                              as_uint16(LESSER(raised, (uchar64)15))));
    return as_uint16(LESSER(codes, BYTES(steps)));
}

#endif

/* Words whose top bits are the run's signs. */
INLINE uint16 load_signs(__global const stored_float *run)
{
    return FLOAT_TYPE == TYPE_F32 ? join_parts(LOAD(uint16, run) >> 16, LOAD(uint16, run + 16) >> 16) : LOAD(uint16, run);
}

INLINE uint16 code_bytes(__global const stored_float *runs, const uint16 *words, const quantization_arguments *problem)
{
    uint16 magnitudes = pack_unsigned(words[0], words[1]);
#if ENCODES_IN_WORDS
    magnitudes = e2m1_of_steps(magnitudes);
#endif
    const uint16 signs = pack_signed(load_signs(runs), load_signs(runs + RUN));
    return magnitudes | (signs >> (8 - ELEMENT_BITS) & EVERY_BYTE(CODE_SIGN));
}

#endif

/* `target` must be aligned to 64 bytes if it `streams`. The shuffles undo the order that packing within lanes leaves. */
INLINE void store_quad(__global const stored_float *values, const uint16 *words, __global uchar *target, bool streams,
                       const quantization_arguments *problem)
{
    const uint16 first = code_bytes(values, words, problem);
    const uint16 second = code_bytes(values + 2 * RUN, words + 2, problem);
#if CODES_PER_BYTE == 2
    const uint16 pairs = pack_unsigned(sum_byte_pairs(first, 0x10011001U), sum_byte_pairs(second, 0x10011001U));
    STORE_OR_STREAM(uint16, target, pairs.s048C159D26AE37BF, streams);
#else
    STORE_OR_STREAM(ulong8, target, as_ulong8(first).s02461357, streams);
    STORE_OR_STREAM(ulong8, target + 64, as_ulong8(second).s02461357, streams);
#endif
}

#endif
