#include "reference/ranges.h"

#include <float.h>
#include <math.h>

/* Shares are taken in this many parts, so that 0.0001 and 99.9% are exact. */
static const uint64_t whole = 1000000000000000;

static bool is_symmetric(const clq_calibrate_options *options)
{
    return !options->asymmetric || options->method == CLQ_METHOD_KL;
}

static uint32_t steps_of(const clq_calibrate_options *options)
{
    return (1U << (options->bits - is_symmetric(options))) - 1;
}

static uint64_t both_sides(const clq_histogram *histogram, uint32_t bin)
{
    return histogram->negative[bin] + histogram->positive[bin];
}

static uint32_t longer_side(const clq_histogram *histogram)
{
    const uint32_t below = clqi_side_length(histogram->negative, histogram->bins);
    const uint32_t above = clqi_side_length(histogram->positive, histogram->bins);
    return below > above ? below : above;
}

/* The fewest bins that leave out no more than `share` of the counts. */
static uint32_t least_length(const clq_histogram *histogram, uint32_t length, double share)
{
    const uint64_t parts = (uint64_t)fmin(rint(share * (double)whole), (double)whole - 1);
    uint64_t allowed = (uint64_t)((clqi_u128)(histogram->count - histogram->zeros) * parts / whole);
    for (; length && both_sides(histogram, length - 1) <= allowed; length--)
        allowed -= both_sides(histogram, length - 1);
    return length;
}

/* Cuts at the first gap, from `least` on, that reaches to four times its start. */
static uint32_t length_without_strays(const clq_histogram *histogram, uint32_t length, uint32_t least)
{
    for (uint32_t bin = least; bin < length && bin < 4 * least; bin++)
        if (both_sides(histogram, bin))
            least = bin + 1;
    return least;
}

void clqi_range_plan(const clq_histogram *histogram, const clq_calibrate_options *options, clqi_search *search,
                     clqi_suffix *suffixes)
{
    *search = (clqi_search){.steps = steps_of(options), .first_candidate = 1};
    if (options->method != CLQ_METHOD_KL && options->method != CLQ_METHOD_MSE)
        return;
    if (!is_symmetric(options)) {
        const uint64_t *sides[] = {histogram->negative, histogram->positive};
        search->kind = CLQI_SEARCH_ASYMMETRIC_ERROR;
        for (uint32_t side = 0; side < 2; side++)
            clqi_search_add_side(search, side, sides[side], NULL, clqi_side_length(sides[side], histogram->bins),
                                 suffixes);
        search->candidate_count = search->lengths[0] + search->lengths[1];
        return;
    }
    uint32_t length = longer_side(histogram);
    search->kind = CLQI_SEARCH_SYMMETRIC_ERROR;
    search->candidate_count = length;
    if (options->method == CLQ_METHOD_KL) {
        const uint32_t levels = search->steps + 1;
        const uint32_t least = options->classic ? 0 : least_length(histogram, length, options->max_clipped);
        length = options->classic ? length : length_without_strays(histogram, length, least);
        search->kind = CLQI_SEARCH_DIVERGENCE;
        search->first_candidate = least > levels ? least : levels;
        search->candidate_count = length > levels ? length - search->first_candidate + 1 : 0;
    }
    clqi_search_add_side(search, 0, histogram->negative, histogram->positive, length, suffixes);
}

/* Where the percentile falls among `counts` plus `more_counts` (which may be NULL); the other values lie before them.
 */
static double percentile_end(const clq_histogram *histogram, double percentile, const uint64_t *counts,
                             const uint64_t *more_counts)
{
    uint64_t inside = 0;
    for (uint32_t bin = 0; bin < histogram->bins; bin++)
        inside += counts[bin] + (more_counts ? more_counts[bin] : 0);
    const clqi_u128 wanted = (clqi_u128)histogram->count * (uint64_t)rint(percentile * ((double)whole / 100));
    clqi_u128 before = (clqi_u128)(histogram->count - inside) * whole;
    for (uint32_t bin = 0; bin < histogram->bins && wanted > before; bin++) {
        const clqi_u128 parts = (clqi_u128)(counts[bin] + (more_counts ? more_counts[bin] : 0)) * whole;
        if (before + parts >= wanted)
            return ldexp(bin + (double)(wanted - before) / (double)parts, histogram->width_exponent);
        before += parts;
    }
    return 0;
}

