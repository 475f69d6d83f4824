/* f32, f16 and bf16 as bits. */
#ifndef CLQI_REFERENCE_FLOATS_H
#define CLQI_REFERENCE_FLOATS_H

#include <string.h>

#include "clquant/tensor.h"

#define CLQI_F32_SIGN 0x80000000U
#define CLQI_F32_INFINITY 0x7F800000U
#define CLQI_F32_NAN 0x7FC00000U

static inline uint32_t clqi_f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float clqi_f32_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Widens element `index` of an f32, f16 or bf16 array, exactly. */
float clqi_load_float(const void *array, clq_dtype dtype, uint64_t index);

/* Rounds to nearest even, and so to infinity past the dtype's range. Every NaN becomes the positive quiet one. */
void clqi_store_float(void *array, clq_dtype dtype, uint64_t index, float value);

/* `value` as clqi_store_float() would keep it. */
float clqi_round_to_dtype(float value, clq_dtype dtype);

float clqi_largest_finite(clq_dtype dtype);

/* The index of the first NaN or infinity; `count` if there is none. */
uint64_t clqi_first_not_finite(const void *array, clq_dtype dtype, uint64_t count);

#endif
