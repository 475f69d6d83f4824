/* Known answers, and what users should see from each method. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "base/random.h"
#include "base/size.h"
#include "support/calibration.h"

#define WITH(...) CLQ_CALIBRATE_OPTIONS(__VA_ARGS__)

static float values[1 << 18];

/* The range of the first `count` values, which every context must agree on. */
static clq_range range_of(size_t count, const clq_calibrate_options *options)
{
    clq_range ranges[CALIBRATION_CONTEXTS];
    for (size_t i = 0; i < CALIBRATION_CONTEXTS; i++) {
        clq_calibrator *calibrator = make_calibrator(calibration_contexts[i], 0);
        observe_values(calibrator, "x", CLQ_F32, values, count);
        ranges[i] = first_range(calibrator, options);
        assert_true(ranges[i].low == ranges[0].low && ranges[i].high == ranges[0].high);
        clq_calibrator_destroy(calibrator);
    }
    return ranges[0];
}

/* Writes `count` values from `first` on, and returns where they end. */
static size_t ramp(size_t first, size_t count, double start, double step)
{
    for (size_t i = 0; i < count; i++)
        values[first + i] = (float)(start + (double)i * step);
    return first + count;
}

static void minmax_has_its_known_answers(void **state)
{
    (void)state;
    clq_range range = range_of(ramp(0, 6, -3, 1), NULL);
    assert_true(range.scale == 3.0F / 127 && range.zero_point == 0 && range.symmetric && range.bits == 8);
    assert_true(range.low == -3 && range.high == 3 && range.max == 2 && range.clipped_fraction == 0);
    range = range_of(ramp(0, 5, -1, 1), WITH(.asymmetric = true));
    assert_true(range.scale == 4.0F / 255 && range.zero_point == 64);
    range = range_of(ramp(0, 7, 0, 1), WITH(.asymmetric = true));
    assert_true(range.scale == 6.0F / 255 && range.zero_point == 0);
    range = range_of(ramp(0, 2, -6, 1), WITH(.asymmetric = true, .bits = 4));
    assert_true(range.scale == 6.0F / 15 && range.zero_point == 15 && range.high == 0);
}

static void percentile_has_its_known_answers(void **state)
{
    (void)state;
    const clq_method method = CLQ_METHOD_PERCENTILE;
    /* A bin is 4 wide. */
    assert_true(fabs(range_of(ramp(0, 10000, 0, 1), WITH(.method = method, .percentile = 50)).high - 4999.5) <= 4);
    assert_true(fabs(range_of(10000, WITH(.method = method, .percentile = 99)).high - 9899.01) <= 4);
    assert_true(range_of(10000, WITH(.method = method, .percentile = 100)).high == 9999);
    size_t count = ramp(ramp(0, 999, 0, 1.0 / 998), 1, 100, 0);
    assert_true(range_of(count, WITH(.method = method, .percentile = 99)).scale < 0.01);
    assert_true(range_of(count, WITH(.method = method, .percentile = 99.9)).high == 1 + 1.0 / 32);
    count = ramp(ramp(0, 100000, 0, 0), 1, 5, 0);
    assert_true(range_of(count, WITH(.method = method)).scale == 5.0F / 127);

    clq_range range = range_of(ramp(0, 100001, -4, 5e-5), WITH(.method = method, .asymmetric = true));
    assert_true(fabs(range.low + 4) < 0.01 && fabs(range.high - 1) < 0.01);
    range = range_of(100001, WITH(.method = method, .asymmetric = true, .percentile = 90));
    assert_true(fabs(range.low + 3.5) < 0.01 && fabs(range.high - 0.5) < 0.01);
    assert_true(fabs(range.clipped_fraction - 0.2) < 0.001 && range.notes == CLQ_NOTE_CLIPS_MUCH);
    assert_non_null(strstr(calibration_warnings, "clips much of 'x' (20.0%)"));
}

static void kl_has_its_known_answers(void **state)
{
    (void)state;
    const clq_calibrate_options *options = WITH(.method = CLQ_METHOD_KL);
    assert_true(range_of(ramp(0, 100000, 10, 1e-5), options).high == values[99999]);
    assert_true(range_of(ramp(ramp(0, 100000, 0, 1e-5), 60000, 0.1, 0), options).high == values[99999]);
    assert_true(range_of(ramp(100000, 1, 1000, 0), options).high == 1);
    assert_true(range_of(ramp(0, 100001, 1, 1e-5), options).high == 2);
    assert_true(range_of(100001, WITH(.method = CLQ_METHOD_KL, .asymmetric = true)).symmetric);
}

