/* The 4-, 6- and 8-bit float formats. */
#ifndef CLQI_REFERENCE_MINIFLOAT_H
#define CLQI_REFERENCE_MINIFLOAT_H

#include "reference/schemes.h"

/* Clips to the format's range and rounds to nearest even. Zero keeps its sign. `value` is not NaN. */
uint32_t clqi_minifloat_encode(const clqi_element *element, float value);

float clqi_minifloat_decode(const clqi_element *element, uint32_t code);

#endif
