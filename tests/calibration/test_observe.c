#include <float.h>
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "reference/floats.h"
#include "support/calibration.h"

static void a_hand_count_holds(void **state)
{
    (void)state;
    const float values[] = {0.0F, -0.0F, 0.01F, -0.015625F, 1.0F, 1.01F, -3.0F, NAN, INFINITY, -INFINITY};
    for (size_t device = 0; device < CALIBRATION_CONTEXTS; device++) {
        clq_calibrator *calibrator = make_calibrator(calibration_contexts[device], 256);
        observe_values(calibrator, "x", CLQ_F32, values, CLQI_COUNT(values));
        const clq_histogram *seen = clq_calibrator_find(calibrator, "x");
        assert_int_equal(seen->width_exponent, -6);
        assert_true(seen->zeros == 2 && seen->nans == 1 && seen->infinities == 2 && seen->count == 7);
        assert_true(seen->positive[0] == 1 && seen->negative[1] == 1 && seen->positive[64] == 2 &&
                    seen->negative[192] == 1);
        assert_true(seen->min == -3 && seen->max == 1.01F);

        /* 4 is not under 256 / 64. */
        observe_values(calibrator, "x", CLQ_F32, &(float){4}, 1);
        assert_int_equal(seen->width_exponent, -5);
        assert_true(seen->negative[0] == 1 && seen->positive[32] == 2 && seen->positive[128] == 1);
        clq_calibrator_destroy(calibrator);
    }
}

/* By division in f64, which shares nothing with the shifts of the reference or the kernels. */
static void assert_counted_by_definition(const clq_histogram *seen, clq_dtype dtype, const void *values, size_t count)
{
    double min = INFINITY, max = -INFINITY, width = ldexp(1, -148) / seen->bins;
    for (size_t i = 0; i < count; i++) {
        const double value = clqi_load_float(values, dtype, i);
        min = isfinite(value) && value < min ? value : min;
        max = isfinite(value) && value > max ? value : max;
    }
    while (fmax(-min, max) >= seen->bins * width)
        width *= 2;
    uint64_t *counts = calloc(2 * seen->bins, sizeof *counts), zeros = 0, finite = 0;
    assert_non_null(counts);
    for (size_t i = 0; i < count; i++) {
        const double value = clqi_load_float(values, dtype, i);
        finite += isfinite(value) != 0;
        zeros += value == 0;
        if (isfinite(value) && value != 0)
            counts[(value > 0) * seen->bins + (size_t)(fabs(value) / width)]++;
    }
    assert_true(ldexp(1, seen->width_exponent) == width && seen->min == min && seen->max == max);
    assert_true(seen->zeros == zeros && seen->count == finite && seen->nans + seen->infinities == count - finite);
    assert_true(memcmp(counts, seen->negative, seen->bins * sizeof *counts) == 0);
    assert_true(memcmp(counts + seen->bins, seen->positive, seen->bins * sizeof *counts) == 0);
    free(counts);
}

/* Stretches of different kinds, about a scale anywhere in the dtype's range. */
static void fill_mixture(clq_dtype dtype, void *values, size_t count, uint64_t *seed)
{
    const int centre =
        dtype == CLQ_F16 ? (int)clqi_random_below(seed, 34) - 24 : (int)clqi_random_below(seed, 276) - 152;
    const uint64_t sign = clqi_random_below(seed, 4);
    for (size_t i = 0, end = 0; i < count;) {
        const uint64_t kind = clqi_random_below(seed, 5);
        const int exponent = centre + (int)clqi_random_below(seed, 6);
        for (end = clqi_min(count, end + 1 + clqi_random_below(seed, count / 4)); i < end; i++) {
            const uint64_t roll = clqi_random_below(seed, 64);
            float value = clqi_random_normal(seed);
            value = kind == 1 && roll > 3 ? 0.3F : kind == 2 && roll > 7 && sign > 1 ? 0 : value;
            value = kind == 3 && roll < 2 ? (roll ? NAN : INFINITY) : value;
            clqi_store_float(values, dtype, i,
                             ldexpf(sign > 1 ? value
                                    : sign   ? fabsf(value) + 1
                                             : -fabsf(value) - 1,
                                    exponent));
        }
    }
}

