#include "support/calibration.h"

#include <stdio.h>
#include <string.h>

clq_context *calibration_contexts[CALIBRATION_CONTEXTS];
char calibration_warnings[8192];

static void keep_warning(void *user, const char *message)
{
    (void)user;
    const size_t length = strlen(calibration_warnings);
    snprintf(calibration_warnings + length, sizeof calibration_warnings - length, "%s\n", message);
}

int open_calibration_contexts(void **state)
{
    (void)state;
    const char *device = getenv("CLQ_TEST_DEVICE");
    for (size_t i = 0; i < CALIBRATION_CONTEXTS; i++) {
        clq_context_options options =
            *CLQ_CONTEXT_OPTIONS(.device = device ? device : "cpu", .on_warning = keep_warning);
        if (i > 0)
            options.variant = i == 1 ? "histogram.private_copies,threshold.run_per_item"
                                     : "histogram.local_atomics,threshold.candidate_per_item";
        else
            options.device = "reference";
        options.simulate = i == 3 ? "discrete,inexact-float" : "";
        assert_ok(clq_context_create(&options, &calibration_contexts[i], &test_error));
    }
    return 0;
}

int close_calibration_contexts(void **state)
{
    (void)state;
    for (size_t i = 0; i < CALIBRATION_CONTEXTS; i++)
        clq_context_destroy(calibration_contexts[i]);
    return 0;
}

clq_calibrator *make_calibrator(clq_context *context, uint32_t bins)
{
    clq_calibrator *calibrator = NULL;
    assert_ok(clq_calibrator_create(context, CLQ_CALIBRATOR_OPTIONS(.bins = bins), &calibrator, &test_error));
    return calibrator;
}

void observe_values(clq_calibrator *calibrator, const char *name, clq_dtype dtype, const void *values, uint64_t count)
{
    const clq_tensor batch = {.dtype = dtype, .rank = 1, .shape = {count}, .data = (void *)values};
    assert_ok(clq_calibrator_observe(calibrator, name, &batch, &test_error));
}

void assert_same_state(const clq_calibrator *calibrator, const clq_calibrator *other)
{
    size_t bytes = 0, other_bytes = 0;
    assert_ok(clq_calibrator_serialize(calibrator, NULL, 0, &bytes, &test_error));
    char *states = malloc(2 * bytes);
    assert_non_null(states);
    assert_ok(clq_calibrator_serialize(calibrator, states, bytes, &bytes, &test_error));
    assert_ok(clq_calibrator_serialize(other, states + bytes, bytes, &other_bytes, &test_error));
    assert_int_equal(bytes, other_bytes);
    assert_true(memcmp(states, states + bytes, bytes) == 0);
    free(states);
}

clq_range first_range(const clq_calibrator *calibrator, const clq_calibrate_options *options)
{
    clq_calibration *table = NULL;
    calibration_warnings[0] = '\0';
    assert_ok(clq_calibrator_compute(calibrator, options, &table, &test_error));
    clq_range range = *clq_calibration_at(table, 0);
    range.name = NULL;
    clq_calibration_destroy(table);
    return range;
}
