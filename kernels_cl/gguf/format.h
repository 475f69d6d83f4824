/* What GGUF's blocks mean: where a field lies, and the level of a code.
 * Options: LEVELS, and HAS_MINIMUM. */
#include "common/floats.h"
#include "gguf/arguments.h"

#define MAX_BLOCK_VALUES 256
#define MAX_BLOCK_WORDS 53
#define MAX_RUNS 16
#define MAX_RUN_VALUES 32

/* A run's values are step x level - offset. */
typedef struct grid {
    lane_float step, offset;
} grid;

/* Where field `index` starts, in bits from the start of the block. */
INLINE uint field_position(gguf_fields fields, uint index)
{
    const uint stretch = index >> fields.span_log2;
    const uint byte = (stretch >> fields.per_byte_log2 << fields.span_log2) + index - (stretch << fields.span_log2);
    return 8 * (fields.offset + byte) + (stretch * fields.bits & 7);
}

/* Six-bit scale number `index` has its low `low_bits` at `low`, and any others at `high`. */
typedef struct split_position {
    uint low, low_bits, high;
} split_position;

INLINE split_position six_bit_position(gguf_fields fields, uint index)
{
    const uint group = index >> 3;
    const uint column = 8 * (fields.offset + (index & 3));
    const bool is_split = index & 4;
    const split_position result = {column + (is_split ? 64 + 4 * group : 32 * group), is_split ? 4 : 6,
                                   column + 32 * group + 6};
    return result;
}

/* The 16 levels as signed bytes. */
#if LEVELS == LEVELS_IQ4
#define LEVEL_WORDS ((uint4)(0xBFAD9881U, 0xF6EADDCFU, 0x26190D01U, 0x71594535U))
#else
#define LEVEL_WORDS ((uint4)(0x03020100U, 0x0C080604U, 0xFDFEFF00U, 0xF4F8FAFCU))
#endif

INLINE lane_float select_level(lane_int code)
{
    const uint4 words = LEVEL_WORDS;
    const lane_uint lower = code < 4 ? (lane_uint)words.x : (lane_uint)words.y;
    const lane_uint upper = code < 12 ? (lane_uint)words.z : (lane_uint)words.w;
    return CONVERT(as_lane_int((code < 8 ? lower : upper) << as_lane_uint(24 - 8 * (code & 3))) >> 24, lane_float);
}

#if LANES > 1 && defined(__AVX2__)
/* Each lane's top byte is looked up, and the shift drops the other three. */
INLINE float8 shuffle_level(int8 code)
{
    const char32 table = REINTERPRET((uint8)(LEVEL_WORDS, LEVEL_WORDS), char32);
    return CONVERT(REINTERPRET(__builtin_ia32_pshufb256(table, REINTERPRET(code << 24, char32)), int8) >> 24, float8);
}
#endif

INLINE lane_float level_of(lane_int code)
{
#if LEVELS == LEVELS_INTEGERS
    return CONVERT(code, lane_float);
#elif LANES == 16 && defined(__AVX512F__)
    return __builtin_ia32_permvarsf512(select_level((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)),
                                       code);
#elif LANES == 16 && defined(__AVX2__)
    return (float16)(shuffle_level(code.lo), shuffle_level(code.hi));
#elif LANES == 8 && defined(__AVX2__)
    return shuffle_level(code);
#else
    return select_level(code);
#endif
}

/* FP4's step. As in ggml, an E4M3's sign is ignored, and 0x7F is 0. */
INLINE lane_float step_of_byte(lane_uint byte, uint scaling)
{
    if (scaling == SCALING_E8M0)
        return as_lane_float(byte < 2U ? (byte + 1U) << 21 : (byte - 1U) << 23);
    const lane_uint magnitude = byte == 0x7FU ? (lane_uint)0 : byte & 0x7FU;
    return magnitude < 8U ? CONVERT(as_lane_int(magnitude), lane_float) * 0x1p-10f
                          : as_lane_float((magnitude << 20) + F32_POWER_OF_TWO(-8));
}
