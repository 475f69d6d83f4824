/* Size arithmetic. Sums and products saturate at CLQI_TOO_LARGE, so one check after a whole formula is enough. */
#ifndef CLQI_BASE_SIZE_H
#define CLQI_BASE_SIZE_H

#include <stdint.h>

#define CLQI_TOO_LARGE UINT64_MAX
#define CLQI_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uint64_t clqi_add(uint64_t a, uint64_t b)
{
    uint64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? CLQI_TOO_LARGE : sum;
}

static inline uint64_t clqi_multiply(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? CLQI_TOO_LARGE : product;
}

static inline uint64_t clqi_divide_up(uint64_t a, uint64_t b)
{
    return a / b + (a % b != 0);
}

static inline uint64_t clqi_round_up(uint64_t a, uint64_t multiple)
{
    return clqi_multiply(clqi_divide_up(a, multiple), multiple);
}

static inline uint64_t clqi_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t clqi_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

#endif
