/* What the reference makes of GGUF's types: blocks worked by hand, and what any good search must achieve. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "support/quantize.h"

enum {
    ROWS = 8,
    COLUMNS = 512,
    COUNT = ROWS * COLUMNS,
};

static float values[COUNT];

static void fill_gaussian(float deviation)
{
    uint64_t state = 1;
    for (size_t i = 0; i < COUNT; i++)
        values[i] = clqi_random_normal(&state) * deviation;
}

static float *restored(clq_context *context, const char *scheme, const float *importances)
{
    const clq_tensor input = matrix_of(CLQ_F32, ROWS, COLUMNS, values);
    clq_quantized blocks =
        quantized(context, &input,
                  CLQ_QUANTIZE_OPTIONS(.scheme = scheme, .importances = importances, .importance_count = COLUMNS));
    float *result = dequantized(context, &blocks);
    clq_quantized_free(&blocks);
    return result;
}

/* The squared error over the squared values, in every `stride`th column. */
static double relative_error(clq_context *context, const char *scheme, const float *importances, size_t stride)
{
    float *result = restored(context, scheme, importances);
    double error = 0;
    double total = 0;
    for (size_t i = 0; i < COUNT; i += stride) {
        error += pow((double)result[i] - values[i], 2);
        total += pow(values[i], 2);
    }
    free(result);
    return error / total;
}

static void a_q4_0_block_has_the_bytes_of_the_format(void **state)
{
    /* Levels -8..7 and then 7..-8, with a step of 0.25, which is 0x3400 as an f16. */
    float block[32];
    uint8_t expected[18] = {0x00, 0x34};
    for (int i = 0; i < 16; i++) {
        block[i] = block[31 - i] = 0.25F * (float)(i - 8);
        expected[2 + i] = (uint8_t)(i | (15 - i) << 4);
    }
    const clq_tensor input = matrix_of(CLQ_F32, 1, 32, block);
    clq_quantized result = quantized(*state, &input, CLQ_QUANTIZE_OPTIONS(.scheme = "q4_0"));
    assert_int_equal(clq_tensor_bytes(&result.codes), sizeof expected);
    assert_memory_equal(result.codes.data, expected, sizeof expected);
    clq_quantized_free(&result);
}

static void a_q4_k_block_decodes_as_the_format_says(void **state)
{
    /* d = 0.5 and m = 2. Run 1 has s = 3 and t = 5; run 5 has s = 0x27 and t = 0x19. */
    uint8_t bytes[144] = {0x00, 0x38, 0x00, 0x40, [4 + 1] = 0x83, [4 + 5] = 0x45, [4 + 9] = 0x97};
    bytes[16 + 2] = 0xB0;
    bytes[16 + 64 + 31] = 0x60;
    const clq_tensor shape = matrix_of(CLQ_F32, 1, 256, NULL);
    clq_quantized block;
    assert_ok(clq_quantized_describe(&shape, CLQ_QUANTIZE_OPTIONS(.scheme = "Q4_K"), &block, &test_error));
    block.codes.data = bytes;
    float *result = dequantized(*state, &block);
    assert_true(result[2] == 0 && result[32] == -10 && result[32 + 2] == 0.5F * 3 * 11 - 10);
    assert_true(result[160] == -50 && result[160 + 31] == 0.5F * 39 * 6 - 50);
    free(result);
}

