/* Exact histograms whose bin width is a power of two: of one batch, and of everything seen so far. */
#ifndef CLQI_REFERENCE_HISTOGRAM_H
#define CLQI_REFERENCE_HISTOGRAM_H

#include "clquant/calibrate.h"
#include "reference/floats.h"

enum {
    CLQI_LEAST_BINS = 256,
    CLQI_MOST_BINS = 65536,
    CLQI_LEAST_SPAN = -148, /* a histogram's bins end at 2^span; this one just holds the smallest f32 */
    CLQI_MOST_BATCH = 1 << 30,
};

/* Far above any real count, and low enough that no sum of a histogram's counters overflows. */
#define CLQI_MOST_VALUES ((uint64_t)1 << 62)

/* Orders as the floats do, with both zeros at 0, whatever the processor's flush-to-zero mode. */
static inline int32_t clqi_order_key(float value)
{
    const uint32_t bits = clqi_f32_bits(value);
    const int32_t magnitude = (int32_t)(bits & ~CLQI_F32_SIGN);
    return bits & CLQI_F32_SIGN ? -magnitude : magnitude;
}

static inline float clqi_from_order_key(int32_t key)
{
    return clqi_f32_from_bits(key < 0 ? (uint32_t)-key | CLQI_F32_SIGN : (uint32_t)key);
}

typedef struct clqi_batch_problem {
    uint64_t first; /* the index of the first value */
    uint32_t count; /* at most CLQI_MOST_BATCH */
    uint32_t bins;
    int32_t least_span; /* the result's span is this, or what the values need */
    uint32_t limit;     /* the f32 bits of the largest magnitude to keep */
    clq_dtype dtype;
} clqi_batch_problem;

/* The histogram of one batch, as kernels write it. */
typedef struct clqi_batch {
    int32_t span;
    int32_t min_key, max_key; /* INT32_MAX and INT32_MIN if no value is kept */
    uint32_t zeros, nans, infinities, ignored;
    uint32_t unused[9]; /* zero */
    uint32_t counts[];  /* the negative side, then the positive */
} clqi_batch;

static inline size_t clqi_batch_bytes(uint32_t bins)
{
    return sizeof(clqi_batch) + 2 * (size_t)bins * sizeof(uint32_t);
}

/* The least span that holds a finite magnitude, given as f32 bits. */
int32_t clqi_magnitude_span(uint32_t magnitude);

/* The bin of a magnitude under 2^span. */
uint32_t clqi_bin_of(uint32_t magnitude, int32_t span, uint32_t bins);

void clqi_batch_count(const clqi_batch_problem *problem, const void *values, clqi_batch *batch);

/* Whether the span and the outermost counts are those of the extremes, and the counters add up to the batch. */
bool clqi_batch_is_consistent(const clqi_batch_problem *problem, const clqi_batch *batch);

/* One allocation: `seen` points at the counts, and at the name after them. */
typedef struct clqi_histogram {
    clq_histogram seen;
    uint64_t counts[];
} clqi_histogram;

/* An empty one; NULL without memory. Release it with free(). */
clqi_histogram *clqi_histogram_create(const char *name, uint32_t bins);

int32_t clqi_histogram_span(const clq_histogram *histogram);

/* The bins of one side up to the last in use. */
uint32_t clqi_side_length(const uint64_t *counts, uint32_t bins);

/* Every value, in a bin or not. */
uint64_t clqi_histogram_total(const clq_histogram *histogram);

/* The bins must be equal in number. A batch's span is at least the histogram's. */
void clqi_histogram_add_batch(clqi_histogram *histogram, const clqi_batch *batch);
void clqi_histogram_add(clqi_histogram *histogram, const clq_histogram *other);

/* Whether some values could have given it: the check on one from a file. */
bool clqi_histogram_is_consistent(const clq_histogram *histogram);

#endif
