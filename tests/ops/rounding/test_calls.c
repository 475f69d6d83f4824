/* Calibrated rounding on cases that were worked by hand, and what its calls refuse. */
#include <math.h>

#include "base/size.h"
#include "support/quantize.h"

static clq_moments *moments_of(clq_context *context, uint64_t inputs, uint64_t rows)
{
    clq_moments *moments = NULL;
    assert_ok(clq_moments_create(context,
                                 CLQ_MOMENTS_OPTIONS(.inputs = inputs, .matrix_rows = &rows, .matrix_count = 1),
                                 &moments, &test_error));
    return moments;
}

static clq_rounding *rounding_of(clq_moments *moments, const clq_rounding_options *options)
{
    clq_rounding *rounding = NULL;
    assert_ok(clq_rounding_create(moments, options, &rounding, &test_error));
    clq_moments_destroy(moments);
    return rounding;
}

/* Rounds to int8 with a scale of 1, so that the codes are the values. */
static clq_status round_to_integers(clq_context *context, const clq_rounding *rounding, const clq_tensor *weights,
                                    int8_t *codes)
{
    float one = 1;
    clq_quantized parts;
    assert_ok(clq_quantized_describe(
        weights, CLQ_QUANTIZE_OPTIONS(.scheme = "int8", .grouping = CLQ_GROUPING_TENSOR, .given_scales = true), &parts,
        &test_error));
    parts.codes.data = codes;
    parts.scales.data = &one;
    return clq_quantize_rounded(context, rounding, 0, 0, weights, NULL, &parts, &test_error);
}

static void assert_codes(clq_context *context, clq_rounding *rounding, uint64_t rows, const float *weights,
                         const int8_t *expected)
{
    const uint64_t columns = clq_rounding_describe(rounding)->inputs;
    const clq_tensor tensor = matrix_of(CLQ_F32, rows, columns, weights);
    int8_t codes[16];
    assert_ok(round_to_integers(context, rounding, &tensor, codes));
    assert_memory_equal(codes, expected, rows * columns);
    clq_rounding_destroy(rounding);
}

/* Their Hessian is [[4, 2], [2, 10]]. The second column goes first, and passes 2 / 4 of its error to the first. */
static const float tokens[] = {2, 1, 0, 3};
static const clq_rounding_options undamped = {sizeof undamped, .damping = 1e-9F};

static void an_error_moves_to_the_column_that_is_rounded_later(void **state)
{
    const clq_tensor inputs = matrix_of(CLQ_F32, 2, 2, tokens);
    clq_moments *moments = moments_of(*state, 2, 3);
    float importances[2];
    assert_ok(clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &inputs), &test_error));
    assert_ok(clq_moments_importances(moments, importances, &test_error));
    assert_true(importances[0] == 4 && importances[1] == 10 && clq_moments_tokens(moments) == 2);
    /* 0.4 + 0.4 / 2 rounds up, 2.6 - 0.4 / 2 down, and what clipping loses is passed on too. */
    assert_codes(*state, rounding_of(moments, &undamped), 3, (const float[]){0.4F, 0.4F, 2.6F, -1.4F, 0, 133},
                 (const int8_t[]){1, 0, 2, -1, 3, 127});
}

