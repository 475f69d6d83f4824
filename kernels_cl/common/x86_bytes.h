/* The x86 instructions that narrow and look up bytes, which the compiler does not find by itself, on 64 bytes. Each
 * works within 128-bit lanes, so one AVX-512 register and two AVX2 registers give the same result. */
#include "common/runs.h"

#ifdef __AVX2__
#define HAS_X86_BYTES 1

typedef char char64 __attribute__((ext_vector_type(64)));

#ifdef __AVX512BW__
#define X86(instruction, whole, part, a, b) \
    REINTERPRET(__builtin_ia32_##instruction##512(REINTERPRET(a, whole), REINTERPRET(b, whole)), uint16)
#else
#define X86_HALF(builtin, part, a, b) REINTERPRET(builtin(REINTERPRET(a, part), REINTERPRET(b, part)), uint8)
#define X86(instruction, whole, part, a, b)                                     \
    (uint16)(X86_HALF(__builtin_ia32_##instruction##256, part, (a).lo, (b).lo), \
             X86_HALF(__builtin_ia32_##instruction##256, part, (a).hi, (b).hi))
#endif

#define BYTES(x) REINTERPRET(x, uchar64)

INLINE uint16 least_bytes(uint16 bytes, uchar limit)
{
    return as_uint16(LESSER(BYTES(bytes), (uchar64)limit));
}

/* Stops at zero. */
INLINE uint16 subtract_from_bytes(uint16 bytes, uchar amount)
{
    return as_uint16(GREATER(BYTES(bytes), (uchar64)amount) - amount);
}

INLINE uint16 subtract_from_words(uint16 words, uint16 amounts)
{
    const ushort32 these = REINTERPRET(words, ushort32), those = REINTERPRET(amounts, ushort32);
    return as_uint16(GREATER(these, those) - those);
}

INLINE bool any_byte_below(uchar64 bytes, uchar limit)
{
#ifdef __AVX512BW__
    const int less_than = 1;
    return __builtin_ia32_ucmpb512_mask(REINTERPRET(bytes, char64), (char64)limit, less_than, ~0UL) != 0;
#else
    return __builtin_ia32_pmovmskb256(LESSER(bytes.lo, bytes.hi) < limit) != 0;
#endif
}

/* Each lane of the result has 8 bytes from `a`, then 8 from `b`, saturated. */
INLINE uint16 pack_unsigned(uint16 a, uint16 b)
{
    return X86(packuswb, short32, short16, a, b);
}

INLINE uint16 pack_signed(uint16 a, uint16 b)
{
    return X86(packsswb, short32, short16, a, b);
}

INLINE uint16 look_up_bytes(uchar16 table, uint16 indices)
{
    const uint4 lane = as_uint4(table);
    const uint16 repeated = (uint16)(lane, lane, lane, lane);
    return X86(pshufb, char64, char32, repeated, indices);
}

/* Weighted sums of neighbouring bytes, and of neighbouring 16-bit words. */
INLINE uint16 sum_byte_pairs(uint16 bytes, uint16 weights)
{
    return X86(pmaddubsw, char64, char32, bytes, weights);
}

INLINE uint16 sum_word_pairs(uint16 words, uint16 weights)
{
    return X86(pmaddwd, short32, short16, words, weights);
}

#else
#define HAS_X86_BYTES 0
#endif
