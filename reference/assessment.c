/* What a range costs, estimated from the centres of the bins, and whether to trust it. */
#include <math.h>

#include "reference/ranges.h"

typedef struct loss {
    double signal, noise;
    uint64_t clipped;
} loss;

/* All in magnitudes. A centre is kept between the side's extremes, so that a range that holds them clips nothing. */
static void add_side(loss *sums, const clq_histogram *histogram, const uint64_t *counts, double innermost,
                     double outermost, double end, double top_code, double scale)
{
    const double width = ldexp(1, histogram->width_exponent);
    for (uint32_t bin = 0; bin < histogram->bins; bin++) {
        if (!counts[bin])
            continue;
        const double centre = (bin + 0.5) * width;
        const double value = centre < innermost ? innermost : centre > outermost ? outermost : centre;
        const double code = rint(value / scale);
        const double error = value - (code < top_code ? code : top_code) * scale;
        sums->signal += (double)counts[bin] * value * value;
        sums->noise += (double)counts[bin] * error * error;
        sums->clipped += value > end ? counts[bin] : 0;
    }
}

/* The outer half of the range is left out of the share, since a mask may be most of a tensor. */
static bool has_far_outliers(const clq_histogram *histogram)
{
    const double half_way = ldexp(fmaxf(-histogram->min, histogram->max), -histogram->width_exponent) / 2;
    uint64_t inner = 0, middle = 0;
    for (uint32_t bin = 0; bin < half_way; bin++)
        *(bin < histogram->bins / 256 ? &inner : &middle) += histogram->negative[bin] + histogram->positive[bin];
    return inner / 99 > middle && inner >= (histogram->count - histogram->zeros) / 100;
}

/* Enough for a tail to hold at least one value. */
static double values_needed(const clq_calibrate_options *options)
{
    if (options->method == CLQ_METHOD_PERCENTILE && options->percentile < 100)
        return fmax(1000, rint(100 / (100 - options->percentile)));
    return options->method == CLQ_METHOD_KL ? 10000 : 1000;
}

void clqi_range_assess(const clq_histogram *histogram, const clq_calibrate_options *options, clq_range *range)
{
    const int32_t steps = (1 << (range->bits - range->symmetric)) - 1;
    loss sums = {0};
    add_side(&sums, histogram, histogram->negative, -range->max, -range->min, -range->low,
             range->symmetric ? steps : range->zero_point, range->scale);
    add_side(&sums, histogram, histogram->positive, range->min, range->max, range->high, steps - range->zero_point,
             range->scale);
    range->clipped_fraction = (double)sums.clipped / (double)histogram->count;
    /* Rounded, so that the last bit of a C library's logarithm does not reach a table. */
    range->sqnr_db = sums.signal > 0 && sums.noise > 0 ? rint(1e4 * log10(sums.signal / sums.noise)) / 1e3 : NAN;
    range->notes = (range->clipped_fraction > 0.01 ? CLQ_NOTE_CLIPS_MUCH : 0) |
                   ((double)histogram->count < values_needed(options) ? CLQ_NOTE_FEW_VALUES : 0) |
                   (histogram->nans || histogram->infinities ? CLQ_NOTE_NOT_FINITE : 0) |
                   (has_far_outliers(histogram) ? CLQ_NOTE_FAR_OUTLIERS : 0);
}
