/* What the `search` rule promises, with errors worked out in double precision from dequantized values. */
#include <math.h>

#include "base/size.h"
#include "ops/quantization/describe.h"
#include "ops/quantization/hard_values.h"
#include "support/quantize.h"

enum {
    COUNT = 1 << 17,
};

static float values[COUNT];

/* The squared error of each group. Release it with free(). */
static long double *group_errors(clq_quantize_options options, clq_scale_rule rule, uint64_t group)
{
    const clq_tensor input = matrix_of(CLQ_F32, COUNT / group, group, values);
    clq_context *context = open_reference();
    options.size = sizeof options;
    options.scale_rule = rule;
    clq_quantized result = quantized(context, &input, &options);
    float *restored = dequantized(context, &result);
    long double *errors = calloc(COUNT / group, sizeof *errors);
    assert_non_null(errors);
    for (size_t i = 0; i < COUNT; i++)
        errors[i / group] += ((long double)values[i] - restored[i]) * ((long double)values[i] - restored[i]);
    free(restored);
    clq_quantized_free(&result);
    clq_context_destroy(context);
    return errors;
}

/* Fails if any group got worse, and returns the gain in dB. */
static double gain_over_plain(clq_quantize_options options, clq_scale_rule plain_rule, uint64_t group)
{
    long double *plain = group_errors(options, plain_rule, group);
    long double *searched = group_errors(options, CLQ_RULE_SEARCH, group);
    long double plain_sum = 0;
    long double searched_sum = 0;
    for (size_t i = 0; i < COUNT / group; i++) {
        if (searched[i] > plain[i])
            fail_msg("%s: group %zu has error %Lg, and %Lg under the plain rule", options.scheme, i, searched[i],
                     plain[i]);
        plain_sum += plain[i];
        searched_sum += searched[i];
    }
    free(plain);
    free(searched);
    return 10 * log10((double)(plain_sum / searched_sum));
}

static void search_gains_on_gaussian_weights(void **state)
{
    (void)state;
    clqi_fill_gaussian(values, CLQ_F32, COUNT, 7);
    const double nvfp4 = gain_over_plain((clq_quantize_options){.scheme = "nvfp4"}, CLQ_RULE_MAX, 16);
    const double int4 = gain_over_plain((clq_quantize_options){.scheme = "int4"}, CLQ_RULE_MAX, 128);
    print_message("nvfp4 gains %.2f dB, and int4 %.2f dB\n", nvfp4, int4);
    assert_true(nvfp4 >= 1.2);
    assert_true(int4 >= 0.7);
    /* The other MX rules choose between the same two scales. */
    for (clq_scale_rule rule = CLQ_RULE_FLOOR; rule <= CLQ_RULE_EVEN; rule++)
        assert_true(gain_over_plain((clq_quantize_options){.scheme = "mxfp4"}, rule, 32) > 0);
}

static void signed_scales_gain_over_the_search(void **state)
{
    (void)state;
    clqi_fill_gaussian(values, CLQ_F32, COUNT, 7);
    for (uint64_t group = 32; group <= 128; group *= 4) {
        const clq_quantize_options options = {.scheme = "int4", .group_size = group};
        long double *errors[] = {group_errors(options, CLQ_RULE_SEARCH, group),
                                 group_errors(options, CLQ_RULE_SIGNED, group)};
        long double sums[2] = {0};
        for (size_t i = 0; i < 2 * COUNT / group; i++)
            sums[i % 2] += errors[i % 2][i / 2];
        const double gain = 10 * log10((double)(sums[0] / sums[1]));
        print_message("in groups of %d, signed gains %.2f dB over search\n", (int)group, gain);
        assert_true(gain >= (group == 32 ? 0.4 : 0.15));
        free(errors[0]);
        free(errors[1]);
    }
}

/* The best of `steps` scales between a quarter of max's and max's, in double precision. */
static long double least_error(const float *group, int bits, int steps)
{
    const double high = (1 << (bits - 1)) - 1;
    double largest = 0, least = INFINITY;
    for (size_t i = 0; i < 128; i++)
        largest = fmax(largest, fabsf(group[i]));
    for (int step = 0; step < steps; step++) {
        const double scale = largest / (high + 0.5) * (1 - 0.75 * step / steps);
        double error = 0;
        for (size_t i = 0; i < 128; i++) {
            const double miss = group[i] - scale * fmin(fmax(rint(group[i] / scale), -high - 1), high);
            error += miss * miss;
        }
        least = fmin(least, error);
    }
    return least;
}

static void every_width_comes_near_a_far_finer_search(void **state)
{
    (void)state;
    static const char *const schemes[] = {[2] = "int2", "int3", "int4", "int5", "int6", "int7", "int8-group"};
    clqi_fill_gaussian(values, CLQ_F32, COUNT, 7);
    for (int bits = 2; bits <= 8; bits++) {
        const clq_quantize_options options = {.scheme = schemes[bits]};
        long double *errors = group_errors(options, CLQ_RULE_SEARCH, 128), ours = 0, finer = 0;
        long double *signed_errors = group_errors(options, CLQ_RULE_SIGNED, 128), with_signs = 0;
        for (size_t group = 0; group < 128; group++) {
            ours += errors[group];
            with_signs += signed_errors[group];
            finer += least_error(values + 128 * group, bits, 1024);
        }
        const double shortfall = 10 * log10((double)(ours / finer));
        print_message("%s gains %.2f dB, %.2f dB short of the finer search; signed gains %.2f dB more\n", schemes[bits],
                      gain_over_plain(options, CLQ_RULE_MAX, 128), shortfall, 10 * log10((double)(ours / with_signs)));
        assert_true(shortfall < 0.05);
        free(errors);
        free(signed_errors);
    }
}

static void search_is_never_worse_on_hard_groups(void **state)
{
    (void)state;
    const struct {
        clq_quantize_options options;
        uint64_t group;
    } cases[] = {
        {{.scheme = "mxfp4"}, 32},
        {{.scheme = "mxfp8"}, 32},
        {{.scheme = "mxfp6-e2m3"}, 32},
        {{.scheme = "nvfp4", .global_scale = 64}, 16},
        {{.scheme = "int4"}, 128},
        {{.scheme = "int4", .asymmetric = true, .scale_dtype = CLQ_BF16}, 32},
        {{.scheme = "int4", .arithmetic = CLQ_ARITHMETIC_RECIPROCAL, .scale_dtype = CLQ_F16}, 8},
        {{.scheme = "int2", .asymmetric = true}, 64},
        {{.scheme = "int8-group", .scale_dtype = CLQ_F16}, 128},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        const clq_tensor input = matrix_of(CLQ_F32, COUNT / cases[i].group, cases[i].group, values);
        clq_quantize_options options = cases[i].options;
        clqi_description description;
        options.size = sizeof options;
        assert_ok(clqi_describe(&input, &options, &description, &test_error));
        clqi_fill_values(&description.problem, CLQI_PATTERN_HARD, i, values, NULL);
        const bool is_mx = clqi_scale_format(&description.problem) == CLQ_SCALE_E8M0;
        assert_true(gain_over_plain(options, is_mx ? CLQ_RULE_FLOOR : CLQ_RULE_MAX, cases[i].group) >= 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(search_gains_on_gaussian_weights),
        cmocka_unit_test(signed_scales_gain_over_the_search),
        cmocka_unit_test(every_width_comes_near_a_far_finer_search),
        cmocka_unit_test(search_is_never_worse_on_hard_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
