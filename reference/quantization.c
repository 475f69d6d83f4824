#include "reference/quantization.h"

#include <math.h>

#include "reference/floats.h"
#include "reference/minifloat.h"

clqi_scale clqi_scale_from_byte(const clqi_quantization *problem, uint8_t byte)
{
    clqi_scale scale = {.byte = byte};
    if (clqi_scale_format(problem) == CLQ_SCALE_E4M3)
        scale.step = clqi_minifloat_decode(&clqi_e4m3, byte) / problem->global_scale;
    else
        scale.step = byte == CLQI_E8M0_NAN ? NAN : ldexpf(1, byte - 127);
    return scale;
}

clqi_scale clqi_scale_load(const clqi_quantization *problem, const clqi_quantized_arrays *arrays, uint64_t group)
{
    if (clqi_scale_format(problem) != CLQ_SCALE_FLOAT)
        return clqi_scale_from_byte(problem, ((const uint8_t *)arrays->scales)[group]);
    return (clqi_scale){
        .step = clqi_load_float(arrays->scales, problem->scale_dtype, group),
        .zero_point = clqi_has_zero_points(problem->element) ? arrays->zero_points[group] : 0,
    };
}

void clqi_scale_store(const clqi_quantization *problem, const clqi_quantized_arrays *arrays, uint64_t group,
                      const clqi_scale *scale)
{
    if (clqi_scale_format(problem) == CLQ_SCALE_FLOAT)
        clqi_store_float(arrays->scales, problem->scale_dtype, group, scale->step);
    else
        ((uint8_t *)arrays->scales)[group] = scale->byte;
    if (clqi_has_zero_points(problem->element))
        arrays->zero_points[group] = scale->zero_point;
}

uint64_t clqi_code_position(const clqi_quantization *problem, uint64_t index)
{
    const uint64_t columns = problem->geometry.columns, bits = clqi_code_bits(problem->element);
    const uint64_t padding = -(columns * bits) % 8;
    return index * bits + (padding ? index / columns * padding : 0);
}

uint64_t clqi_code_byte(const clqi_quantization *problem, uint64_t index)
{
    return clqi_code_position(problem, index) / 8;
}

uint64_t clqi_code_last_byte(const clqi_quantization *problem, uint64_t index)
{
    return (clqi_code_position(problem, index) + clqi_code_bits(problem->element) - 1) / 8;
}

uint64_t clqi_code_bytes(const clqi_quantization *problem)
{
    return clqi_code_byte(problem, clqi_value_count(&problem->geometry));
}

static uint32_t code_mask(const clqi_element *element)
{
    return (1U << element->bits) - 1;
}

uint32_t clqi_code_load(const clqi_quantization *problem, const uint8_t *codes, uint64_t index)
{
    return clqi_field_load(codes, clqi_code_position(problem, index), problem->element->bits);
}

void clqi_code_store(const clqi_quantization *problem, uint8_t *codes, uint64_t index, uint32_t code)
{
    clqi_field_flip(codes, clqi_code_position(problem, index), code);
}

static float clip(float value, float low, float high)
{
    return value < low ? low : value > high ? high : value;
}

uint32_t clqi_encode(const clqi_quantization *problem, const clqi_scale *scale, float value)
{
    const clqi_element *element = problem->element;
    if (isnan(scale->step) || isnan(value))
        return code_mask(element) >> 1;
    const float scaled = problem->is_reciprocal ? value * (1 / scale->step) : value / scale->step;
    if (!element->is_integer)
        return clqi_minifloat_encode(element, scaled);
    const float zero_point = (float)scale->zero_point;
    const float rounded = problem->is_reciprocal ? rintf(scaled + zero_point) : rintf(scaled) + zero_point;
    const int32_t level = (int32_t)clip(rounded, (float)element->low, (float)element->high);
    return (uint32_t)(problem->has_biased_codes ? level - element->low : level) & code_mask(element);
}

static float integer_value(const clqi_quantization *problem, uint32_t code, int32_t zero_point)
{
    const clqi_element *element = problem->element;
    int32_t level = (int32_t)code;
    if (problem->has_biased_codes)
        level += element->low;
    else if (level > element->high)
        level -= 1 << element->bits;
    /* Wraps, so that a damaged zero point has a defined result. */
    return (float)(int32_t)((uint32_t)level - (uint32_t)zero_point);
}

float clqi_decode(const clqi_quantization *problem, const clqi_scale *scale, uint32_t code, float limit)
{
    const float element = problem->element->is_integer ? integer_value(problem, code, scale->zero_point)
                                                       : clqi_minifloat_decode(problem->element, code);
    const float value = element * scale->step;
    return isinf(element) ? value : clip(value, -limit, limit);
}