static clq_calibrator *reloaded(clq_context *context, const clq_calibrator *calibrator)
{
    static char bytes[(1 << 20) + 256];
    size_t size = 0;
    clq_calibrator *loaded = NULL;
    assert_ok(clq_calibrator_serialize(calibrator, bytes, sizeof bytes, &size, &test_error));
    assert_ok(clq_calibrator_deserialize(context, bytes, size, &loaded, &test_error));
    return loaded;
}

/* Random batches go in random order to random contexts, whose saved states are merged. */
static clq_calibrator *observe_scattered(clq_context *context, uint32_t bins, clq_dtype dtype, const char *values,
                                         size_t count, uint64_t *seed)
{
    clq_calibrator *parts[CALIBRATION_CONTEXTS], *merged = make_calibrator(context, bins);
    const size_t part_count = dtype == CLQ_F32 ? CALIBRATION_CONTEXTS : CALIBRATION_CONTEXTS - 1;
    for (size_t i = 0; i < part_count; i++)
        parts[i] = make_calibrator(calibration_contexts[i], bins);
    for (size_t low = 0, high = count; low < high;) {
        const size_t size = clqi_min(high - low, clqi_random_below(seed, count / 3));
        const size_t first = clqi_random(seed) & 1 ? (low += size) - size : (high -= size);
        observe_values(parts[clqi_random_below(seed, part_count)], "x", dtype, values + first * clq_dtype_size(dtype),
                       size);
    }
    for (size_t i = 0, start = clqi_random_below(seed, part_count); i < part_count; i++) {
        clq_calibrator *part = parts[(start + i) % part_count], *loaded = reloaded(context, part);
        assert_ok(clq_calibrator_merge(merged, loaded, &test_error));
        clq_calibrator_destroy(loaded);
        clq_calibrator_destroy(part);
    }
    return merged;
}

static void order_split_merge_and_device_change_nothing(void **state)
{
    (void)state;
    static float values[60000];
    for (uint64_t round = 0; round < 90; round++) {
        uint64_t seed = round;
        const clq_dtype dtype = (clq_dtype)(CLQ_F32 + round % 3);
        const uint32_t bins = round == 42 ? 65536 : 256U << clqi_random_below(&seed, 6);
        const size_t count = 100 + clqi_random_below(&seed, CLQI_COUNT(values) - 100);
        fill_mixture(dtype, values, count, &seed);
        clq_calibrator *whole = make_calibrator(calibration_contexts[0], bins);
        observe_values(whole, "x", dtype, values, count);
        assert_counted_by_definition(clq_calibrator_at(whole, 0), dtype, values, count);

        const clq_calibrate_options *options =
            CLQ_CALIBRATE_OPTIONS(.method = round & 1 ? CLQ_METHOD_KL : CLQ_METHOD_MSE, .classic = round % 4 == 1,
                                  .asymmetric = round % 4 == 2, .bits = 2 + round % 7);
        const clq_range expected = first_range(whole, options);
        for (size_t i = 1; i < CALIBRATION_CONTEXTS; i++) {
            clq_calibrator *merged =
                observe_scattered(calibration_contexts[i], bins, dtype, (char *)values, count, &seed);
            assert_same_state(merged, whole);
            const clq_range range = first_range(merged, options);
            assert_true(range.low == expected.low && range.high == expected.high && range.scale == expected.scale);
            assert_int_equal(range.zero_point, expected.zero_point);
            clq_calibrator_destroy(merged);
        }
        clq_calibrator_destroy(whole);
    }
}

/* Long enough for several work-items, and for each to flush its 16-bit counts, with and without a crowded bin. */
static void long_runs_overflow_no_counter(void **state)
{
    (void)state;
    const size_t count = 5 << 20;
    float *values = malloc(count * sizeof *values);
    assert_non_null(values);
    for (size_t i = 0; i < count; i++)
        values[i] = i < count / 2 ? (float)(i % 4) - 1 : i % 64 ? 0.5F : (float)i / (float)(1 << 18);
    for (size_t i = 1; i < 3; i++) {
        clq_calibrator *calibrator = make_calibrator(calibration_contexts[i], 65536 >> 4 * (i - 1));
        observe_values(calibrator, "x", CLQ_F32, values, count);
        assert_counted_by_definition(clq_calibrator_at(calibrator, 0), CLQ_F32, values, count);
        clq_calibrator_destroy(calibrator);
    }
    free(values);
}

