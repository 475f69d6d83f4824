/* The element formats.
 * Options: ELEMENT_BITS and ELEMENT_MAX; then ELEMENT_LOW and ELEMENT_HIGH for an integer, or else MANTISSA_BITS,
 *          MIN_EXPONENT, MAX_EXPONENT, MAX_CODE and HAS_INFINITY. */
#include "common/lanes.h"

#define CODE_MASK ((1U << ELEMENT_BITS) - 1)
#define CODE_SIGN (1U << (ELEMENT_BITS - 1))

#ifdef ELEMENT_LOW
#define IS_INTEGER 1
#define HAS_ZERO_POINTS (ELEMENT_LOW == 0)
#else
#define IS_INTEGER 0
#define HAS_ZERO_POINTS 0
#endif

/* A row of codes is a little-endian stream of bits, in which a 6-bit float has a byte to itself. */
#define CODE_BITS (IS_INTEGER || ELEMENT_BITS == 4 ? ELEMENT_BITS : 8)
#if CODE_BITS == 4 || CODE_BITS == 8
#define CODES_PER_BYTE (8 / CODE_BITS)
#endif
#define CODE_BYTES(count) (((count)*CODE_BITS + 7) / 8)

/* Adding this rounds a small float to an integer, which is left in the low bits in two's complement. */
#define INTEGER_ROUNDER 0x1.8p23f

/* The power of two at or under a magnitude, and at least the format's smallest normal value. */
INLINE lane_uint minifloat_binade(lane_uint magnitude, int min_exponent)
{
    return greatest(magnitude & F32_INFINITY, F32_POWER_OF_TWO(min_exponent));
}

/* Adding a float whose last place is the format's step makes the adder do the rounding, subnormals included. The
 * exponent's bias rides in that float's low bits. Only the low 16 bits of the result are the code. */
INLINE lane_uint minifloat_encode(lane_float magnitude, int mantissa_bits, int min_exponent, float max)
{
    const lane_uint clipped = least(as_lane_uint(magnitude), as_uint(max));
    const lane_uint binade = minifloat_binade(clipped, min_exponent);
    const uint unbias = -((uint)(min_exponent + 127) << mantissa_bits) & 0xFFFFU;
    const lane_float rounder = as_lane_float(binade + (((uint)(23 - mantissa_bits) << 23) + unbias));
    return as_lane_uint(as_lane_float(clipped) + rounder) + (binade >> (23 - mantissa_bits));
}

/* `code` has no sign. */
INLINE lane_float minifloat_decode(lane_uint code, int mantissa_bits, int min_exponent)
{
    const lane_float normal = as_lane_float((code << (23 - mantissa_bits)) + F32_POWER_OF_TWO(min_exponent - 1));
    const lane_float subnormal =
        CONVERT(as_lane_int(code), lane_float) * as_float(F32_POWER_OF_TWO(min_exponent - mantissa_bits));
    return code < (1U << mantissa_bits) ? subnormal : normal;
}

#if !IS_INTEGER

/* The nearest element to a magnitude. */
INLINE lane_float round_to_element(lane_float magnitude)
{
    const lane_uint clipped = least(as_lane_uint(magnitude), as_uint(ELEMENT_MAX));
    const lane_float rounder = as_lane_float(minifloat_binade(clipped, MIN_EXPONENT) + ((23U - MANTISSA_BITS) << 23));
    return (as_lane_float(clipped) + rounder) - rounder;
}

INLINE lane_float decode_element(lane_uint code)
{
    const lane_uint unsigned_code = code & (CODE_SIGN - 1);
    lane_uint bits = as_lane_uint(minifloat_decode(unsigned_code, MANTISSA_BITS, MIN_EXPONENT));
    bits = unsigned_code > (uint)MAX_CODE ? F32_NAN : bits;
    if (HAS_INFINITY)
        bits = unsigned_code == (uint)MAX_CODE + 1 ? F32_INFINITY : bits;
    return as_lane_float(bits | (code << (32 - ELEMENT_BITS) & F32_SIGN));
}

#endif
