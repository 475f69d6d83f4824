#include "ops/calibration/histogram.h"
#include "ops/calibration/threshold.h"
#include "support/check.h"
#include "support/variants.h"

static void every_variant_matches(void **state)
{
    check_every_variant(&clqi_histogram_operation, *state);
    check_every_variant(&clqi_threshold_operation, *state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_variant_matches, NULL),
        cmocka_unit_test_prestate(every_variant_matches, "discrete,inexact-float"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
