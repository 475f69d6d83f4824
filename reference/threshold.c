#include "reference/threshold.h"

#include <math.h>

enum {
    MOST_STEPS = 255,
};

void clqi_search_add_side(clqi_search *search, uint32_t side, const uint64_t *counts, const uint64_t *more_counts,
                          uint32_t length, clqi_suffix *suffixes)
{
    suffixes += side ? search->lengths[0] + 1 : 0;
    search->lengths[side] = length;
    clqi_suffix sums = {0};
    suffixes[length] = sums;
    for (uint32_t bin = length; bin-- > 0;) {
        const uint64_t count = counts[bin] + (more_counts ? more_counts[bin] : 0);
        const uint64_t centre = (uint64_t)search->steps * (2 * bin + 1);
        sums.count += count;
        sums.occupied += count != 0;
        sums.moment += (clqi_u128)count * centre;
        search->signal += (clqi_u128)count * (centre * centre);
        suffixes[bin] = sums;
    }
}

uint32_t clqi_search_suffix_count(const clqi_search *search)
{
    return search->lengths[0] + 1 + (search->kind == CLQI_SEARCH_ASYMMETRIC_ERROR ? search->lengths[1] + 1 : 0);
}

/* Sets changes[c] to what the codes up to c add to the error, modulo 2^128: each code takes over the bins from its
 * rounding boundary on. */
static void error_changes(const clqi_suffix *suffixes, uint32_t length, uint32_t steps, uint32_t candidate,
                          clqi_u128 *changes)
{
    changes[0] = 0;
    for (uint32_t code = 1; code <= steps; code++) {
        const uint32_t boundary = (2 * code - 1) * candidate;
        const uint32_t bin = (boundary + steps - 1) / (2 * steps);
        const clqi_suffix *beyond = &suffixes[bin < length ? bin : length];
        changes[code] = changes[code - 1] + ((clqi_u128)beyond->count * boundary - beyond->moment) * 4 * candidate;
    }
}

static uint32_t level_start(const clqi_search *search, uint32_t candidate, uint32_t level)
{
    return level * candidate / (search->steps + 1);
}

bool clqi_last_level_is_empty(const clqi_search *search, const clqi_suffix *suffixes, uint32_t candidate)
{
    return suffixes[level_start(search, candidate, search->steps)].count == suffixes[candidate].count;
}

double clqi_cross_entropy(const clqi_search *search, const clqi_suffix *suffixes, uint32_t candidate)
{
    const uint64_t clipped = suffixes[candidate].count;
    const double kept = (double)(suffixes[0].count - clipped);
    double sum = 0;
    for (uint32_t level = 0; level <= search->steps; level++) {
        const clqi_suffix *start = &suffixes[level_start(search, candidate, level)];
        const clqi_suffix *end = &suffixes[level_start(search, candidate, level + 1)];
        const uint64_t count = start->count - end->count;
        const uint64_t added = level == search->steps ? clipped : 0;
        const bool fills_last_bin = added && end[-1].count == end->count;
        const uint64_t occupied = start->occupied - end->occupied + fills_last_bin;
        if (count)
            sum += (double)(count + added) * log(kept * (double)occupied / (double)count);
    }
    return sum / (double)suffixes[0].count;
}

clqi_score clqi_score_candidate(const clqi_search *search, const clqi_suffix *suffixes, uint32_t candidate)
{
    const uint32_t steps = search->steps;
    clqi_u128 first[MOST_STEPS + 1], second[MOST_STEPS + 1];
    error_changes(suffixes, search->lengths[0], steps, candidate, first);
    clqi_score score = {.error = search->signal + first[steps]};

    if (search->kind == CLQI_SEARCH_ASYMMETRIC_ERROR) {
        error_changes(suffixes + search->lengths[0] + 1, search->lengths[1], steps, candidate, second);
        for (uint32_t zero_point = 0; zero_point <= steps; zero_point++) {
            const clqi_u128 error = search->signal + first[zero_point] + second[steps - zero_point];
            if (zero_point == 0 || error < score.error)
                score = (clqi_score){error, zero_point};
        }
    } else if (search->kind == CLQI_SEARCH_DIVERGENCE && !clqi_last_level_is_empty(search, suffixes, candidate)) {
        const double total = clqi_cross_entropy(search, suffixes, candidate) * (double)suffixes[0].count;
        score.detail = (clqi_u128)ldexp(total, CLQI_LOG_FRACTION_BITS);
    }
    return score;
}