/* The original inputs are 3 times these, so the weights (1, 2) would have to be (3, 6). Half of the way is (2, 4). */
static void each_form_of_the_miss_gives_the_same_correction(void **state)
{
    const clq_tensor inputs = matrix_of(CLQ_F32, 2, 2, tokens);
    const clq_tensor originals = matrix_of(CLQ_F32, 2, 2, (const float[]){6, 3, 0, 9});
    const clq_tensor misses = matrix_of(CLQ_F32, 2, 1, (const float[]){8, 12});
    const clq_tensor targets = matrix_of(CLQ_F32, 2, 1, (const float[]){12, 18});
    const clq_activation_batch *batches[] = {
        CLQ_ACTIVATION_BATCH(.inputs = &inputs, .original_inputs = &originals),
        CLQ_ACTIVATION_BATCH(.inputs = &inputs, .misses = &misses),
        CLQ_ACTIVATION_BATCH(.inputs = &inputs, .targets = &targets),
    };
    const float shares[] = {0, 1, -1};
    const int8_t expected[][2] = {{2, 4}, {3, 6}, {1, 2}};
    for (size_t i = 0; i < CLQI_COUNT(batches) * CLQI_COUNT(shares); i++) {
        clq_moments *moments = moments_of(*state, 2, 1);
        assert_ok(clq_moments_add(moments, batches[i / 3], &test_error));
        clq_rounding *rounding =
            rounding_of(moments, CLQ_ROUNDING_OPTIONS(.damping = 1e-9F, .correction = shares[i % 3]));
        assert_codes(*state, rounding, 1, (const float[]){1, 2}, expected[i % 3]);
    }
}

static void a_dead_channel_is_rounded_to_nearest(void **state)
{
    const clq_tensor inputs = matrix_of(CLQ_F32, 2, 3, (const float[]){2, 0, 1, 0, 0, 3});
    const clq_tensor targets = matrix_of(CLQ_F32, 2, 2, (const float[]){1.2F, 1.2F, 1.2F, 1.2F});
    clq_moments *moments = moments_of(*state, 3, 2);
    assert_ok(clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &inputs, .targets = &targets), &test_error));
    clq_rounding *rounding = rounding_of(moments, NULL);
    assert_int_equal(clq_rounding_describe(rounding)->dead_inputs, 1);
    assert_codes(*state, rounding, 2, (const float[]){0.4F, 5.5F, 0.4F, 0.4F, -6.5F, 0.4F},
                 (const int8_t[]){1, 6, 0, 1, -6, 0});

    rounding = rounding_of(moments_of(*state, 2, 1), NULL);
    assert_int_equal(clq_rounding_describe(rounding)->dead_inputs, 2);
    assert_codes(*state, rounding, 1, (const float[]){0.4F, 2.6F}, (const int8_t[]){0, 3});
}

static clq_moments *moments_with_hessian(clq_context *context, float off_diagonal)
{
    const float values[] = {1, off_diagonal, off_diagonal, 1};
    const clq_tensor hessian = matrix_of(CLQ_F32, 2, 2, values);
    clq_moments *moments = moments_of(context, 2, 1);
    assert_ok(clq_moments_add_sums(moments, CLQ_MOMENT_SUMS(.hessian = &hessian), &test_error));
    return moments;
}

static void the_damping_rises_until_the_factorization_passes(void **state)
{
    /* The least eigenvalue is -0.5, so 0.01 and 0.1 fail. With 1, the feedback is 1.5 / 2. */
    clq_rounding *rounding = rounding_of(moments_with_hessian(*state, 1.5F), NULL);
    assert_int_equal(clq_rounding_describe(rounding)->damping_raises, 2);
    assert_float_equal(clq_rounding_describe(rounding)->damping, 1, 1e-6);
    assert_codes(*state, rounding, 1, (const float[]){131, 0}, (const int8_t[]){127, 3});

    clq_moments *hopeless = moments_with_hessian(*state, 1e9F);
    assert_fails(clq_rounding_create(hopeless, NULL, &rounding, &test_error), CLQ_BAD_INPUT, "positive definite");
    clq_moments_destroy(hopeless);
}

