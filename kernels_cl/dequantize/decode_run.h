/* For CPUs: decodes a run whose values are finite and cannot saturate. A lane holds two neighbouring codes, so that the
 * even and the odd values each fill a vector, and 16-bit results join without a shuffle. */
#include "common/runs.h"
#include "dequantize/contract.h"

/* In other widths each half of a run comes from one load, and the second ends where the run does. */
#define LOADED_BYTES (CODE_BITS < 4 ? 8 : 16)
#define SECOND_LOAD (4 * CODE_BITS - LOADED_BYTES)
#define PAIR_BIT(lane) (2 * CODE_BITS * (lane))
#define PAIR_BYTE(i) \
    ((i) / 16 * 16 + LESSER(PAIR_BIT((i) / 4) / 8 + (i) % 4 - (i) / 32 * SECOND_LOAD, LOADED_BYTES - 1))

INLINE ulong4 load_repeated(__global const uchar *codes)
{
    return LOADED_BYTES == 8 ? (ulong4)LOAD(ulong, codes) : LOAD(ulong2, codes).xyxy;
}

/* Other bits may lie above each pair. */
INLINE uint16 load_pairs(__global const uchar *codes)
{
#if CODE_BITS == 4
    return CONVERT(LOAD(uchar16, codes), uint16);
#elif CODE_BITS == 8
    return CONVERT(LOAD(ushort16, codes), uint16);
#else
    const uchar64 bytes = REINTERPRET((ulong8)(load_repeated(codes), load_repeated(codes + SECOND_LOAD)), uchar64);
    const uchar64 spread = __builtin_shufflevector(bytes, bytes, SIXTEEN(PAIR_BYTE, 0), SIXTEEN(PAIR_BYTE, 16),
                                                   SIXTEEN(PAIR_BYTE, 32), SIXTEEN(PAIR_BYTE, 48));
    return as_uint16(spread) >> (uint16)(SIXTEEN(PAIR_BIT, 0)) % 8;
#endif
}

#if IS_INTEGER

#define LARGEST_ELEMENT ((float)(1 << ELEMENT_BITS))
#define ELEMENT_UNIT 1.0f

INLINE bool has_finite_codes(__global const uchar *codes)
{
    return true;
}

INLINE float16 elements_of(uint16 pairs, uint part, int16 zero_point, const quantization_arguments *problem)
{
    const uint flip = HAS_ZERO_POINTS ? 0 : code_flip(problem) ^ CODE_SIGN;
    const int16 levels = as_int16((pairs ^ (flip | flip << CODE_BITS)) >> part * CODE_BITS & CODE_MASK);
    return CONVERT(levels - (HAS_ZERO_POINTS ? zero_point : (int16)CODE_SIGN), float16);
}

#else

#define LARGEST_ELEMENT ELEMENT_MAX
#define ELEMENT_UNIT as_float(F32_POWER_OF_TWO(MIN_EXPONENT + 14))

INLINE bool has_finite_codes(__global const uchar *codes)
{
    if (MAX_CODE == CODE_SIGN - 1)
        return true;
    const ulong ones = 0x0101010101010101UL;
    const ulong4 carries = ((LOAD(ulong4, codes) & 0x7F * ones) + (0x7F - MAX_CODE) * ones) & 0x80 * ones;
#ifdef __AVX2__
    return !__builtin_ia32_pmovmskb256(REINTERPRET(carries, char32));
#else
    return !(carries.x | carries.y | carries.z | carries.w);
#endif
}

/* A shifted minifloat is an f16 of its value over ELEMENT_UNIT, so the processor can widen it. */
INLINE float16 elements_of(uint16 pairs, uint part, int16 zero_point, const quantization_arguments *problem)
{
    const short16 at_top = as_short16(CONVERT(pairs, ushort16) << (ushort)(16 - ELEMENT_BITS - part * CODE_BITS));
    const ushort kept = 0x8000U | (CODE_SIGN - 1) << (10 - MANTISSA_BITS);
    return widen_halves(at_top >> (short)(6 - ELEMENT_BITS + MANTISSA_BITS) & as_short(kept));
}

#endif

/* What decode_run() multiplies by. It is a NaN where a value could saturate, or is not finite. */
INLINE float16 factor_of(float16 step)
{
    const float16 factor = step * ELEMENT_UNIT;
    const int16 fits = magnitude_bits(step * LARGEST_ELEMENT) <= largest_finite_bits(FLOAT_TYPE) &&
                       magnitude_bits(factor) < F32_INFINITY;
    return fits ? factor : as_float(F32_NAN);
}

/* In the top 16 bits. */
INLINE uint16 narrow_at_top(float16 x)
{
    const uint16 bits = as_uint16(x);
    return FLOAT_TYPE == TYPE_BF16 ? bits + 0x7FFFU + (bits >> 16 & 1U) : CONVERT(narrow_to_halves(x), uint16) << 16;
}

/* The factor of values 2i and 2i + 1 is in lane i. */
INLINE void decode_run(__global const uchar *codes, float16 factor, int16 zero_point, __global stored_float *target,
                       bool streams, const quantization_arguments *problem)
{
    const uint16 pairs = load_pairs(codes);
    const float16 even = elements_of(pairs, 0, zero_point, problem) * factor;
    const float16 odd = elements_of(pairs, 1, zero_point, problem) * factor;
#if FLOAT_TYPE == TYPE_F32
#define INTERLEAVED(i) ((i) / 2 + (i) % 2 * 16)
    STORE_OR_STREAM(float16, target, __builtin_shufflevector(even, odd, SIXTEEN(INTERLEAVED, 0)), streams);
    STORE_OR_STREAM(float16, target + 16, __builtin_shufflevector(even, odd, SIXTEEN(INTERLEAVED, 16)), streams);
#else
    STORE_OR_STREAM(uint16, target, narrow_at_top(even) >> 16 | (narrow_at_top(odd) & 0xFFFF0000U), streams);
#endif
}
