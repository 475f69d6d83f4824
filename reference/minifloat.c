#include "reference/minifloat.h"

#include <math.h>

#include "reference/floats.h"

static float power_of_two(int32_t exponent)
{
    return clqi_f32_from_bits((uint32_t)(exponent + 127) << 23);
}

uint32_t clqi_minifloat_encode(const clqi_element *element, float value)
{
    const float magnitude = fabsf(value) < element->max ? fabsf(value) : element->max;
    int32_t exponent = (int32_t)(clqi_f32_bits(magnitude) >> 23) - 127;
    if (exponent < element->min_exponent)
        exponent = element->min_exponent;
    /* The count of steps includes the leading one, so a carry moves into the exponent by itself. */
    const uint32_t steps = (uint32_t)rintf(magnitude * power_of_two(element->mantissa_bits - exponent));
    const uint32_t code = ((uint32_t)(exponent - element->min_exponent) << element->mantissa_bits) + steps;
    return code | clqi_f32_bits(value) >> 31 << (element->bits - 1);
}

float clqi_minifloat_decode(const clqi_element *element, uint32_t code)
{
    const uint32_t sign_bit = 1U << (element->bits - 1);
    const uint32_t leading_one = 1U << element->mantissa_bits;
    const uint32_t unsigned_code = code & (sign_bit - 1);
    const int32_t field = (int32_t)(unsigned_code / leading_one);
    const uint32_t steps = unsigned_code % leading_one + (field ? leading_one : 0);
    float magnitude =
        (float)steps * power_of_two(element->min_exponent + (field ? field - 1 : 0) - element->mantissa_bits);
    if (unsigned_code > element->max_code)
        magnitude = element->has_infinity && unsigned_code == element->max_code + 1 ? INFINITY : NAN;
    return code & sign_bit ? -magnitude : magnitude;
}
