/* From a histogram to a range, a scale and a zero point. A method that searches has three steps: plan, score every
 * candidate (the part that a device does), choose. */
#ifndef CLQI_REFERENCE_RANGES_H
#define CLQI_REFERENCE_RANGES_H

#include "reference/histogram.h"
#include "reference/threshold.h"

/* In both functions `options` has its defaults resolved, and the histogram holds some finite value. */

/* Fills `search`, all but its place in a launch, and at most clqi_most_suffixes() suffixes. It has no candidates if
 * the method needs no search, and never more than that many. */
void clqi_range_plan(const clq_histogram *histogram, const clq_calibrate_options *options, clqi_search *search,
                     clqi_suffix *suffixes);

static inline uint32_t clqi_most_suffixes(uint32_t bins)
{
    return 2 * bins + 2;
}

/* `scores` are the search's own. Leaves the range's name alone. */
void clqi_range_choose(const clq_histogram *histogram, const clq_calibrate_options *options, const clqi_search *search,
                       const clqi_suffix *suffixes, const clqi_score *scores, clq_range *range);

/* The candidate that a divergence search ends at. Scores within the tolerance all give the same one. */
uint32_t clqi_least_divergence(const clqi_search *search, const clqi_suffix *suffixes, const clqi_score *scores,
                               bool limits_error);

/* Fills in clipped_fraction, sqnr_db and the notes. */
void clqi_range_assess(const clq_histogram *histogram, const clq_calibrate_options *options, clq_range *range);

#endif
