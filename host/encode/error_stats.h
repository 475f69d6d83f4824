/* How far values are from the ones they stand for. */
#ifndef CLQI_ENCODE_ERROR_STATS_H
#define CLQI_ENCODE_ERROR_STATS_H

#include "clquant/tensor.h"

/* Starts as {0}. The sums leave out a pair with a NaN or an infinity on either side. */
typedef struct clqi_error_stats {
    double signal; /* sum of squared originals */
    double noise;  /* sum of squared differences */
    double max_error;
    uint64_t count; /* pairs in the sums */
} clqi_error_stats;

/* Each array is f32, f16 or bf16. */
void clqi_error_stats_add(clqi_error_stats *stats, const void *original, clq_dtype original_dtype,
                          const void *approximation, clq_dtype approximation_dtype, uint64_t count);

/* Adds `part` times `weight`, which is 1, or for a sample the number of values that each of its own stands for. */
void clqi_error_stats_merge(clqi_error_stats *stats, const clqi_error_stats *part, double weight);

/* Infinity where there is no noise, and minus infinity where there is nothing else. */
double clqi_error_stats_snr_db(const clqi_error_stats *stats);

/* Orders ratios for qsort(): the worst first, and NaN last. */
int clqi_compare_snr(double first, double second);

/* Widens `count` f32, f16 or bf16 elements from `first`, exactly and faster than the reference does. */
void clqi_widen_floats(const void *array, clq_dtype dtype, uint64_t first, float *target, size_t count);

#endif
