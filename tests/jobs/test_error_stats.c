#include <math.h>

#include "base/size.h"
#include "encode/error_stats.h"
#include "reference/floats.h"
#include "support/check.h"

static void every_half_widens_as_in_the_reference(void **state)
{
    (void)state;
    static uint16_t halves[65536];
    static float wide[65535];
    for (size_t i = 0; i < CLQI_COUNT(halves); i++)
        halves[i] = (uint16_t)(i - 1);
    for (clq_dtype dtype = CLQ_F16; dtype <= CLQ_BF16; dtype++) {
        clqi_widen_floats(halves, dtype, 1, wide, CLQI_COUNT(wide));
        for (size_t i = 0; i < CLQI_COUNT(wide); i++) {
            const float expected = clqi_load_float(halves, dtype, i + 1);
            assert_true(isnan(expected) ? isnan(wide[i]) : clqi_f32_bits(expected) == clqi_f32_bits(wide[i]));
        }
    }
}

static void sums_leave_out_what_is_not_finite(void **state)
{
    (void)state;
    static const float original[2051] = {3, NAN, 1, [2049] = 4, 0x1p127F};
    static const float approximation[2051] = {3.5F, 1, INFINITY, [2049] = 4, 0x1p127F};
    clqi_error_stats stats = {0};
    clqi_error_stats_add(&stats, original, CLQ_F32, approximation, CLQ_F32, 2050);
    assert_true(stats.signal == 25 && stats.noise == 0.25 && stats.max_error == 0.5 && stats.count == 2048);
    assert_float_equal(clqi_error_stats_snr_db(&stats), 20, 1e-6);

    clqi_error_stats huge = {0};
    clqi_error_stats_add(&huge, original + 2050, CLQ_F32, approximation + 2050, CLQ_F32, 1);
    assert_true(huge.signal == 0x1p254 && clqi_error_stats_snr_db(&huge) == INFINITY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_widens_as_in_the_reference),
        cmocka_unit_test(sums_leave_out_what_is_not_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