/* Each bound is the error of llama.cpp 9222's ggml on these values, to three digits. */
static void gaussian_values_lose_less_than_in_ggml(void **state)
{
    static const struct {
        const char *scheme;
        double bound;
    } cases[] = {
        {"Q4_0", 0.00724},   {"Q4_1", 0.00597},   {"Q5_0", 0.00181},      {"Q5_1", 0.00144},       {"Q8_0", 2.75e-05},
        {"Q2_K", 0.09},      {"Q3_K", 0.0228},    {"Q4_K", 0.00504},      {"Q5_K", 0.0013},        {"Q6_K", 0.000313},
        {"IQ4_NL", 0.00569}, {"IQ4_XS", 0.00579}, {"gguf-mxfp4", 0.0141}, {"gguf-nvfp4", 0.00893},

    };
    fill_gaussian(0.05F);
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        const double error = relative_error(*state, cases[i].scheme, NULL, 1);
        if (!(error < cases[i].bound))
            fail_msg("%s loses %g, not less than %g", cases[i].scheme, error, cases[i].bound);
    }
    assert_null(clq_gguf_type_at(CLQI_COUNT(cases)));
}

static void important_columns_lose_less(void **state)
{
    float importances[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++)
        importances[i] = i % 16 ? 1e20F : 1e23F;
    fill_gaussian(0.05F);
    for (size_t i = 0; clq_gguf_type_at(i); i++) {
        const char *scheme = clq_gguf_type_at(i)->scheme;
        const double ratio = relative_error(*state, scheme, importances, 16) / relative_error(*state, scheme, NULL, 16);
        /* A power of two leaves a search little choice. */
        if (!(ratio < (strcmp(scheme, "gguf-mxfp4") == 0 ? 0.9 : 0.35)))
            fail_msg("importances leave %g of the error of %s", ratio, scheme);
    }
}

static void columns_without_importance_keep_their_values(void **state)
{
    float some[COLUMNS];
    const float none[COLUMNS] = {0};
    for (size_t i = 0; i < COLUMNS; i++)
        some[i] = i % 128 < 96 ? 0 : 5;
    fill_gaussian(0.05F);
    for (size_t i = 0; clq_gguf_type_at(i); i++) {
        const char *scheme = clq_gguf_type_at(i)->scheme;
        const double usual = relative_error(*state, scheme, NULL, 1);
        assert_true(relative_error(*state, scheme, some, 1) < 1.1 * usual);
        assert_true(relative_error(*state, scheme, none, 1) < 1.1 * usual);
    }
}

static void zeros_stay_zeros(void **state)
{
    fill_gaussian(0.05F);
    memset(values, 0, (256 + 64) * sizeof *values);
    for (size_t i = 0; clq_gguf_type_at(i); i++) {
        float *result = restored(*state, clq_gguf_type_at(i)->scheme, NULL);
        for (size_t j = 0; j < 256 + 64; j++)
            assert_true(result[j] == 0);
        free(result);
    }
}

/* Small weights make d a subnormal f16, and large ones bring it near overflow. */
static void the_size_of_the_values_hardly_matters(void **state)
{
    for (size_t i = 0; clq_gguf_type_at(i); i++) {
        const char *scheme = clq_gguf_type_at(i)->scheme;
        const bool has_short_range = strcmp(scheme, "gguf-nvfp4") == 0;
        fill_gaussian(1);
        const double usual = relative_error(*state, scheme, NULL, 1);
        fill_gaussian(has_short_range ? 0.1F : 3e-4F);
        assert_true(relative_error(*state, scheme, NULL, 1) < 1.5 * usual);
        fill_gaussian(has_short_range ? 400 : 1e4F);
        assert_true(relative_error(*state, scheme, NULL, 1) < 1.1 * usual);
    }
}

static int open_shared_reference(void **state)
{
    *state = open_reference();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_q4_0_block_has_the_bytes_of_the_format),
        cmocka_unit_test(a_q4_k_block_decodes_as_the_format_says),
        cmocka_unit_test(gaussian_values_lose_less_than_in_ggml),
        cmocka_unit_test(important_columns_lose_less),
        cmocka_unit_test(columns_without_importance_keep_their_values),
        cmocka_unit_test(zeros_stay_zeros),
        cmocka_unit_test(the_size_of_the_values_hardly_matters),
    };
    return cmocka_run_group_tests(tests, open_shared_reference, close_shared_device);
}
