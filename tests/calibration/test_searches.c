/* The searches against their definitions, computed bin by bin with no running sums. */
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "support/calibration.h"

enum {
    MOST_BINS = 2048,
    SHAPES = 8,
};

static uint64_t sum_of(const uint64_t *counts, size_t first, size_t end)
{
    uint64_t sum = 0;
    for (size_t k = first; k < end; k++)
        sum += counts[k];
    return sum;
}

static size_t length_of(const uint64_t *counts, size_t bins)
{
    while (bins && !counts[bins - 1])
        bins--;
    return bins;
}

/* These tests' counts are small enough for 64 bits. */
static int64_t squared_error(const uint64_t *counts, size_t length, int64_t steps, int64_t threshold, int64_t top_code)
{
    int64_t sum = 0;
    for (size_t k = 0; k < length; k++) {
        const int64_t value = steps * (2 * (int64_t)k + 1), nearest = (value + threshold) / (2 * threshold);
        const int64_t error = value - 2 * threshold * (nearest < top_code ? nearest : top_code);
        sum += (int64_t)counts[k] * error * error;
    }
    return sum;
}

static double divergence(const uint64_t *counts, size_t length, size_t levels, size_t threshold)
{
    double p[MOST_BINS] = {0}, q[MOST_BINS] = {0}, p_total = 0, q_total = 0, sum = 0;
    for (size_t k = 0; k < length; k++)
        p[k < threshold ? k : threshold - 1] += (double)counts[k];
    for (size_t level = 0; level < levels; level++) {
        const size_t first = level * threshold / levels, end = (level + 1) * threshold / levels;
        const double count = (double)sum_of(counts, first, end);
        double occupied = 0;
        for (size_t k = first; k < end; k++)
            occupied += p[k] > 0;
        if (level == levels - 1 && count == 0)
            return INFINITY;
        for (size_t k = first; k < end; k++) {
            q[k] = p[k] > 0 ? count / occupied : 0;
            p_total += p[k];
            q_total += q[k];
        }
    }
    for (size_t k = 0; k < threshold; k++)
        sum += p[k] > 0 ? p[k] / p_total * log(p[k] / p_total / (q[k] / q_total)) : 0;
    return sum;
}

static size_t direct_kl(const uint64_t *counts, size_t length, size_t levels, bool classic)
{
    size_t least = 0;
    if (!classic) {
        while (sum_of(counts, least, length) > sum_of(counts, 0, length) / 10000)
            least++;
        size_t cut = least;
        while (sum_of(counts, cut, clqi_min(4 * cut, length)))
            cut++;
        length = cut;
    }
    const int64_t steps = (int64_t)levels - 1, unclipped = squared_error(counts, length, steps, (int64_t)length, steps);
    double scores[MOST_BINS + 1], best = INFINITY;
    size_t chosen = length;
    for (size_t i = clqi_max(least, levels); i <= length; i++) {
        const bool is_allowed = classic || squared_error(counts, length, steps, (int64_t)i, steps) <= 2 * unclipped;
        scores[i] = is_allowed ? divergence(counts, length, levels, i) : INFINITY;
        best = fmin(best, scores[i]);
    }
    for (size_t i = clqi_max(least, levels); i <= length; i++)
        chosen = scores[i] <= best + 0x1p-30 ? i : chosen;
    return chosen;
}

static float draw(size_t shape, size_t index, uint64_t *seed)
{
    const float normal = clqi_random_normal(seed), other = clqi_random_normal(seed);
    const float shapes[SHAPES] = {
        normal,
        fmaxf(normal, 0),
        normal * other * other,
        normal / (1 + expf(-1.7F * normal)),
        index % 20000 == 7 ? 20 * other : normal,
        rintf(normal * 12),
        (float)(index % 1000) / 1024,
        normal / 4 - 2,
    };
    return shapes[shape];
}

/* Gives each context a calibrator that has seen the same values. */
static void observe_shape(size_t shape, uint32_t bins, clq_calibrator **calibrators)
{
    static float values[50000];
    uint64_t seed = shape;
    for (size_t i = 0; i < CLQI_COUNT(values); i++)
        values[i] = draw(shape, i, &seed);
    for (size_t i = 0; i < CALIBRATION_CONTEXTS; i++) {
        calibrators[i] = make_calibrator(calibration_contexts[i], bins);
        observe_values(calibrators[i], "x", CLQ_F32, values, CLQI_COUNT(values));
    }
}