/* How far a range reaches from zero. */
typedef struct reach {
    double below, above;
} reach;

static reach percentile_reach(const clq_histogram *histogram, const clq_calibrate_options *options, reach extremes)
{
    const double percentile = options->percentile;
    reach ends;
    if (is_symmetric(options)) {
        ends.below = ends.above = percentile_end(histogram, percentile, histogram->negative, histogram->positive);
    } else {
        ends.below = percentile_end(histogram, percentile, histogram->negative, NULL);
        ends.above = percentile_end(histogram, percentile, histogram->positive, NULL);
    }
    if (ends.below == 0 && ends.above == 0)
        return extremes;
    return (reach){fmin(ends.below, extremes.below), fmin(ends.above, extremes.above)};
}

static uint32_t least_error_index(const clqi_search *search, const clqi_score *scores)
{
    uint32_t best = 0;
    for (uint32_t i = 1; i < search->candidate_count; i++)
        if (scores[i].error <= scores[best].error)
            best = i;
    return best;
}

static reach searched_reach(const clq_histogram *histogram, const clq_calibrate_options *options,
                            const clqi_search *search, const clqi_suffix *suffixes, const clqi_score *scores,
                            reach extremes)
{
    const double width = ldexp(1, histogram->width_exponent);
    if (search->kind == CLQI_SEARCH_ASYMMETRIC_ERROR) {
        const uint32_t best = least_error_index(search, scores);
        if (best + 1 >= search->candidate_count)
            return extremes;
        const double step = (search->first_candidate + best) * width / search->steps;
        const uint32_t zero_point = (uint32_t)scores[best].detail;
        return (reach){zero_point * step, (search->steps - zero_point) * step};
    }
    uint32_t bins = search->lengths[0];
    if (search->candidate_count && search->kind == CLQI_SEARCH_DIVERGENCE)
        bins = clqi_least_divergence(search, suffixes, scores, !options->classic);
    else if (search->candidate_count)
        bins = search->first_candidate + least_error_index(search, scores);
    const double threshold = fmin(bins * width, extremes.above);
    return (reach){threshold, threshold};
}

void clqi_range_choose(const clq_histogram *histogram, const clq_calibrate_options *options, const clqi_search *search,
                       const clqi_suffix *suffixes, const clqi_score *scores, clq_range *range)
{
    const bool symmetric = is_symmetric(options);
    reach ends = {histogram->min < 0 ? -histogram->min : 0, histogram->max > 0 ? histogram->max : 0};
    if (symmetric)
        ends.below = ends.above = fmax(ends.below, ends.above);
    if (options->method == CLQ_METHOD_PERCENTILE)
        ends = percentile_reach(histogram, options, ends);
    else if (options->method != CLQ_METHOD_MINMAX)
        ends = searched_reach(histogram, options, search, suffixes, scores, ends);

    const double steps = steps_of(options);
    const double extent = symmetric ? ends.above : ends.below + ends.above;
    *range = (clq_range){
        .name = range->name,
        .method = options->method,
        .bits = options->bits,
        .symmetric = symmetric,
        .scale = extent == 0 ? 1 : (float)fmin(fmax(extent / steps, FLT_MIN), FLT_MAX),
        .low = 0 - ends.below,
        .high = ends.above,
        .min = histogram->min,
        .max = histogram->max,
        .count = histogram->count,
    };
    if (!symmetric)
        range->zero_point = (int32_t)fmin(rint(ends.below / range->scale), steps);
    clqi_range_assess(histogram, options, range);
}
