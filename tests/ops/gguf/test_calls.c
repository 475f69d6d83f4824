/* What the public calls refuse for GGUF's types, the kinds of memory that they take, and calibrated rounding. */
#include <math.h>

#include "base/size.h"
#include "dispatch/context.h"
#include "ops/quantization/hard_values.h"
#include "support/quantize.h"

enum {
    ROWS = 21,
    COLUMNS = 512,
    TOKENS = 64,
};

static float weights[ROWS * COLUMNS];
static float importances[COLUMNS];

static clq_tensor fresh_weights(void)
{
    clqi_fill_gaussian(weights, CLQ_F32, CLQI_COUNT(weights), 1);
    for (size_t i = 0; i < COLUMNS; i++)
        importances[i] = (float)(i % 7);
    return matrix_of(CLQ_F32, ROWS, COLUMNS, weights);
}

#define WEIGHTED(name) CLQ_QUANTIZE_OPTIONS(.scheme = (name), .importances = importances, .importance_count = COLUMNS)

static void assert_refused(clq_context *context, const clq_tensor *input, const clq_quantize_options *options,
                           clq_status status, const char *fragment)
{
    clq_quantized result;
    assert_fails(try_quantize(context, input, options, &result), status, fragment);
    clq_quantized_free(&result);
}

static void the_types_have_a_table_of_their_own(void **state)
{
    (void)state;
    const clq_gguf_type *type = clq_gguf_type_of_scheme("q6_k");
    assert_true(type == clq_gguf_type_of_id(14) && type->block_values == 256 && type->block_bytes == 210);
    assert_string_equal(clq_gguf_type_of_id(39)->name, "MXFP4");
    assert_true(!clq_gguf_type_of_scheme("mxfp4") && !clq_gguf_type_of_scheme(NULL) && !clq_gguf_type_of_id(0));
    for (size_t i = 0; clq_scheme_at(i); i++)
        assert_null(clq_gguf_type_of_scheme(clq_scheme_at(i)->name));
    const clq_scheme_info *scheme;
    assert_fails(clq_scheme_find("q6_k", &scheme, &test_error), CLQ_INVALID_ARGUMENT, "Q6_K is one of GGUF's types");
}

static void wrong_options_and_shapes_are_named(void **state)
{
    const clq_tensor input = fresh_weights();
    const clq_tensor ragged = matrix_of(CLQ_F32, 4, 576, weights);
    const clq_tensor scalar = {.dtype = CLQ_F32, .data = weights};
    assert_refused(*state, &ragged, WEIGHTED("Q4_K"), CLQ_INVALID_ARGUMENT, "multiple of 256 values long, not 576");
    assert_refused(*state, &scalar, WEIGHTED("Q4_0"), CLQ_INVALID_ARGUMENT, "not 1");
    assert_refused(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "Q4_K", .group_size = 64), CLQ_INVALID_ARGUMENT,
                   "takes no other group size");
    assert_refused(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "Q4_K", .scale_rule = CLQ_RULE_MAX),
                   CLQ_INVALID_ARGUMENT, "no scale rule but search");
    assert_refused(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "gguf-nvfp4", .global_scale = 2),
                   CLQ_INVALID_ARGUMENT, "no global scale");
}

static void wrong_importances_are_named(void **state)
{
    const clq_tensor input = fresh_weights();
    const clq_tensor narrower = matrix_of(CLQ_F32, 4, 256, weights);
    assert_refused(*state, &narrower, WEIGHTED("Q4_K"), CLQ_INVALID_ARGUMENT, "512 importances for 256 columns");
    importances[300] = NAN;
    assert_refused(*state, &input, WEIGHTED("Q4_K"), CLQ_INVALID_ARGUMENT, "column 300 is nan");
    importances[200] = INFINITY;
    assert_refused(*state, &input, WEIGHTED("Q4_K"), CLQ_INVALID_ARGUMENT, "column 200 is inf");
    importances[100] = -2;
    assert_refused(*state, &input, WEIGHTED("Q4_K"), CLQ_INVALID_ARGUMENT, "column 100 is -2");
}

static void the_first_bad_value_is_named(void **state)
{
    const clq_tensor input = fresh_weights();
    weights[20 * COLUMNS + 7] = NAN;
    assert_refused(*state, &input, WEIGHTED("Q4_K"), CLQ_NOT_FINITE, "[20, 7] is NaN");
    weights[20 * COLUMNS + 7] = -70000;
    assert_refused(*state, &input, WEIGHTED("Q4_K"), CLQ_BAD_INPUT, "[20, 7] is -70000, and Q4_K holds");
}

