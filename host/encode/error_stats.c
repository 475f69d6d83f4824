#include "encode/error_stats.h"

#include <math.h>

#include "base/size.h"
#include "reference/floats.h"

/* Loops of a fixed length are the ones that compilers vectorise at -O2. */
enum {
    LANES = 8,
    CHUNK = 1024,
};

static inline float widen_f16(uint16_t half)
{
    const uint32_t magnitude = half & 0x7FFFU;
    const uint32_t is_subnormal = -(uint32_t)(magnitude < 0x400);
    const uint32_t is_special = -(uint32_t)(magnitude >= 0x7C00);
    const uint32_t normal = ((magnitude << 13) + (112U << 23)) | (is_special & CLQI_F32_INFINITY);
    const uint32_t subnormal = clqi_f32_bits((float)(int32_t)magnitude * 0x1p-24F);
    return clqi_f32_from_bits((uint32_t)(half & 0x8000) << 16 | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

static inline float widen_bf16(uint16_t half)
{
    return clqi_f32_from_bits((uint32_t)half << 16);
}

static void widen_halves(const uint16_t *restrict halves, bool is_f16, float *restrict target, size_t count)
{
    size_t at = 0;
    for (; is_f16 && at + LANES <= count; at += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            target[at + lane] = widen_f16(halves[at + lane]);
    for (; !is_f16 && at + LANES <= count; at += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            target[at + lane] = widen_bf16(halves[at + lane]);
    for (; at < count; at++)
        target[at] = is_f16 ? widen_f16(halves[at]) : widen_bf16(halves[at]);
}

void clqi_widen_floats(const void *array, clq_dtype dtype, uint64_t first, float *target, size_t count)
{
    if (dtype == CLQ_F32)
        memcpy(target, (const float *)array + first, count * sizeof *target);
    else
        widen_halves((const uint16_t *)array + first, dtype == CLQ_F16, target, count);
}

/* Both arrays are padded with zeros to whole lanes. */
static clqi_error_stats sum_chunk(const float *original, const float *approximation, size_t count)
{
    double signal[LANES] = {0};
    double noise[LANES] = {0};
    double largest[LANES] = {0};
    for (size_t at = 0; at < count; at += LANES) {
        for (size_t lane = 0; lane < LANES; lane++) {
            const double value = original[at + lane];
            const double distance = fabs(value - approximation[at + lane]);
            signal[lane] += value * value;
            noise[lane] += distance * distance;
            largest[lane] = distance > largest[lane] ? distance : largest[lane];
        }
    }
    clqi_error_stats sums = {.count = count};
    for (size_t lane = 0; lane < LANES; lane++)
        clqi_error_stats_merge(&sums, &(clqi_error_stats){signal[lane], noise[lane], largest[lane], 0}, 1);
    return sums;
}

static clqi_error_stats sum_finite_pairs(float *original, float *approximation, size_t count)
{
    size_t left_out = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(original[i]) || !isfinite(approximation[i])) {
            original[i] = approximation[i] = 0;
            left_out++;
        }
    }
    clqi_error_stats sums = sum_chunk(original, approximation, count);
    sums.count -= left_out;
    return sums;
}

void clqi_error_stats_add(clqi_error_stats *stats, const void *original, clq_dtype original_dtype,
                          const void *approximation, clq_dtype approximation_dtype, uint64_t count)
{
    float wide[2][CHUNK];
    for (uint64_t done = 0; done < count; done += CHUNK) {
        const size_t piece = clqi_min(count - done, CHUNK);
        if (piece < CHUNK)
            memset(wide, 0, sizeof wide);
        clqi_widen_floats(original, original_dtype, done, wide[0], piece);
        clqi_widen_floats(approximation, approximation_dtype, done, wide[1], piece);
        clqi_error_stats sums = sum_chunk(wide[0], wide[1], piece);
        if (!isfinite(sums.noise))
            sums = sum_finite_pairs(wide[0], wide[1], piece);
        clqi_error_stats_merge(stats, &sums, 1);
    }
}

void clqi_error_stats_merge(clqi_error_stats *stats, const clqi_error_stats *part, double weight)
{
    stats->signal += part->signal * weight;
    stats->noise += part->noise * weight;
    stats->max_error = fmax(stats->max_error, part->max_error);
    stats->count += (uint64_t)llround((double)part->count * weight);
}

double clqi_error_stats_snr_db(const clqi_error_stats *stats)
{
    return stats->noise == 0 ? INFINITY : 10 * log10(stats->signal / stats->noise);
}

int clqi_compare_snr(double first, double second)
{
    return isnan(first) || isnan(second) ? !isnan(second) - !isnan(first) : (first > second) - (first < second);
}
