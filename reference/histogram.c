#include "reference/histogram.h"

#include <math.h>
#include <stdlib.h>

static int32_t log2_of(uint32_t power_of_two)
{
    return __builtin_ctz(power_of_two);
}

int32_t clqi_magnitude_span(uint32_t magnitude)
{
    if (magnitude >= 1U << 23)
        return (int32_t)(magnitude >> 23) - 126;
    int32_t span = CLQI_LEAST_SPAN;
    while (magnitude >>= 1)
        span++;
    return span;
}

uint32_t clqi_bin_of(uint32_t magnitude, int32_t span, uint32_t bins)
{
    const int32_t field = (int32_t)(magnitude >> 23);
    const uint32_t significand = field ? (magnitude & 0x7FFFFF) | 0x800000 : magnitude;
    const int32_t unit_exponent = (field ? field : 1) - 150;
    const int32_t shift = span - log2_of(bins) - unit_exponent;
    return shift < 0 ? significand << -shift : shift < 24 ? significand >> shift : 0;
}

static uint32_t magnitude_of(int32_t key)
{
    return key < 0 ? 0U - (uint32_t)key : (uint32_t)key;
}

static int32_t span_between(int32_t min_key, int32_t max_key, int32_t least_span)
{
    if (min_key > max_key)
        return least_span;
    const uint32_t below = magnitude_of(min_key), above = magnitude_of(max_key);
    const int32_t needed = clqi_magnitude_span(below > above ? below : above);
    return needed > least_span ? needed : least_span;
}

void clqi_batch_count(const clqi_batch_problem *problem, const void *values, clqi_batch *batch)
{
    memset(batch, 0, clqi_batch_bytes(problem->bins));
    batch->min_key = INT32_MAX;
    batch->max_key = INT32_MIN;
    for (uint32_t i = 0; i < problem->count; i++) {
        const int32_t key = clqi_order_key(clqi_load_float(values, problem->dtype, problem->first + i));
        if (magnitude_of(key) > CLQI_F32_INFINITY) {
            batch->nans++;
        } else if (magnitude_of(key) == CLQI_F32_INFINITY) {
            batch->infinities++;
        } else if (magnitude_of(key) > problem->limit) {
            batch->ignored++;
        } else {
            batch->min_key = key < batch->min_key ? key : batch->min_key;
            batch->max_key = key > batch->max_key ? key : batch->max_key;
        }
    }
    batch->span = span_between(batch->min_key, batch->max_key, problem->least_span);
    for (uint32_t i = 0; i < problem->count; i++) {
        const int32_t key = clqi_order_key(clqi_load_float(values, problem->dtype, problem->first + i));
        if (key == 0)
            batch->zeros++;
        else if (magnitude_of(key) <= problem->limit)
            batch->counts[(key > 0) * problem->bins + clqi_bin_of(magnitude_of(key), batch->span, problem->bins)]++;
    }
}

/* Enough of a histogram to tell whether it is consistent. */
typedef struct outline {
    uint32_t bins, lengths[2];
    int32_t span, least_span, min_key, max_key;
    uint64_t zeros;
} outline;

static bool outline_is_consistent(const outline *shape, uint32_t limit)
{
    if (shape->min_key > shape->max_key)
        return !shape->zeros && !shape->lengths[0] && !shape->lengths[1] && shape->span == shape->least_span;
    const uint32_t below = magnitude_of(shape->min_key), above = magnitude_of(shape->max_key);
    if (below > limit || above > limit ||
        shape->span != span_between(shape->min_key, shape->max_key, shape->least_span))
        return false;
    if (shape->zeros ? shape->min_key > 0 || shape->max_key < 0 : !below || !above)
        return false;
    return shape->lengths[0] == (shape->min_key < 0 ? clqi_bin_of(below, shape->span, shape->bins) + 1 : 0) &&
           shape->lengths[1] == (shape->max_key > 0 ? clqi_bin_of(above, shape->span, shape->bins) + 1 : 0);
}

bool clqi_batch_is_consistent(const clqi_batch_problem *problem, const clqi_batch *batch)
{
    outline shape = {problem->bins,  {0},         batch->span, problem->least_span, batch->min_key,
                     batch->max_key, batch->zeros};
    uint64_t total = (uint64_t)batch->zeros + batch->nans + batch->infinities + batch->ignored;
    for (uint32_t side = 0; side < 2; side++) {
        const uint32_t *counts = batch->counts + side * problem->bins;
        uint32_t length = problem->bins;
        while (length && !counts[length - 1])
            length--;
        for (uint32_t bin = 0; bin < length; bin++)
            total += counts[bin];
        shape.lengths[side] = length;
    }
    return total == problem->count && outline_is_consistent(&shape, problem->limit);
}

clqi_histogram *clqi_histogram_create(const char *name, uint32_t bins)
{
    const size_t name_bytes = strlen(name) + 1;
    clqi_histogram *histogram = calloc(1, sizeof *histogram + 2 * bins * sizeof(uint64_t) + name_bytes);
    if (histogram)
        histogram->seen = (clq_histogram){
            .name = memcpy(histogram->counts + 2 * bins, name, name_bytes),
            .bins = bins,
            .width_exponent = CLQI_LEAST_SPAN - log2_of(bins),
            .negative = histogram->counts,
            .positive = histogram->counts + bins,
        };
    return histogram;
}