static void mse_has_its_known_answers(void **state)
{
    (void)state;
    assert_true(range_of(ramp(0, 255, -127, 1), WITH(.method = CLQ_METHOD_MSE)).scale == 1);
    const clq_range range = range_of(ramp(0, 256, 0, 1), WITH(.method = CLQ_METHOD_MSE, .asymmetric = true));
    assert_true(range.scale == 1 && range.zero_point == 0);
}

static double measured_sqnr(size_t count, const clq_range *range)
{
    const int steps = (1 << (range->bits - range->symmetric)) - 1;
    double signal = 0, noise = 0;
    for (size_t i = 0; i < count; i++) {
        const double value = values[i], lowest = range->symmetric ? -steps : -range->zero_point;
        const double code = fmin(fmax(rint(value / range->scale), lowest), steps - range->zero_point);
        signal += value * value;
        noise += pow(value - code * range->scale, 2);
    }
    return 10 * log10(signal / noise);
}

static void kl_survives_the_spike_of_a_gelu(void **state)
{
    (void)state;
    uint64_t seed = 1;
    const size_t count = CLQI_COUNT(values);
    for (size_t i = 0; i < count; i++) {
        const float input = 2 * clqi_random_normal(&seed) - 2;
        values[i] = input * (1 + erff(input / sqrtf(2))) / 2;
    }
    const clq_range limited = range_of(count, WITH(.method = CLQ_METHOD_KL));
    assert_true(measured_sqnr(count, &limited) > 30 && limited.clipped_fraction <= 1e-4 && limited.notes == 0);
    const clq_range classic = range_of(count, WITH(.method = CLQ_METHOD_KL, .classic = true));
    assert_true(measured_sqnr(count, &classic) < 20 && classic.clipped_fraction > 0.001);
    const clq_range looser = range_of(count, WITH(.method = CLQ_METHOD_KL, .max_clipped = 0.01));
    assert_true(looser.high < limited.high && measured_sqnr(count, &looser) > 30);

    /* At 4 bits mse beats the rest, and each estimate is near the truth. */
    const clq_range best = range_of(count, WITH(.method = CLQ_METHOD_MSE, .bits = 4, .asymmetric = true));
    for (clq_method method = CLQ_METHOD_MINMAX; method <= CLQ_METHOD_MSE; method++) {
        const clq_range range = range_of(count, WITH(.method = method, .bits = 4, .asymmetric = true));
        assert_true(fabs(range.sqnr_db - measured_sqnr(count, &range)) < 0.1);
        assert_true(method == CLQ_METHOD_MSE || range.sqnr_db < best.sqnr_db);
    }
}

static void degenerate_tensors_get_usable_scales(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++) {
        const clq_calibrate_options *options =
            WITH(.method = (clq_method)(CLQ_METHOD_MINMAX + i / 2), .asymmetric = i & 1);
        clq_range range = range_of(ramp(0, 100, 0, 0), options);
        assert_true(range.scale == 1 && range.zero_point == 0 && range.high == 0 && isnan(range.sqnr_db));
        assert_true(range_of(ramp(0, 3, 0, FLT_TRUE_MIN), options).scale == FLT_MIN);
        range = range_of(ramp(0, 3, -FLT_MAX, FLT_MAX), options);
        assert_true(range.scale > 1e36 && range.scale <= FLT_MAX && range.zero_point >= 0 && range.zero_point <= 255);
    }
}

static void a_callers_flush_to_zero_changes_nothing(void **state)
{
    (void)state;
#ifdef __SSE__
    const size_t count = ramp(0, 1000, -1e-40, 1e-42);
    const clq_range expected = range_of(count, WITH(.method = CLQ_METHOD_MSE));
    clq_calibrator *calibrator = make_calibrator(calibration_contexts[1], 0);
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    observe_values(calibrator, "x", CLQ_F32, values + 500, count - 500);
    observe_values(calibrator, "x", CLQ_F32, values, 500);
    const clq_range range = first_range(calibrator, WITH(.method = CLQ_METHOD_MSE));
    _mm_setcsr(mode);
    assert_true(range.high > 0 && range.high == expected.high && range.min == values[0]);
    clq_calibrator_destroy(calibrator);
#else
    skip();
#endif
}

static void doubtful_ranges_are_noted(void **state)
{
    (void)state;
    assert_int_equal(range_of(ramp(0, 5000, 0, 1), NULL).notes, 0);
    assert_string_equal(calibration_warnings, "");
    assert_int_equal(range_of(5000, WITH(.method = CLQ_METHOD_PERCENTILE)).notes, CLQ_NOTE_FEW_VALUES);
    assert_non_null(strstr(calibration_warnings, "too few values to trust the range of 'x' (5000)"));
    assert_int_equal(range_of(ramp(5000, 5000, -1e7, 100), NULL).notes, CLQ_NOTE_FAR_OUTLIERS);
    assert_non_null(strstr(calibration_warnings, "--ignore-beyond"));
    assert_int_equal(range_of(ramp(5000, 2, NAN, 0), NULL).notes, CLQ_NOTE_NOT_FINITE);
    assert_non_null(strstr(calibration_warnings, "'x' (2 NaN, 0 infinite)"));
}

