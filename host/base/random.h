/* Seeded random numbers that are the same on every machine. Any number is a valid state. */
#ifndef CLQI_BASE_RANDOM_H
#define CLQI_BASE_RANDOM_H

#include <stdint.h>

/* SplitMix64. */
static inline uint64_t clqi_random(uint64_t *state)
{
    uint64_t mixed = *state += 0x9E3779B97F4A7C15U;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9U;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EBU;
    return mixed ^ mixed >> 31;
}

static inline uint64_t clqi_random_below(uint64_t *state, uint64_t bound)
{
    return clqi_random(state) % bound;
}

/* Returns a nearly Gaussian value of variance 1. It sums twelve uniforms, because libm's functions differ between
 * machines. */
static inline float clqi_random_normal(uint64_t *state)
{
    int32_t sum = -6 * 0x1FFFFF;
    for (int i = 0; i < 4; i++) {
        const uint64_t bits = clqi_random(state);
        sum += (int32_t)((bits & 0x1FFFFF) + (bits >> 21 & 0x1FFFFF) + (bits >> 43));
    }
    return (float)sum * 0x1p-21F;
}

#endif