static void destroy_all(clq_calibrator **calibrators)
{
    for (size_t i = 0; i < CALIBRATION_CONTEXTS; i++)
        clq_calibrator_destroy(calibrators[i]);
}

static void assert_threshold(clq_calibrator **calibrators, const clq_calibrate_options *options, size_t bins)
{
    const clq_histogram *seen = clq_calibrator_at(calibrators[0], 0);
    const double expected = fmin(ldexp((double)bins, seen->width_exponent), fmaxf(-seen->min, seen->max));
    for (size_t i = 0; i < CALIBRATION_CONTEXTS; i++)
        if (first_range(calibrators[i], options).high != expected)
            fail_msg("context %zu misses %g with %s at %u bits", i, expected, clq_method_name(options->method),
                     options->bits);
}

static void symmetric_searches_match_their_definitions(void **state)
{
    (void)state;
    for (size_t turn = 0; turn < 2 * SHAPES; turn++) {
        const uint32_t bins = turn < SHAPES ? MOST_BINS : 512, bits = turn < SHAPES ? 8 : 2 + turn % 6;
        clq_calibrator *calibrators[CALIBRATION_CONTEXTS];
        observe_shape(turn % SHAPES, bins, calibrators);
        const clq_histogram *seen = clq_calibrator_at(calibrators[0], 0);
        uint64_t counts[MOST_BINS];
        for (size_t k = 0; k < bins; k++)
            counts[k] = seen->negative[k] + seen->positive[k];
        const size_t length = length_of(counts, bins), levels = (size_t)1 << (bits - 1);
        for (int classic = 0; classic < 2; classic++)
            assert_threshold(calibrators,
                             CLQ_CALIBRATE_OPTIONS(.method = CLQ_METHOD_KL, .bits = bits, .classic = classic),
                             direct_kl(counts, length, levels, classic));

        int64_t least = INT64_MAX;
        size_t best = 0;
        for (size_t j = 1; j <= length; j++) {
            const int64_t error = squared_error(counts, length, (int64_t)levels - 1, (int64_t)j, (int64_t)levels - 1);
            best = error <= least ? j : best;
            least = error <= least ? error : least;
        }
        assert_threshold(calibrators, CLQ_CALIBRATE_OPTIONS(.method = CLQ_METHOD_MSE, .bits = bits), best);
        destroy_all(calibrators);
    }
}

static void the_asymmetric_search_matches_its_definition(void **state)
{
    (void)state;
    for (size_t shape = 0; shape < SHAPES; shape++) {
        const uint32_t bits = 2 + shape % 7;
        clq_calibrator *calibrators[CALIBRATION_CONTEXTS];
        observe_shape(shape, 256, calibrators);
        const clq_histogram *seen = clq_calibrator_at(calibrators[0], 0);
        const int64_t steps = (1 << bits) - 1;
        const int64_t both = (int64_t)(length_of(seen->negative, 256) + length_of(seen->positive, 256));
        int64_t least = INT64_MAX, best = 0, best_zero = 0;
        for (int64_t j = both; j > 0; j--) {
            for (int64_t zero = 0; zero <= steps; zero++) {
                const int64_t error = squared_error(seen->negative, 256, steps, j, zero) +
                                      squared_error(seen->positive, 256, steps, j, steps - zero);
                if (error < least)
                    least = error, best = j, best_zero = zero;
            }
        }
        const clq_range minmax = first_range(calibrators[0], CLQ_CALIBRATE_OPTIONS(.bits = bits, .asymmetric = true));
        const float scale = (float)(ldexp((double)best, seen->width_exponent) / (double)steps);
        for (size_t i = 0; i < CALIBRATION_CONTEXTS; i++) {
            const clq_range range = first_range(
                calibrators[i], CLQ_CALIBRATE_OPTIONS(.method = CLQ_METHOD_MSE, .bits = bits, .asymmetric = true));
            assert_true(range.scale == (best == both ? minmax.scale : scale));
            assert_int_equal(range.zero_point, best == both ? minmax.zero_point : best_zero);
        }
        destroy_all(calibrators);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(symmetric_searches_match_their_definitions),
        cmocka_unit_test(the_asymmetric_search_matches_its_definition),
    };
    return cmocka_run_group_tests(tests, open_calibration_contexts, close_calibration_contexts);
}