static void a_bin_counts_past_32_bits(void **state)
{
    (void)state;
    const uint64_t count = 1 << 22, batches = 1025;
    uint16_t *ones = malloc(count * sizeof *ones);
    assert_non_null(ones);
    for (size_t i = 0; i < count; i++)
        ones[i] = 0x3F80;
    clq_calibrator *calibrator = make_calibrator(calibration_contexts[1], 0);
    for (uint64_t i = 0; i < batches; i++)
        observe_values(calibrator, "x", CLQ_BF16, ones, count);
    observe_values(calibrator, "x", CLQ_F32, &(float){100}, 1);
    clq_calibrator *loaded = reloaded(calibration_contexts[1], calibrator);
    assert_int_equal(clq_calibrator_at(loaded, 0)->positive[32], ((uint64_t)1 << 32) + count);
    const clq_range range = first_range(loaded, CLQ_CALIBRATE_OPTIONS(.method = CLQ_METHOD_MSE));
    assert_int_equal(range.count, batches * count + 1);
    /* The ones lie at 32.5 bins, so the best step is a whole fraction of that. */
    const double codes = 32.5 / 32 / range.scale;
    assert_true(fabs(codes - rint(codes)) < 0.01);
    clq_calibrator_destroy(loaded);
    clq_calibrator_destroy(calibrator);
    free(ones);
}

static void ragged_batches_give_the_state_of_one(void **state)
{
    (void)state;
    static float values[512 * 64 * 2];
    uint64_t seed = 1;
    for (size_t i = 0; i < CLQI_COUNT(values); i++)
        values[i] = clqi_random_normal(&seed);
    float *all = malloc((size_t)2000 * 512 * 64 * sizeof *all);
    assert_non_null(all);
    clq_calibrator *ragged = make_calibrator(calibration_contexts[1], 0),
                   *whole = make_calibrator(calibration_contexts[1], 0);
    size_t count = 0;
    for (size_t i = 0; i < 2000; i++) {
        const clq_tensor batch = {.dtype = CLQ_F32, .rank = 3, .shape = {1, 1 + i % 512, 64}, .data = values + i * 16};
        assert_ok(clq_calibrator_observe(ragged, "x", &batch, &test_error));
        memcpy(all + count, batch.data, clq_tensor_bytes(&batch));
        count += batch.shape[1] * 64;
    }
    observe_values(whole, "x", CLQ_F32, all, count);
    assert_same_state(ragged, whole);
    clq_calibrator_destroy(ragged);
    clq_calibrator_destroy(whole);
    free(all);
}

/* The lesser device takes the 128 MiB in two pieces. */
static void a_flood_of_one_value_is_counted_exactly(void **state)
{
    (void)state;
    const size_t count = 1 << 25;
    float *values = malloc(count * sizeof *values);
    assert_non_null(values);
    for (size_t i = 1; i < CALIBRATION_CONTEXTS; i += 2) {
        clq_calibrator *calibrator = make_calibrator(calibration_contexts[i], 0);
        for (size_t k = 0; k < 2048; k++)
            values[k] = (float)k;
        observe_values(calibrator, "x", CLQ_F32, values, 2048);
        for (size_t k = 0; k < count; k++)
            values[k] = 0.25F;
        observe_values(calibrator, "x", CLQ_F32, values, count);
        assert_int_equal(clq_calibrator_at(calibrator, 0)->positive[0], count);
        assert_true(first_range(calibrator, CLQ_CALIBRATE_OPTIONS(.method = CLQ_METHOD_PERCENTILE)).high < 1);
        clq_calibrator_destroy(calibrator);
    }
    free(values);
}

