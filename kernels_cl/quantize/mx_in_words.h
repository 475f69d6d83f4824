/* MX from 16-bit values without floats: a power-of-two scale is a subtraction in the exponent field. A value's distance
 * from an origin below the smallest element, counted in steps, decides its code. */
#include "quantize/encode_quad.h"

/* For 8-bit elements the origin is so far down that it is nearly always subnormal in f16. */
#define ENCODES_IN_WORDS                            \
    (HAS_X86_BYTES && SCALE_FORMAT == SCALE_E8M0 && \
     ((ELEMENT_BITS == 4 && FLOAT_TYPE != TYPE_F32) || (ELEMENT_BITS == 8 && FLOAT_TYPE == TYPE_BF16)))

#if ENCODES_IN_WORDS

#define DROPPED_BITS (STORED_MANTISSA_BITS - MANTISSA_BITS)

/* E2M1 counts half steps from its first tie. The others count whole steps from a binade lower, where all is zero. */
#define COUNTS_HALF_STEPS (ELEMENT_BITS == 4)
#define BINADES_BELOW_NORMAL (MANTISSA_BITS + 2 - COUNTS_HALF_STEPS)

/* Under this scale byte the origin is subnormal in the stored type. */
#define LEAST_WORD_SCALE (1 - MIN_EXPONENT + BINADES_BELOW_NORMAL + (FLOAT_TYPE == TYPE_BF16 ? 0 : 127 - 15))

INLINE int16 is_too_small_for_words(value_range range, group_scale scale)
{
    return scale.stored < (uint)LEAST_WORD_SCALE && range.positive != 0U;
}

/* In both words: the origin's stored bits, less what rounding must add. */
INLINE uint16 word_origin(uint16 byte)
{
    const uint16 field = greatest(byte, (uint)LEAST_WORD_SCALE) - (uint)(LEAST_WORD_SCALE - 1);
    const uint16 origin = (field << STORED_MANTISSA_BITS) - ((1U << (DROPPED_BITS - 1)) - 1);
    return origin | origin << 16;
}

/* A tie goes up just where the last bit kept is set. */
INLINE uint16 count_steps(__global const stored_float *run, uint16 origin)
{
    const ushort32 magnitude = LOAD(ushort32, run) & (ushort)0x7FFF;
    const ushort32 nudged = magnitude + (magnitude >> (ushort)DROPPED_BITS & (ushort)1);
    const ushort32 origins = WORDS(origin);
    return as_uint16((GREATER(nudged, origins) - origins) >> (ushort)(DROPPED_BITS - COUNTS_HALF_STEPS));
}

INLINE uint16 codes_of_steps(uint16 steps)
{
#if COUNTS_HALF_STEPS
    /* The counts run from 0 to 20, and a table has 16 entries. */
    const uchar16 table = (uchar16)(1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7);
    const uchar64 codes = BYTES(look_up_bytes(table, least_bytes(subtract_from_bytes(steps, 3), 15)));
    return as_uint16(LESSER(codes, BYTES(steps)));
#else
    return least_bytes(subtract_from_bytes(steps, (BINADES_BELOW_NORMAL - 1) << MANTISSA_BITS), MAX_CODE);
#endif
}

/* Stores nothing and returns false if an 8-bit element would be subnormal, as about one weight in 10,000 is. */
INLINE bool encode_quad_in_words(__global const stored_float *values, const uint16 *origins, __global uchar *target,
                                 bool streams)
{
    const uint16 first = pack_unsigned(count_steps(values, origins[0]), count_steps(values + RUN, origins[1]));
    const uint16 second =
        pack_unsigned(count_steps(values + 2 * RUN, origins[2]), count_steps(values + 3 * RUN, origins[3]));
    /* Subtracting one wraps the zeros out of the way. */
    if (!COUNTS_HALF_STEPS && any_byte_below(LESSER(BYTES(first) - (uchar)1, BYTES(second) - (uchar)1),
                                             (BINADES_BELOW_NORMAL << MANTISSA_BITS) - 1))
        return false;
    store_code_bytes(with_signs(codes_of_steps(first), values), with_signs(codes_of_steps(second), values + 2 * RUN),
                     target, streams);
    return true;
}

#endif