static void any_rank_works_and_so_do_empty_tensors(void **state)
{
    const clq_tensor shapes[] = {
        {.dtype = CLQ_F32, .rank = 3, .shape = {7, 3, COLUMNS}, .data = weights},
        matrix_of(CLQ_F32, 0, COLUMNS, NULL),
    };
    const clq_tensor flat = fresh_weights();
    clq_quantized expected = quantized(*state, &flat, WEIGHTED("Q4_K"));
    clq_quantized stacked = quantized(*state, &shapes[0], WEIGHTED("Q4_K"));
    clq_quantized empty = quantized(*state, &shapes[1], WEIGHTED("Q4_K"));
    assert_true(stacked.codes.rank == 3 && stacked.codes.shape[2] == 2 * 144 && !stacked.scales.dtype);
    assert_same_quantized(&stacked, &expected);
    assert_int_equal(clq_tensor_bytes(&empty.codes), 0);
    free(dequantized(*state, &empty));
    clq_quantized_free(&expected);
    clq_quantized_free(&stacked);
    clq_quantized_free(&empty);
}

static void tensors_larger_than_a_buffer_go_in_bands(void **state)
{
    const clq_tensor input = fresh_weights();
    clq_context *small = open_device(NULL, NULL);
    small->info.max_buffer_bytes = 8 * COLUMNS * sizeof(float);
    clq_quantized whole = quantized(*state, &input, WEIGHTED("Q5_K"));
    clq_quantized banded = quantized(small, &input, WEIGHTED("Q5_K"));
    float *expected = dequantized(*state, &whole);
    float *actual = dequantized(small, &banded);
    assert_same_quantized(&banded, &whole);
    assert_memory_equal(actual, expected, sizeof weights);
    free(expected);
    free(actual);
    clq_quantized_free(&whole);
    clq_quantized_free(&banded);
    clq_context_destroy(small);
}

/* The squared error of the layer's outputs. */
static double output_error(clq_context *context, const clq_quantized *blocks, const float *tokens)
{
    float *restored = dequantized(context, blocks);
    double total = 0;
    for (size_t at = 0; at < ROWS * TOKENS; at++) {
        double miss = 0;
        for (size_t column = 0, first = at / TOKENS * COLUMNS; column < COLUMNS; column++)
            miss +=
                ((double)restored[first + column] - weights[first + column]) * tokens[at % TOKENS * COLUMNS + column];
        total += miss * miss;
    }
    free(restored);
    return total;
}

static clq_quantized rounded(clq_context *context, const clq_moments *moments, const clq_tensor *input,
                             const clq_quantize_options *options, bool names_format)
{
    clq_rounding *rounding = NULL;
    clq_quantized result;
    assert_ok(clq_rounding_create(moments, CLQ_ROUNDING_OPTIONS(.format = names_format ? options : NULL), &rounding,
                                  &test_error));
    assert_ok(clq_quantized_describe(input, options, &result, &test_error));
    assert_ok(clq_quantized_allocate(&result, &test_error));
    assert_ok(clq_quantize_rounded(context, rounding, 0, 0, input, NULL, &result, &test_error));
    clq_rounding_destroy(rounding);
    return result;
}

/* The tokens span an eighth of the columns' space, so feedback can move most of the error out of their sight. */
static void feedback_shrinks_the_error_of_every_type(void **state)
{
    static float tokens[TOKENS * COLUMNS];
    const clq_tensor input = fresh_weights();
    const clq_tensor batch = matrix_of(CLQ_F32, TOKENS, COLUMNS, tokens);
    clqi_fill_gaussian(tokens, CLQ_F32, CLQI_COUNT(tokens), 2);
    clq_moments *moments = NULL;
    assert_ok(clq_moments_create(*state, CLQ_MOMENTS_OPTIONS(.inputs = COLUMNS), &moments, &test_error));
    assert_ok(clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &batch), &test_error));
    for (size_t i = 0; clq_gguf_type_at(i); i++) {
        const clq_quantize_options *options = CLQ_QUANTIZE_OPTIONS(.scheme = clq_gguf_type_at(i)->scheme);
        clq_quantized nearest = quantized(*state, &input, options);
        for (int names_format = 0; names_format < 2; names_format++) {
            clq_quantized fed_back = rounded(*state, moments, &input, options, names_format);
            const double ratio = output_error(*state, &fed_back, tokens) / output_error(*state, &nearest, tokens);
            if (!(ratio < 0.25))
                fail_msg("feedback leaves %g of the error of %s", ratio, options->scheme);
            clq_quantized_free(&fed_back);
        }
        clq_quantized_free(&nearest);
    }
    clq_moments_destroy(moments);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_types_have_a_table_of_their_own),
        cmocka_unit_test(wrong_options_and_shapes_are_named),
        cmocka_unit_test(wrong_importances_are_named),
        cmocka_unit_test(the_first_bad_value_is_named),
        cmocka_unit_test(any_rank_works_and_so_do_empty_tensors),
        cmocka_unit_test(tensors_larger_than_a_buffer_go_in_bands),
        cmocka_unit_test(feedback_shrinks_the_error_of_every_type),
    };
    return cmocka_run_group_tests(tests, open_shared_device, close_shared_device);
}
