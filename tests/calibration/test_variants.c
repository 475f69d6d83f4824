#include "ops/calibration/histogram.h"
#include "ops/calibration/threshold.h"
#include "support/check.h"
#include "support/variants.h"

static void every_variant_matches(void **state)
{
    check_every_variant(&clqi_histogram_operation, *state);
    check_every_variant(&clqi_threshold_operation, *state);
}

/* What the default verification sees of a histogram. */
static void a_wrong_histogram_is_inconsistent(void **state)
{
    (void)state;
    const float values[] = {-1, 0, 0.5F, 3};
    const clqi_batch_problem problem = {0, 4, 256, CLQI_LEAST_SPAN, CLQI_F32_INFINITY - 1, CLQ_F32};
    clqi_batch *batch = malloc(clqi_batch_bytes(256));
    assert_non_null(batch);
    for (int fault = 0; fault < 6; fault++) {
        clqi_batch_count(&problem, values, batch);
        batch->counts[256 + 32] += fault == 1; /* counted twice */
        batch->span += fault == 2;
        batch->max_key += fault == 3 ? 1 << 20 : 0;
        batch->counts[64] -= fault == 4; /* in the wrong bin */
        batch->counts[65] += fault == 4;
        batch->zeros -= fault == 5;
        assert_int_equal(clqi_batch_is_consistent(&problem, batch), fault == 0);
    }
    free(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_variant_matches, NULL),
        cmocka_unit_test_prestate(every_variant_matches, "discrete"),
        cmocka_unit_test_prestate(every_variant_matches, "inexact-float"),
        cmocka_unit_test(a_wrong_histogram_is_inconsistent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
