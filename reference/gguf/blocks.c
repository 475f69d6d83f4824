#include "reference/gguf/blocks.h"

#include <math.h>

#include "reference/floats.h"

enum {
    FP4_SIGN = 8,
};

static const float iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
static const float fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* Where field `index` starts, in bits from the start of the block. */
static uint32_t position_of(const clqi_gguf_fields *fields, uint32_t index)
{
    const uint32_t per_byte = 8 / fields->bits;
    const uint32_t byte = index / (fields->span * per_byte) * fields->span + index % fields->span;
    return 8 * (fields->offset + byte) + fields->bits * (index / fields->span % per_byte);
}

static uint32_t load_field(const clqi_gguf_fields *fields, const uint8_t *bytes, uint32_t index)
{
    if (fields->bits == 0)
        return 0;
    const uint32_t position = position_of(fields, index);
    return (uint32_t)bytes[position / 8] >> position % 8 & ((1U << fields->bits) - 1);
}

static void store_field(const clqi_gguf_fields *fields, uint8_t *bytes, uint32_t index, uint32_t value)
{
    if (fields->bits == 0)
        return;
    const uint32_t position = position_of(fields, index);
    bytes[position / 8] |= (uint8_t)((value & ((1U << fields->bits) - 1)) << position % 8);
}

/* Q4_K's and Q5_K's s[0..7] and t[0..7], in three groups of four bytes. The first four of each have the low six bits of
 * a group. The last four have half a byte of the third group, and the two bits that the first four leave. */
static uint32_t load_six_bits(const uint8_t *bytes, uint32_t index)
{
    const uint32_t group = index / 8;
    const uint32_t shared = bytes[4 * group + index % 4];
    return index % 8 < 4 ? shared & 63 : (bytes[8 + index % 4] >> 4 * group & 15) | shared >> 6 << 4;
}

static void store_six_bits(uint8_t *bytes, uint32_t index, uint32_t value)
{
    const uint32_t group = index / 8;
    if (index % 8 < 4) {
        bytes[4 * group + index % 4] |= (uint8_t)value;
        return;
    }
    bytes[4 * group + index % 4] |= (uint8_t)(value >> 4 << 6);
    bytes[8 + index % 4] |= (uint8_t)((value & 15) << 4 * group);
}

static int32_t load_integer(const clqi_gguf_integers *integers, const uint8_t *bytes, uint32_t index)
{
    if (integers->low.bits == 6)
        return (int32_t)load_six_bits(bytes + integers->low.offset, index);
    const int32_t stored = (int32_t)(load_field(&integers->low, bytes, index) |
                                     load_field(&integers->high, bytes, index) << integers->low.bits);
    if (integers->low.bits == 8)
        return integers->least < 0 && stored >= 128 ? stored - 256 : stored;
    return stored + integers->least;
}

static void store_integer(const clqi_gguf_integers *integers, uint8_t *bytes, uint32_t index, int32_t value)
{
    const uint32_t stored = (uint32_t)(integers->low.bits == 8 ? value : value - integers->least);
    if (integers->low.bits == 6) {
        store_six_bits(bytes + integers->low.offset, index, stored);
        return;
    }
    store_field(&integers->low, bytes, index, stored);
    store_field(&integers->high, bytes, index, stored >> integers->low.bits);
}

static bool has_d(const clqi_gguf_type *type)
{
    return type->scaling == CLQI_GGUF_F16 || type->scaling == CLQI_GGUF_TWO_LEVEL;
}

void clqi_gguf_pack(const clqi_gguf_type *type, const clqi_gguf_block *block, uint8_t *bytes)
{
    const uint32_t runs = clqi_gguf_run_count(type);
    memset(bytes, 0, type->info.block_bytes);
    if (has_d(type))
        clqi_store_float(bytes + type->d_offset, CLQ_F16, 0, block->d);
    if (type->has_minimum)
        clqi_store_float(bytes + type->m_offset, CLQ_F16, 0, block->m);
    for (uint32_t run = 0; run < runs && type->scaling != CLQI_GGUF_F16; run++) {
        store_integer(&type->scales, bytes, run, block->s[run]);
        if (type->has_minimum)
            store_integer(&type->scales, bytes, runs + run, block->t[run]);
    }
    for (uint32_t i = 0; i < type->info.block_values; i++)
        store_integer(&type->codes, bytes, i, block->codes[i]);
}

