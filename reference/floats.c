#include "reference/floats.h"

#include <float.h>
#include <math.h>

static float widen_f16(uint16_t bits)
{
    const uint32_t sign = (uint32_t)(bits >> 15) << 31;
    const uint32_t exponent = bits >> 10 & 0x1FU;
    const uint32_t mantissa = bits & 0x3FFU;
    if (exponent == 0)
        return clqi_f32_from_bits(sign | clqi_f32_bits((float)mantissa * 0x1p-24F));
    return clqi_f32_from_bits(sign | (exponent == 31 ? 255 : exponent - 15 + 127) << 23 | mantissa << 13);
}

/* Drops the low `count` bits, rounding to nearest even. */
static uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static uint16_t narrow_to_f16(float value)
{
    const uint32_t sign = clqi_f32_bits(value) >> 31 << 15;
    const float magnitude = fabsf(value);
    if (isnan(value))
        return 0x7E00;
    if (magnitude >= 65520.0F)
        return (uint16_t)(sign | 0x7C00);
    if (magnitude < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)rintf(magnitude * 0x1p24F));
    return (uint16_t)(sign | (round_off(clqi_f32_bits(magnitude), 13) - ((127 - 15) << 10)));
}

static uint16_t narrow_to_bf16(float value)
{
    return (uint16_t)round_off(isnan(value) ? CLQI_F32_NAN : clqi_f32_bits(value), 16);
}

float clqi_load_float(const void *array, clq_dtype dtype, uint64_t index)
{
    if (dtype == CLQ_F32) {
        float value;
        memcpy(&value, (const char *)array + index * sizeof value, sizeof value);
        return value;
    }
    uint16_t bits;
    memcpy(&bits, (const char *)array + index * sizeof bits, sizeof bits);
    return dtype == CLQ_F16 ? widen_f16(bits) : clqi_f32_from_bits((uint32_t)bits << 16);
}

void clqi_store_float(void *array, clq_dtype dtype, uint64_t index, float value)
{
    if (dtype == CLQ_F32) {
        const uint32_t bits = isnan(value) ? CLQI_F32_NAN : clqi_f32_bits(value);
        memcpy((char *)array + index * sizeof bits, &bits, sizeof bits);
        return;
    }
    const uint16_t bits = dtype == CLQ_F16 ? narrow_to_f16(value) : narrow_to_bf16(value);
    memcpy((char *)array + index * sizeof bits, &bits, sizeof bits);
}

float clqi_round_to_dtype(float value, clq_dtype dtype)
{
    uint32_t stored;
    clqi_store_float(&stored, dtype, 0, value);
    return clqi_load_float(&stored, dtype, 0);
}

float clqi_largest_finite(clq_dtype dtype)
{
    return dtype == CLQ_F16 ? 65504.0F : dtype == CLQ_BF16 ? 0x1.FEp127F : FLT_MAX;
}

uint64_t clqi_first_not_finite(const void *array, clq_dtype dtype, uint64_t count)
{
    uint64_t index = 0;
    while (index < count && isfinite(clqi_load_float(array, dtype, index)))
        index++;
    return index;
}
