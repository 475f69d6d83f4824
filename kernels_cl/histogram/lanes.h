/* Sixteen values at a time, for CPUs. */
#include "histogram/bins.h"

#define LANE ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

INLINE int16 load_lanes(__global const element *values)
{
#if defined(INPUT_F32)
    return vload16(0, values);
#elif defined(INPUT_F16)
    return as_int16(vload_half16(0, (__global const half *)values));
#else
    return convert_int16(vload16(0, values)) << 16;
#endif
}

INLINE int largest_lane(int16 lanes)
{
    const int8 eight = LARGER(lanes.lo, lanes.hi);
    const int4 four = LARGER(eight.lo, eight.hi);
    const int2 two = LARGER(four.lo, four.hi);
    return LARGER(two.lo, two.hi);
}

INLINE int lane_sum(int16 lanes)
{
    const int8 eight = lanes.lo + lanes.hi;
    const int4 four = eight.lo + eight.hi;
    return four.x + four.y + four.z + four.w;
}

INLINE int16 order_keys(int16 bits)
{
    return bits < 0 ? -(bits & MAGNITUDE_BITS) : bits;
}

/* Extremes in three instructions a vector, with no keys: as unsigned numbers, negative floats lie above the rest. */
typedef struct {
    int16 greatest;
    uint16 least_unsigned, greatest_unsigned;
} extremes;

INLINE extremes no_extremes(void)
{
    const extremes none = {(int16)INT_MIN, (uint16)UINT_MAX, (uint16)0};
    return none;
}

INLINE extremes include(extremes seen, int16 bits)
{
    seen.greatest = LARGER(seen.greatest, bits);
    seen.least_unsigned = SMALLER(seen.least_unsigned, as_uint16(bits));
    seen.greatest_unsigned = LARGER(seen.greatest_unsigned, as_uint16(bits));
    return seen;
}

INLINE int largest_magnitude(extremes seen)
{
    return largest_lane(LARGER(seen.greatest, as_int16(seen.greatest_unsigned) ^ INT_MIN));
}

/* Some value has been included. */
INLINE void record_extremes(extremes seen, __global uint *header)
{
    const int16 nearest_zero = as_int16(seen.least_unsigned), most_negative = as_int16(seen.greatest_unsigned);
    const int least = -largest_lane(-order_keys(most_negative < 0 ? most_negative : nearest_zero));
    const int greatest = largest_lane(order_keys(seen.greatest < 0 ? nearest_zero : seen.greatest));
    header[MIN_KEY] = min((int)header[MIN_KEY], least);
    header[MAX_KEY] = max((int)header[MAX_KEY], greatest);
}

/* Stores 16 slots, of which those that are `dropped` become `spare`, and returns how many to use. AVX-512 can move the
 * dropped ones to the end. */
INLINE uint store_slots(int16 slots, int16 dropped, int16 spare, int *target)
{
#if defined(__AVX512DQ__) && defined(__clang__)
    const ushort kept = ~__builtin_ia32_cvtd2mask512(dropped);
    vstore16(__builtin_ia32_compresssi512_mask(slots, spare, kept), 0, target);
    return __builtin_popcount(kept);
#else
    vstore16(dropped ? spare : slots, 0, target);
    return 16;
#endif
}
