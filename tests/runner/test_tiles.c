/* Rows that are longer than a tile, and the one error measure of `cast` and `quantize`. */

#include "base/size.h"
#include "runner/cut.h"
#include "support/models.h"

#define NAME "model.layers.0.mlp.up_proj"

static clq_context *context;

static void quantize(const char *output, const char *schemes, uint64_t tile_bytes, clq_checkpoint_report **report)
{
    assert_ok(clq_quantize_checkpoint(
        context, "model", output, CLQ_CHECKPOINT_OPTIONS(.scheme = schemes, .tile_bytes = tile_bytes, .force = true),
        report, &test_error));
}

static void parts_of_rows_give_the_same_bytes(void **state)
{
    (void)state;
    /* The second matrix has a row that ends within a word of packed int8. */
    WRITE_MODEL("model", LLAMA_CONFIG, MATRIX(NAME, 3, 1280), MATRIX("model.layers.0.mlp.down_proj", 5, 333));
    const char *const schemes[] = {"mxfp4", "nvfp4", "fp8", "W8A8", "W4A16_ASYM", "int4", "int8", "int8,nvfp4,int4"};
    for (size_t i = 0; i < CLQI_COUNT(schemes); i++) {
        quantize("whole", schemes[i], 0, NULL);
        quantize("parts", schemes[i], 300, NULL);
        assert_same_folder("whole", "parts");
    }
}

static void a_huge_row_is_cut(void **state)
{
    (void)state;
    const clqi_stored_tensor row = {.dtype = CLQI_STORED_BF16, .rank = 2, .shape = {1, 1 << 28}, .count = 1 << 28};
    const char *const schemes[] = {"mxfp4", "mxfp8", "nvfp4", "fp8", "int8", "int4"};
    for (size_t i = 0; i < CLQI_COUNT(schemes); i++) {
        clqi_cut cut = {.view = clqi_stored_tensor_view(&row), .steps = {1, 1}};
        clq_quantized whole;
        assert_ok(clq_quantized_describe(&cut.view, CLQ_QUANTIZE_OPTIONS(.scheme = schemes[i]), &whole, &test_error));
        clqi_cut_for_format(&cut, &row, whole.options, 1 << 20);
        const clq_tensor tile = clqi_cut_tile(&cut, 0, 1 << 20);
        assert_int_equal(clq_tensor_bytes(&tile), 1 << 20);
    }
}

static double cast_snr(clq_layout layout, uint64_t tile_bytes)
{
    clq_cast_report *report = NULL;
    assert_ok(clq_cast(context, "model/model.safetensors", "cast.safetensors",
                       CLQ_CAST_OPTIONS(.format = CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp4", .layout = layout),
                                        .force = true, .tile_bytes = tile_bytes),
                       &report, &test_error));
    assert_true(clq_cast_report_tensor(report, 0)->snr_is_sampled);
    const double snr = clq_cast_report_tensor(report, 0)->snr_db;
    clq_cast_report_destroy(report);
    return snr;
}

static void a_tensor_has_one_error(void **state)
{
    (void)state;
    const uint64_t shapes[][2] = {{300, 256}, {2, 160 << 10}};
    for (size_t i = 0; i < CLQI_COUNT(shapes); i++) {
        WRITE_MODEL("model", LLAMA_CONFIG, MATRIX(NAME, shapes[i][0], shapes[i][1]));
        clq_checkpoint_report *report = NULL;
        quantize("out", "mxfp4", 0, &report);
        const double snr = clq_checkpoint_report_tensor(report, 0, 0)->snr_db;
        clq_checkpoint_report_destroy(report);
        /* MXFP4 gives Gaussian values 19.0 dB. */
        assert_float_equal(snr, 19.0, 0.3);
        assert_float_equal(cast_snr(CLQ_LAYOUT_ROWS, 0), snr, 1e-5);
        assert_float_equal(cast_snr(CLQ_LAYOUT_ROWS, 400), snr, 1e-5);
        assert_float_equal(cast_snr(CLQ_LAYOUT_SWIZZLED, 5000), snr, 1e-5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(parts_of_rows_give_the_same_bytes),
        scratch_test(a_huge_row_is_cut),
        scratch_test(a_tensor_has_one_error),
    };
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference"), &context, &test_error));
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    clq_context_destroy(context);
    return failures;
}