int32_t clqi_histogram_span(const clq_histogram *histogram)
{
    return histogram->width_exponent + log2_of(histogram->bins);
}

uint32_t clqi_side_length(const uint64_t *counts, uint32_t bins)
{
    while (bins && !counts[bins - 1])
        bins--;
    return bins;
}

uint64_t clqi_histogram_total(const clq_histogram *histogram)
{
    return histogram->count + histogram->nans + histogram->infinities + histogram->ignored;
}

/* Where a bin goes when the width doubles that many times. */
static uint32_t coarser_bin(uint32_t bin, int32_t doublings)
{
    return doublings < 32 ? bin >> doublings : 0;
}

static void widen(clqi_histogram *histogram, int32_t span)
{
    const int32_t doublings = span - clqi_histogram_span(&histogram->seen);
    if (doublings <= 0)
        return;
    histogram->seen.width_exponent += doublings;
    for (uint32_t side = 0; side < 2 && histogram->seen.count; side++) {
        uint64_t *counts = histogram->counts + side * histogram->seen.bins;
        for (uint32_t bin = 1; bin < histogram->seen.bins; bin++) {
            counts[coarser_bin(bin, doublings)] += counts[bin];
            counts[bin] = 0;
        }
    }
}

static void add_counters(clq_histogram *seen, const clq_histogram *other)
{
    if (other->count && (!seen->count || clqi_order_key(other->min) < clqi_order_key(seen->min)))
        seen->min = other->min;
    if (other->count && (!seen->count || clqi_order_key(other->max) > clqi_order_key(seen->max)))
        seen->max = other->max;
    seen->count += other->count;
    seen->zeros += other->zeros;
    seen->nans += other->nans;
    seen->infinities += other->infinities;
    seen->ignored += other->ignored;
}

void clqi_histogram_add_batch(clqi_histogram *histogram, const clqi_batch *batch)
{
    widen(histogram, batch->span);
    clq_histogram added = {
        .zeros = batch->zeros, .nans = batch->nans, .infinities = batch->infinities, .ignored = batch->ignored};
    uint64_t binned = 0;
    for (uint32_t slot = 0, slots = 2 * histogram->seen.bins; slot < slots; slot++) {
        histogram->counts[slot] += batch->counts[slot];
        binned += batch->counts[slot];
    }
    added.count = binned + batch->zeros;
    if (added.count) {
        added.min = clqi_from_order_key(batch->min_key);
        added.max = clqi_from_order_key(batch->max_key);
    }
    add_counters(&histogram->seen, &added);
}

void clqi_histogram_add(clqi_histogram *histogram, const clq_histogram *other)
{
    widen(histogram, clqi_histogram_span(other));
    const int32_t doublings = histogram->seen.width_exponent - other->width_exponent;
    for (uint32_t bin = 0; bin < other->bins; bin++) {
        histogram->counts[coarser_bin(bin, doublings)] += other->negative[bin];
        histogram->counts[other->bins + coarser_bin(bin, doublings)] += other->positive[bin];
    }
    add_counters(&histogram->seen, other);
}

/* Saturates just above CLQI_MOST_VALUES. */
static uint64_t add_bounded(uint64_t sum, uint64_t count)
{
    return count > CLQI_MOST_VALUES || sum + count > CLQI_MOST_VALUES ? CLQI_MOST_VALUES + 1 : sum + count;
}

bool clqi_histogram_is_consistent(const clq_histogram *histogram)
{
    uint64_t kept = add_bounded(0, histogram->zeros);
    for (uint32_t bin = 0; bin < histogram->bins; bin++)
        kept = add_bounded(add_bounded(kept, histogram->negative[bin]), histogram->positive[bin]);
    const uint64_t total =
        add_bounded(add_bounded(add_bounded(kept, histogram->nans), histogram->infinities), histogram->ignored);
    if (total > CLQI_MOST_VALUES || kept != histogram->count || histogram->width_exponent > 128)
        return false;
    const uint32_t min_bits = clqi_f32_bits(histogram->min), max_bits = clqi_f32_bits(histogram->max);
    if (min_bits == CLQI_F32_SIGN || max_bits == CLQI_F32_SIGN || (!kept && (min_bits || max_bits)))
        return false;
    const outline shape = {
        .bins = histogram->bins,
        .lengths = {clqi_side_length(histogram->negative, histogram->bins),
                    clqi_side_length(histogram->positive, histogram->bins)},
        .span = clqi_histogram_span(histogram),
        .least_span = CLQI_LEAST_SPAN,
        .min_key = kept ? clqi_order_key(histogram->min) : INT32_MAX,
        .max_key = kept ? clqi_order_key(histogram->max) : INT32_MIN,
        .zeros = histogram->zeros,
    };
    return outline_is_consistent(&shape, CLQI_F32_INFINITY - 1);
}
