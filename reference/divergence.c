/* Deciding a KL search. A device's scores only rule candidates out; the rest are scored again here, in f64. */
#include <math.h>

#include "reference/ranges.h"

static const double tie = 0x1p-30;

typedef struct scan {
    const clqi_search *search;
    const clqi_suffix *suffixes;
    const clqi_score *scores;
    bool limits_error;
    uint32_t next;      /* index among the candidates */
    uint32_t candidate; /* the current one, with: */
    double entropy;     /* of P */
    double estimate;    /* of its divergence */
    uint32_t summed_bins;
    double sum; /* of count x ln(count), over those bins */
} scan;

static double times_its_log(uint64_t count)
{
    return count > 1 ? (double)count * log((double)count) : 0;
}

/* Moves to the next candidate that is allowed. */
static bool advance(scan *at)
{
    const clqi_search *search = at->search;
    const clqi_suffix *suffixes = at->suffixes;
    const clqi_u128 unclipped_error = at->scores[search->candidate_count - 1].error;
    const double total = (double)suffixes[0].count;
    while (at->next < search->candidate_count) {
        const clqi_score *score = &at->scores[at->next];
        at->candidate = search->first_candidate + at->next++;
        if ((at->limits_error && score->error > 2 * unclipped_error) ||
            clqi_last_level_is_empty(search, suffixes, at->candidate))
            continue;
        for (; at->summed_bins + 1 < at->candidate; at->summed_bins++)
            at->sum += times_its_log(suffixes[at->summed_bins].count - suffixes[at->summed_bins + 1].count);
        at->entropy = log(total) - (at->sum + times_its_log(suffixes[at->candidate - 1].count)) / total;
        at->estimate = (double)score->detail / (1 << CLQI_LOG_FRACTION_BITS) / total - at->entropy;
        return true;
    }
    return false;
}

uint32_t clqi_least_divergence(const clqi_search *search, const clqi_suffix *suffixes, const clqi_score *scores,
                               bool limits_error)
{
    const scan start = {.search = search, .suffixes = suffixes, .scores = scores, .limits_error = limits_error};
    double least_estimate = INFINITY;
    for (scan at = start; advance(&at);)
        least_estimate = fmin(least_estimate, at.estimate);
    const double doubt = 2.0 * (CLQI_LOG_TOLERANCE + 1) / (1 << CLQI_LOG_FRACTION_BITS);

    /* Candidates rise, so the last that ties with the least so far is the largest that ties with the least of all. */
    double least = INFINITY;
    uint32_t chosen = search->lengths[0];
    for (scan at = start; advance(&at);) {
        if (at.estimate > least_estimate + doubt + tie)
            continue;
        const double divergence = clqi_cross_entropy(search, suffixes, at.candidate) - at.entropy;
        least = fmin(least, divergence);
        if (divergence <= least + tie)
            chosen = at.candidate;
    }
    return chosen;
}