void clqi_gguf_unpack_scales(const clqi_gguf_type *type, const uint8_t *bytes, clqi_gguf_block *block)
{
    const uint32_t runs = clqi_gguf_run_count(type);
    if (has_d(type))
        block->d = clqi_load_float(bytes + type->d_offset, CLQ_F16, 0);
    if (type->has_minimum)
        block->m = clqi_load_float(bytes + type->m_offset, CLQ_F16, 0);
    for (uint32_t run = 0; run < runs && type->scaling != CLQI_GGUF_F16; run++) {
        block->s[run] = load_integer(&type->scales, bytes, run);
        if (type->has_minimum)
            block->t[run] = load_integer(&type->scales, bytes, runs + run);
    }
}

/* ggml ignores the sign, and reads the positive NaN as 0 and the negative one as a number. */
static float e4m3_scale(int32_t byte)
{
    const int exponent = byte >> 3 & 15;
    const float mantissa = (float)(byte & 7);
    return byte == 0x7F ? 0 : exponent ? ldexpf(8 + mantissa, exponent - 10) : ldexpf(mantissa, -9);
}

clqi_gguf_grid clqi_gguf_grid_of_run(const clqi_gguf_type *type, const clqi_gguf_block *block, uint32_t run)
{
    switch (type->scaling) {
    case CLQI_GGUF_F16:
        return (clqi_gguf_grid){block->d, type->has_minimum ? -block->m : 0};
    case CLQI_GGUF_TWO_LEVEL:
        return (clqi_gguf_grid){block->d * (float)block->s[run], block->m * (float)block->t[run]};
    case CLQI_GGUF_E8M0:
        return (clqi_gguf_grid){ldexpf(1, block->s[run] - 128), 0};
    default:
        return (clqi_gguf_grid){e4m3_scale(block->s[run]) / 2, 0};
    }
}

float clqi_gguf_level(const clqi_gguf_type *type, int32_t code)
{
    return type->levels == CLQI_GGUF_IQ4   ? iq4_levels[code]
           : type->levels == CLQI_GGUF_FP4 ? fp4_levels[code]
                                           : (float)code;
}

int32_t clqi_gguf_nearest_code(const clqi_gguf_type *type, float level)
{
    int32_t code = 0;
    if (type->levels == CLQI_GGUF_IQ4) {
        for (int32_t below = 0; below < 15; below++)
            code += level >= (iq4_levels[below] + iq4_levels[below + 1]) / 2;
        return code;
    }
    if (type->levels == CLQI_GGUF_FP4) {
        for (int32_t below = 0; below < FP4_SIGN - 1; below++) {
            const float middle = (fp4_levels[below] + fp4_levels[below + 1]) / 2;
            code += fabsf(level) > middle || (fabsf(level) == middle && below % 2);
        }
        return level < 0 && code ? FP4_SIGN + code : code;
    }
    const float least = (float)type->codes.least;
    const float greatest = (float)type->codes.greatest;
    return (int32_t)rintf(level < least ? least : level > greatest ? greatest : level);
}

void clqi_gguf_decode_block(const clqi_gguf_type *type, const uint8_t *bytes, clq_dtype dtype, void *values)
{
    const float limit = clqi_largest_finite(dtype);
    clqi_gguf_block block = {0};
    clqi_gguf_unpack_scales(type, bytes, &block);
    for (uint32_t i = 0; i < type->info.block_values; i++) {
        const clqi_gguf_grid grid = clqi_gguf_grid_of_run(type, &block, i / type->run_values);
        const float value = grid.step * clqi_gguf_level(type, load_integer(&type->codes, bytes, i)) - grid.offset;
        clqi_store_float(values, dtype, i, isfinite(value) && fabsf(value) > limit ? copysignf(limit, value) : value);
    }
}