static void zeros_a_tiny_value_and_a_nan_come_in_any_order(void **state)
{
    (void)state;
    const float batches[3][4] = {{0}, {1e-30F}, {NAN, 1, 2, 3}};
    const size_t counts[] = {4, 1, 4};
    clq_calibrator *first = NULL;
    for (size_t device = 0; device < CALIBRATION_CONTEXTS; device++) {
        for (size_t order = 0; order < 6; order++) {
            clq_calibrator *calibrator = make_calibrator(calibration_contexts[device], 0);
            for (size_t i = 0, at = order % 3; i < 3; i++, at = (at + 1 + order / 3) % 3)
                observe_values(calibrator, "x", CLQ_F32, batches[at], counts[at]);
            const clq_histogram *seen = clq_calibrator_at(calibrator, 0);
            assert_true(seen->max == 3 && seen->nans == 1 && seen->count == 8);
            first = first ? first : calibrator;
            assert_same_state(calibrator, first);
            if (calibrator != first)
                clq_calibrator_destroy(calibrator);
        }
    }
    clq_calibrator_destroy(first);
}

static void masks_are_ignored_in_buffers_and_permuted_views(void **state)
{
    (void)state;
    float values[] = {-FLT_MAX, 1, -2, 100, 100.001F, -INFINITY};
    for (size_t device = 0; device < CALIBRATION_CONTEXTS; device++) {
        clq_calibrator *calibrator = NULL;
        assert_ok(clq_calibrator_create(calibration_contexts[device], CLQ_CALIBRATOR_OPTIONS(.ignore_beyond = 100),
                                        &calibrator, &test_error));
        clq_tensor batch = {.dtype = CLQ_F32, .rank = 3, .shape = {2, 1, 3}, .strides = {1, 7, 2}};
        assert_ok(clq_buffer_create(calibration_contexts[device], sizeof values, &batch.buffer, &test_error));
        assert_ok(clq_buffer_write(batch.buffer, 0, values, sizeof values, &test_error));
        assert_ok(clq_calibrator_observe(calibrator, "x", &batch, &test_error));
        const clq_histogram *seen = clq_calibrator_at(calibrator, 0);
        assert_true(seen->ignored == 2 && seen->infinities == 1 && seen->count == 3 && seen->min == -2 &&
                    seen->max == 100);
        clq_buffer_destroy(batch.buffer);
        clq_calibrator_destroy(calibrator);
    }
}

static void a_refused_call_changes_nothing(void **state)
{
    (void)state;
    clq_context *context = calibration_contexts[1];
    float values[8] = {0};
    clq_calibrator *calibrator = make_calibrator(context, 0), *other = NULL;
    clq_tensor batch = {.dtype = CLQ_F32, .rank = 1, .shape = {4}, .data = values};
    assert_fails(clq_calibrator_observe(calibrator, "", &batch, &test_error), CLQ_INVALID_ARGUMENT, "name");
    assert_fails(clq_calibrator_observe(calibrator, "a\xC0\x80", &batch, &test_error), CLQ_INVALID_ARGUMENT, "UTF-8");
    batch.strides[0] = 2;
    assert_fails(clq_calibrator_observe(calibrator, "x", &batch, &test_error), CLQ_INVALID_ARGUMENT,
                 "'x': the batch has gaps");
    batch.dtype = CLQ_I32;
    assert_fails(clq_calibrator_observe(calibrator, "x", &batch, &test_error), CLQ_INVALID_ARGUMENT, "is i32");
    assert_fails(clq_calibrator_create(context, CLQ_CALIBRATOR_OPTIONS(.bins = 1000), &other, &test_error),
                 CLQ_INVALID_ARGUMENT, "power of two");
    other = make_calibrator(context, 2048);
    observe_values(other, "x", CLQ_F32, values, 8);
    assert_fails(clq_calibrator_merge(calibrator, other, &test_error), CLQ_BAD_INPUT, "2048 bins");
    assert_null(clq_calibrator_at(calibrator, 0));
    clq_calibrator_destroy(other);
    clq_calibrator_destroy(calibrator);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hand_count_holds),
        cmocka_unit_test(order_split_merge_and_device_change_nothing),
        cmocka_unit_test(long_runs_overflow_no_counter),
        cmocka_unit_test(a_bin_counts_past_32_bits),
        cmocka_unit_test(ragged_batches_give_the_state_of_one),
        cmocka_unit_test(a_flood_of_one_value_is_counted_exactly),
        cmocka_unit_test(zeros_a_tiny_value_and_a_nan_come_in_any_order),
        cmocka_unit_test(masks_are_ignored_in_buffers_and_permuted_views),
        cmocka_unit_test(a_refused_call_changes_nothing),
    };
    return cmocka_run_group_tests(tests, open_calibration_contexts, close_calibration_contexts);
}