static void values_that_are_not_finite_are_named(void **state)
{
    const clq_tensor inputs = matrix_of(CLQ_F32, 2, 2, tokens);
    const clq_tensor bad = matrix_of(CLQ_F32, 2, 2, (const float[]){1, 2, INFINITY, 4});
    const clq_tensor huge = matrix_of(CLQ_F32, 1, 2, (const float[]){1, 1e30F});
    clq_rounding *rounding;
    clq_moments *moments = moments_of(*state, 2, 2);
    assert_fails(
        clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &inputs, .original_inputs = &bad), &test_error),
        CLQ_NOT_FINITE, "the original inputs: the value at [1, 0] is infinite");
    assert_fails(clq_rounding_create(moments, NULL, &rounding, &test_error), CLQ_INVALID_ARGUMENT, "incomplete");
    clq_moments_destroy(moments);

    moments = moments_of(*state, 2, 2);
    assert_ok(clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &huge), &test_error));
    assert_fails(clq_rounding_create(moments, NULL, &rounding, &test_error), CLQ_NOT_FINITE, "input 1 is so large");
    clq_moments_destroy(moments);

    int8_t codes[4];
    rounding = rounding_of(moments_of(*state, 2, 2), NULL);
    assert_fails(round_to_integers(*state, rounding, &bad, codes), CLQ_NOT_FINITE, "[1, 0] is infinite");
    clq_rounding_destroy(rounding);
}

static void wrong_calls_are_refused_and_spoil_nothing(void **state)
{
    const clq_tensor square = matrix_of(CLQ_F32, 2, 2, tokens), wide = matrix_of(CLQ_F32, 1, 4, tokens);
    const clq_tensor column = matrix_of(CLQ_F32, 2, 1, tokens);
    const struct {
        const clq_activation_batch *batch;
        const char *message;
    } cases[] = {
        {NULL, "the inputs"},
        {CLQ_ACTIVATION_BATCH(.inputs = &wide), "the inputs must be [1, 2], not [1, 4]"},
        {CLQ_ACTIVATION_BATCH(.inputs = &square, .token_weights = &wide), "the token weights must be [2]"},
        {CLQ_ACTIVATION_BATCH(.inputs = &square, .misses = &column, .targets = &column), "cannot come with"},
        {CLQ_ACTIVATION_BATCH(.inputs = &square, .misses = &column), "the first one's choice"},
    };
    clq_moments *moments = moments_of(*state, 2, 1);
    clq_rounding *rounding;
    assert_ok(clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &square), &test_error));
    for (size_t i = 0; i < CLQI_COUNT(cases); i++)
        assert_fails(clq_moments_add(moments, cases[i].batch, &test_error), CLQ_INVALID_ARGUMENT, cases[i].message);
    assert_fails(clq_moments_blend(moments, moments, 1, &test_error), CLQ_INVALID_ARGUMENT, "two moments");
    assert_fails(clq_rounding_create(moments, CLQ_ROUNDING_OPTIONS(.damping = -1), &rounding, &test_error),
                 CLQ_INVALID_ARGUMENT, "damping");
    assert_fails(clq_rounding_create(moments, CLQ_ROUNDING_OPTIONS(.correction = NAN), &rounding, &test_error),
                 CLQ_INVALID_ARGUMENT, "correction");

    int8_t codes[4];
    rounding = rounding_of(moments, &undamped);
    assert_fails(round_to_integers(*state, rounding, &wide, codes), CLQ_INVALID_ARGUMENT, "4 columns");
    assert_fails(round_to_integers(*state, rounding, &square, codes), CLQ_INVALID_ARGUMENT, "do not fit");
    assert_codes(*state, rounding, 1, (const float[]){0.4F, 0.4F}, (const int8_t[]){1, 0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_moves_to_the_column_that_is_rounded_later),
        cmocka_unit_test(each_form_of_the_miss_gives_the_same_correction),
        cmocka_unit_test(a_dead_channel_is_rounded_to_nearest),
        cmocka_unit_test(the_damping_rises_until_the_factorization_passes),
        cmocka_unit_test(values_that_are_not_finite_are_named),
        cmocka_unit_test(wrong_calls_are_refused_and_spoil_nothing),
    };
    return cmocka_run_group_tests(tests, open_shared_device, close_shared_device);
}
