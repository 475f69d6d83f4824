/* Rounding to the levels of a GGUF type.
 * Defined by: clqi_gguf_nearest_code() in reference/gguf/blocks.c. */
#include "gguf/format.h"

/* Adding this leaves the nearest integer in the low bits. Whatever is too large for that still orders rightly. */
#define ROUNDER 0x1.8p23f
#define ROUNDER_BITS 0x4B400000

typedef struct rounded {
    lane_int code;
    lane_float level;
} rounded;

INLINE lane_float clamp_float(lane_float value, float lowest, float highest)
{
    return value < lowest ? (lane_float)lowest : value > highest ? (lane_float)highest : value;
}

/* The clamp is done on integers, for which CPUs have more ports. */
INLINE rounded nearest_integer(lane_float exact, int lowest, int highest)
{
    const lane_int unclamped = as_lane_int(exact + ROUNDER);
    const lane_int raised = GREATER(unclamped, (lane_int)(ROUNDER_BITS + lowest));
    const lane_int bits = LESSER(raised, (lane_int)(ROUNDER_BITS + highest));
    const rounded result = {bits - ROUNDER_BITS, as_lane_float(bits) - ROUNDER};
    return result;
}

INLINE rounded nearest(lane_float exact, const gguf_arguments *problem)
{
#if LEVELS == LEVELS_IQ4
    /* This line keeps so close to the levels that the nearest is the one it gives, or the next. */
    const lane_int below = nearest_integer(fused_multiply_add(exact, 0.07353f, 7.478f), 0, 14).code;
    const lane_float lower = level_of(below);
    const lane_float upper = level_of(below + 1);
    const lane_float twice = exact + exact;
    const rounded result = {twice >= lower + upper ? below + 1 : below, twice >= lower + upper ? upper : lower};
    return result;
#elif LEVELS == LEVELS_FP4
    const lane_uint magnitude = least(magnitude_bits(exact), as_uint(12.0f));
    const lane_float rounder = as_lane_float(greatest(magnitude & F32_INFINITY, as_uint(2.0f)) + (22U << 23));
    const lane_float level = as_lane_float(magnitude) + rounder - rounder;
    const lane_int code = level < 2.0f ? CONVERT(level, lane_int) : (as_lane_int(level) >> 22) - 254;
    const lane_float signed_level = as_lane_float(as_lane_uint(level) | (as_lane_uint(exact) & F32_SIGN));
    const rounded result = {signed_level < 0.0f ? code + 8 : code, signed_level};
    return result;
#else
    return nearest_integer(exact, problem->codes.least, problem->codes.greatest);
#endif
}