/* At 65536 bins, these take more than one launch. */
static void each_of_many_tensors_gets_its_own_method_and_range(void **state)
{
    (void)state;
    static const clq_method_rule rules[] = {
        {"layers.3", CLQ_METHOD_MINMAX}, {"re:.*[35]", CLQ_METHOD_KL}, {"absent", CLQ_METHOD_KL}};
    clq_calibrator *calibrator = make_calibrator(calibration_contexts[1], 65536);
    char names[20][32];
    uint64_t seed = 2;
    clq_range alone[20];
    for (size_t i = 0; i < CLQI_COUNT(names); i++) {
        snprintf(names[i], sizeof names[i], "layers.%zu.out", i);
        for (size_t k = 0; k < 1000; k++)
            values[k] = clqi_random_normal(&seed) * (float)(i + 1);
        observe_values(calibrator, names[i], CLQ_F32, values, 1000);
        clq_calibrator *single = make_calibrator(calibration_contexts[0], 65536);
        observe_values(single, "x", CLQ_F32, values, 1000);
        const clq_method method = i == 3 ? CLQ_METHOD_MINMAX : i == 13 || i % 10 == 5 ? CLQ_METHOD_KL : CLQ_METHOD_MSE;
        alone[i] = first_range(single, WITH(.method = method, .bits = 3, .asymmetric = true));
        clq_calibrator_destroy(single);
    }
    clq_calibration *table = NULL;
    assert_ok(clq_calibrator_compute(
        calibrator, WITH(.method = CLQ_METHOD_MSE, .bits = 3, .asymmetric = true, .rules = rules, .rule_count = 3),
        &table, &test_error));
    for (size_t i = 0; i < CLQI_COUNT(names); i++) {
        const clq_range *range = clq_calibration_find(table, names[i]);
        assert_true(range->method == alone[i].method && range->low == alone[i].low && range->high == alone[i].high);
    }
    assert_non_null(strstr(calibration_warnings, "'absent' matches no tensor"));
    clq_calibration_destroy(table);
    clq_calibrator_destroy(calibrator);
}

static void wrong_options_and_no_values_are_refused(void **state)
{
    (void)state;
    assert_fails(clq_calibrate_options_check(WITH(.percentile = 101), &test_error), CLQ_INVALID_ARGUMENT, "50 to 100");
    assert_fails(clq_calibrate_options_check(WITH(.percentile = NAN), &test_error), CLQ_INVALID_ARGUMENT, "50 to 100");
    assert_fails(clq_calibrate_options_check(WITH(.bits = 9), &test_error), CLQ_INVALID_ARGUMENT, "2 to 8");
    assert_fails(clq_calibrate_options_check(WITH(.max_clipped = 1), &test_error), CLQ_INVALID_ARGUMENT, "under 1");
    const clq_method_rule rule = {"re:(", CLQ_METHOD_KL};
    assert_fails(clq_calibrate_options_check(WITH(.rules = &rule, .rule_count = 1), &test_error), CLQ_INVALID_ARGUMENT,
                 "re:(");
    clq_calibrator *calibrator = make_calibrator(calibration_contexts[0], 0);
    clq_calibration *table = NULL;
    assert_fails(clq_calibrator_compute(calibrator, NULL, &table, &test_error), CLQ_BAD_INPUT, "no tensor");
    observe_values(calibrator, "x", CLQ_F32, &(float){NAN}, 1);
    assert_fails(clq_calibrator_compute(calibrator, NULL, &table, &test_error), CLQ_NOT_FINITE, "'x' has no finite");
    clq_calibrator_destroy(calibrator);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(minmax_has_its_known_answers),
        cmocka_unit_test(percentile_has_its_known_answers),
        cmocka_unit_test(kl_has_its_known_answers),
        cmocka_unit_test(mse_has_its_known_answers),
        cmocka_unit_test(kl_survives_the_spike_of_a_gelu),
        cmocka_unit_test(degenerate_tensors_get_usable_scales),
        cmocka_unit_test(a_callers_flush_to_zero_changes_nothing),
        cmocka_unit_test(doubtful_ranges_are_noted),
        cmocka_unit_test(each_of_many_tensors_gets_its_own_method_and_range),
        cmocka_unit_test(wrong_options_and_no_values_are_refused),
    };
    return cmocka_run_group_tests(tests, open_calibration_contexts, close_calibration_contexts);
}
