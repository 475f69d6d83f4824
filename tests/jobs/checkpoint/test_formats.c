/* What is stored for each scheme, and that it is read back. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "reference/floats.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE
#define LAYER "model.layers.0.mlp.down_proj"
#define OUT "out/model.safetensors"
#define ONE 0x3F80 /* in bf16 */

enum {
    ROWS = 256,
    COLUMNS = 384
};

static void assert_stored(const char *name, const char *dtype, uint64_t rows, uint64_t columns, const void *bytes)
{
    const test_tensor tensor = read_tensor(OUT, name);
    assert_string_equal(tensor.dtype, dtype);
    assert_int_equal(tensor.rank, columns ? 2 : 1);
    assert_int_equal(tensor.shape[0], rows);
    assert_int_equal(tensor.shape[1], columns);
    assert_memory_equal(tensor.data, bytes, tensor.bytes);
}

static float stored_number(const char *path, const char *name)
{
    return *(const float *)read_tensor(path, name).data;
}

static void assert_config(const char *format, const char *weights, const char *activations)
{
    clqi_text text = {0};
    clqi_text_append(&text, "{'group_0': {'targets': ['Linear'], 'format': '%s', 'weights': {'dynamic': false, %s}, ",
                     format, weights);
    clqi_text_append(&text, "'input_activations': %s}}", activations);
    for (char *quote = strchr(text.chars, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    json_t *expected = parse_json(text.chars), *config = read_json("out/config.json");
    const json_t *quantization = json_object_get(config, "quantization_config");
    assert_string_equal(json_string_value(json_object_get(quantization, "format")), format);
    assert_true(json_equal(json_object_get(quantization, "config_groups"), expected));
    json_decref(expected);
    json_decref(config);
}

typedef struct format_case {
    const char *arguments;
    clq_quantize_options options;
    struct {
        const char *name, *dtype;
        uint64_t columns;
    } codes;
    struct {
        const char *dtype;
        uint64_t rows, columns;
    } scales;
    const char *format, *weights, *activations;
} format_case;

#define FLOAT(bits) "'num_bits': " #bits ", 'type': 'float', 'symmetric': true, "
#define INTEGER(bits) "'num_bits': " #bits ", 'type': 'int', 'symmetric': true, "
#define MX "'strategy': 'group', 'group_size': 32, 'scale_dtype': 'torch.uint8'"
#define GROUPS "'strategy': 'group', 'group_size': 128"

// clang-format off
static const format_case cases[] = {
    {"mxfp4", {.scheme = "mxfp4"}, {LAYER ".weight_packed", "U8", 192}, {"U8", 256, 12},
     "mxfp4-pack-quantized", FLOAT(4) MX, "null"},
    {"mxfp8 --scale-rule floor --activations dynamic", {.scheme = "mxfp8", .scale_rule = CLQ_RULE_FLOOR},
     {LAYER ".weight", "F8_E4M3", 384}, {"U8", 256, 12},
     "mxfp8-quantized", FLOAT(8) MX, "{'dynamic': true, " FLOAT(8) MX "}"},
    {"nvfp4", {.scheme = "nvfp4"}, {LAYER ".weight_packed", "U8", 192}, {"F8_E4M3", 256, 24}, "nvfp4-pack-quantized",
     FLOAT(4) "'strategy': 'tensor_group', 'group_size': 16, 'scale_dtype': 'torch.float8_e4m3fn'", "null"},
    {"fp8", {.scheme = "fp8", .scale_dtype = CLQ_BF16}, {LAYER ".weight", "F8_E4M3", 384}, {"BF16", 256, 1},
     "float-quantized", FLOAT(8) "'strategy': 'channel'", "{'dynamic': true, " FLOAT(8) "'strategy': 'token'}"},
    {"fp8-block", {.scheme = "fp8-block", .scale_dtype = CLQ_BF16}, {LAYER ".weight", "F8_E4M3", 384}, {"BF16", 2, 3},
     "float-quantized", FLOAT(8) "'strategy': 'block', 'block_structure': [128, 128]",
     "{'dynamic': true, " FLOAT(8) GROUPS "}"},
    {"int8", {.scheme = "int8", .scale_dtype = CLQ_BF16, .biased_codes = true}, {LAYER ".weight_packed", "I32", 96},
     {"BF16", 256, 1}, "pack-quantized", INTEGER(8) "'strategy': 'channel'", "null"},
    {"int8 --activations dynamic", {.scheme = "int8", .scale_dtype = CLQ_BF16}, {LAYER ".weight", "I8", 384},
     {"BF16", 256, 1}, "int-quantized", INTEGER(8) "'strategy': 'channel'",
     "{'dynamic': true, " INTEGER(8) "'strategy': 'token'}"},
    {"int4", {.scheme = "int4", .scale_dtype = CLQ_BF16, .biased_codes = true}, {LAYER ".weight_packed", "I32", 48},
     {"BF16", 256, 3}, "pack-quantized", INTEGER(4) GROUPS, "null"},
    {"int4 --asymmetric", {.scheme = "int4", .scale_dtype = CLQ_BF16, .asymmetric = true},
     {LAYER ".weight_packed", "I32", 48}, {"BF16", 256, 3}, "pack-quantized",
     "'num_bits': 4, 'type': 'int', 'symmetric': false, 'zp_dtype': 'torch.int8', " GROUPS, "null"},
};
// clang-format on

/* It is 448 * 6 over the amax, rounded down to a bf16 value. */
static float global_scale_of(const clq_tensor *weights)
{
    uint32_t amax = 0;
    for (size_t i = 0; i < weights->shape[0] * weights->shape[1]; i++)
        amax = (uint32_t)clqi_max(amax, ((const uint16_t *)weights->data)[i] & 0x7FFFU);
    return clqi_f32_from_bits(clqi_f32_bits(2688 / clqi_f32_from_bits(amax << 16)) & 0xFFFF0000);
}

static void check_case(const format_case *test, clq_context *context, const clq_tensor *weights)
{
    assert_runs(QUANTIZE "model -o out --force --tile-bytes 10000 --scheme %s", test->arguments);
    clq_quantize_options options = test->options;
    options.size = sizeof options;
    if (strcmp(options.scheme, "nvfp4") == 0) {
        options.global_scale = global_scale_of(weights);
        assert_true(stored_number(OUT, LAYER ".weight_global_scale") == options.global_scale);
    }
    clq_quantized whole;
    assert_ok(clq_quantized_describe(weights, &options, &whole, &test_error));
    assert_ok(clq_quantized_allocate(&whole, &test_error));
    assert_ok(clq_quantize(context, weights, NULL, &whole, &test_error));
    assert_stored(test->codes.name, test->codes.dtype, ROWS, test->codes.columns, whole.codes.data);
    assert_stored(LAYER ".weight_scale", test->scales.dtype, test->scales.rows, test->scales.columns,
                  whole.scales.data);
    if (strcmp(test->codes.dtype, "I32") == 0)
        assert_stored(LAYER ".weight_shape", "I64", 2, 0, (const int64_t[]){ROWS, COLUMNS});
    assert_config(test->format, test->weights, test->activations);

    clq_tensor expected = *weights;
    expected.data = free_after_test(malloc(clq_tensor_bytes(weights)));
    assert_ok(clq_dequantize(context, &whole, &expected, &test_error));
    const clq_dequantize_checkpoint_options *in_small_tiles =
        CLQ_DEQUANTIZE_CHECKPOINT_OPTIONS(.force = true, .tile_bytes = 7000);
    assert_ok(clq_dequantize_checkpoint(context, "out", "plain", in_small_tiles, NULL, &test_error));
    assert_memory_equal(read_tensor("plain/model.safetensors", LAYER ".weight").data, expected.data,
                        clq_tensor_bytes(weights));
    assert_false(has_tensor("plain/model.safetensors", LAYER ".weight_scale"));
    assert_null(strstr(read_file("plain/config.json", NULL), "quantization_config"));
    clq_quantized_free(&whole);
}

static void tiles_give_what_the_whole_tensor_gives(void **state)
{
    (void)state;
    WRITE_MODEL("model", LLAMA_CONFIG, MATRIX(LAYER, ROWS, COLUMNS));
    void *values = (void *)read_tensor("model/model.safetensors", LAYER ".weight").data;
    const clq_tensor weights = {.dtype = CLQ_BF16, .rank = 2, .shape = {ROWS, COLUMNS}, .data = values};
    clq_context *context = open_reference();
    for (size_t i = 0; i < CLQI_COUNT(cases); i++)
        check_case(&cases[i], context, &weights);
    clq_context_destroy(context);
}

static void packs_int8_rows_into_whole_words(void **state)
{
    (void)state;
    const float values[] = {127, -1, 0, 2, -127, 1, 2, 3, 4, 127};
    WRITE_MODEL("model", "{\"dtype\": \"float32\"}", {LAYER ".weight", "F32", 2, {2, 5}, .data = values});
    assert_runs(QUANTIZE "model -o out --scheme int8");
    assert_stored(LAYER ".weight_packed", "I32", 2, 2, (const uint32_t[]){0x82807FFF, 0x01, 0x84838281, 0xFF});
    assert_runs("dequantize out -o plain" ON_QUICK_DEVICE);
    assert_memory_equal(read_tensor("plain/model.safetensors", LAYER ".weight").data, values, sizeof values);
}

static void packs_zero_points_down_the_rows(void **state)
{
    (void)state;
    float values[10][32] = {0};
    for (int row = 0; row < 10; row++) {
        values[row][0] = (float)-row;
        values[row][1] = (float)(15 - row);
    }
    WRITE_MODEL("model", "{}", {LAYER ".weight", "F32", 2, {10, 32}, .data = values});
    assert_runs(QUANTIZE "model -o out --scheme int4 --asymmetric --tile-bytes 1");
    assert_stored(LAYER ".weight_zero_point", "I32", 2, 1, (const uint32_t[]){0x76543210, 0x98});
}

static void fused_layers_share_a_global_scale_across_shards(void **state)
{
    (void)state;
    static const uint16_t values[4][32] = {{ONE}, {[31] = 0xC000}, {[20] = 0x4080}, {ONE}}; /* 1, -2, 4 and 1 */
    const test_tensor tensors[] = {
        {"layers.0.q_proj.weight", "BF16", 2, {2, 16}, .data = values[0]},
        {"layers.0.k_proj.weight", "BF16", 2, {2, 16}, .data = values[1]},
        {"layers.0.v_proj.weight", "BF16", 2, {2, 16}, .data = values[2]},
        {"layers.0.down_proj.weight", "BF16", 2, {2, 16}, .data = values[3]},
        {"layers.1.q_proj.weight", "BF16", 2, {2, 16}, .data = values[1]},
    };
    write_sharded_model("model", LLAMA_CONFIG, tensors, CLQI_COUNT(tensors), 2);
    assert_runs(QUANTIZE "model -o out --scheme nvfp4 --tile-bytes 1");
    const char *first = "out/model-00001-of-00002.safetensors", *second = "out/model-00002-of-00002.safetensors";
    assert_true(stored_number(first, "layers.0.q_proj.weight_global_scale") == 672);
    assert_true(stored_number(second, "layers.0.k_proj.weight_global_scale") == 672);
    assert_true(stored_number(first, "layers.0.v_proj.weight_global_scale") == 672);
    assert_true(stored_number(second, "layers.0.down_proj.weight_global_scale") == 2688);
    assert_true(stored_number(first, "layers.1.q_proj.weight_global_scale") == 1344);
}

static void reads_fp8_blocks_whose_scales_are_in_another_shard(void **state)
{
    (void)state;
    static uint8_t ones[130][256];
    memset(ones, 0x38, sizeof ones);
    const float scales[] = {0.5F, 2, 4, 8};
    const test_tensor tensors[] = {
        {LAYER ".weight", "F8_E4M3", 2, {130, 256}, .data = ones},
        {LAYER ".weight_scale_inv", "F32", 2, {2, 2}, .data = scales},
        {"model.layers.0.self_attn.k_scale", "F32", .rank = 0},
    };
    write_sharded_model("model",
                        "{\"quantization_config\": {\"quant_method\": \"fp8\", \"weight_block_size\": [128, 128]}}",
                        tensors, 3, 2);
    assert_runs(QUANTIZE "model -o out --scheme mxfp4 --tile-bytes 1");
    assert_int_equal(run_shell("grep -rE 'scale_inv|k_scale\"|weight_block_size' out").status, 1);
    assert_runs("dequantize out -o plain --dtype f32" ON_QUICK_DEVICE);
    const float *values = read_tensor("plain/model-00001-of-00002.safetensors", LAYER ".weight").data;
    for (size_t i = 0; i < sizeof ones; i++)
        assert_true(values[i] == scales[i / 256 / 128 * 2 + i % 256 / 128]);
}

static void converts_its_own_output_without_a_float_copy(void **state)
{
    (void)state;
    write_llama("model", 128);
    assert_runs(QUANTIZE "model -o first --scheme mxfp8");
    assert_runs("dequantize first -o plain" ON_QUICK_DEVICE); /* exact: bf16 holds every MXFP8 value */
    assert_runs(QUANTIZE "first -o direct --scheme int4 --ignore o_proj");
    assert_runs(QUANTIZE "plain -o indirect --scheme int4 --ignore o_proj");
    assert_same_folder("direct", "indirect");
}

static void writes_static_input_scales(void **state)
{
    (void)state;
    WRITE_MODEL("model", LLAMA_CONFIG, MATRIX("language_model.model.layers.0.gate_proj", 4, 32),
                MATRIX("language_model.model.layers.0.up_proj", 4, 32), MATRIX("model.layers.0.down_proj", 4, 32));
    write_text("table.json", "{\"version\": 1, \"tensors\": {"
                             "\"model.language_model.layers.0.gate_proj\": {\"scale\": 1, \"low\": -7, \"high\": 1},"
                             "\"model.language_model.layers.0.up_proj\": {\"scale\": 1, \"low\": -1, \"high\": 2},"
                             "\"model.layers.0.down_proj\": {\"scale\": 1, \"low\": 0, \"high\": 0}}}");
    assert_runs(QUANTIZE "model -o out --scheme fp8,int8,nvfp4 --activations table.json");
    const char *up = "language_model.model.layers.0.up_proj.input_scale";
    assert_true(stored_number("out/fp8/model.safetensors", up) == 7.0F / 448);
    assert_true(stored_number("out/int8/model.safetensors", up) == 7.0F / 127);
    assert_true(stored_number("out/fp8/model.safetensors", "model.layers.0.down_proj.input_scale") == 1);
    assert_true(stored_number("out/nvfp4/model.safetensors",
                              "language_model.model.layers.0.up_proj.input_global_scale") == 384);
    assert_runs(QUANTIZE "model -o out --force --scheme int8 --activations table.json");
    assert_config("int-quantized", INTEGER(8) "'strategy': 'channel'",
                  "{'dynamic': false, " INTEGER(8) "'strategy': 'tensor'}");

    assert_int_equal(run_shell("sed s/-7/-14/ table.json > wider.json").status, 0);
    assert_runs(QUANTIZE "model -o wider --scheme int8 --activations wider.json");
    const command_result differences = run_clquant("compare out wider --exact");
    assert_int_equal(differences.status, 1);
    assert_contains(differences.out, up);
    assert_runs("compare model out --min-snr 30");

    write_llama("llama", 32);
    assert_exits(1, "no range for 14 of the layers: model.layers.",
                 QUANTIZE "llama -o no --scheme fp8 --activations table.json");
    assert_exits(2, "--activations TABLE.json", QUANTIZE "llama -o no --scheme nvfp4 --activations dynamic");
    assert_exits(0, "int4 has no dynamic activations", QUANTIZE "llama -o yes --scheme int4 --activations dynamic");
}

static void several_schemes_give_what_each_gives_alone(void **state)
{
    (void)state;
    write_llama("model", 128);
    const command_result result = assert_runs(QUANTIZE "model -o all --scheme mxfp4,nvfp4,fp8-block --tile-bytes 9000");
    assert_contains(result.out, "\n\nscheme ");
    assert_contains(result.out, "signal to noise  worst tensor");
    assert_int_equal(count_entries("all"), 3);
    assert_int_equal(run_shell("for s in mxfp4 nvfp4 fp8-block; do $CLQUANT " QUANTIZE "model -o each/$s --scheme $s; "
                               "done")
                         .status,
                     0);
    assert_same_folder("all", "each");
    assert_runs(QUANTIZE "model -o all --scheme mxfp4,int8 --force");
}

static double number_at(const json_t *object, const char *key)
{
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static void reports_the_worst_tensor_first(void **state)
{
    (void)state;
    /* With a scale of 1 from the 127, the 0.5 rounds to 0. */
    const float exact[] = {127, 1}, lossy[] = {127, 0.5F};
    WRITE_MODEL("model", "{}", {"layers.0.exact.weight", "F32", 2, {1, 2}, .data = exact},
                {"layers.0.lossy.weight", "F32", 2, {1, 2}, .data = lossy},
                {"layers.0.gaussian.weight", "F32", 2, .shape = {1024, 512}}, {"norm.weight", "F32", 1, .shape = {2}});
    assert_runs(QUANTIZE "model -o out --scheme int8 --verify all --report out/report.json");
    json_t *all = read_json("out/report.json");
    json_t *sampled = parse_json(assert_runs(QUANTIZE "model -o again --scheme int8 --json").out);
    const json_t *output = json_array_get(json_object_get(all, "outputs"), 0),
                 *tensors = json_object_get(output, "tensors");
    static const char *const order[] = {"gaussian", "lossy", "exact", "norm"};
    for (size_t i = 0; i < CLQI_COUNT(order); i++)
        assert_contains(json_string_value(json_object_get(json_array_get(tensors, i), "name")), order[i]);
    assert_true(fabs(number_at(json_array_get(tensors, 1), "snr_db") - 10 * log10(16129.25 / 0.25)) < 1e-3);
    const json_t *estimate = json_array_get(json_object_get(sampled, "outputs"), 0);
    assert_true(json_is_true(json_object_get(estimate, "snr_is_sampled")));
    assert_true(fabs(number_at(estimate, "snr_db") - number_at(output, "snr_db")) < 0.5);
    json_decref(all);
    json_decref(sampled);
}

static void a_dry_run_gives_the_size_and_writes_nothing(void **state)
{
    (void)state;
    write_llama("model", 64);
    assert_contains(assert_runs("quantize model -o out --scheme int4 --dry-run").out,
                    "model.layers.*.mlp.up_proj.weight (2)");
    json_t *plan = parse_json(assert_runs("quantize model --scheme int4 --dry-run --json").out);
    assert_int_equal(count_entries("."), 1);
    assert_runs(QUANTIZE "model -o out --scheme int4");
    assert_true(number_at(json_array_get(json_object_get(plan, "outputs"), 0), "output_bytes") ==
                strtod(run_shell("cat out/*.safetensors | wc -c").out, NULL));
    json_decref(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(tiles_give_what_the_whole_tensor_gives),
        scratch_test(packs_int8_rows_into_whole_words),
        scratch_test(packs_zero_points_down_the_rows),
        scratch_test(fused_layers_share_a_global_scale_across_shards),
        scratch_test(reads_fp8_blocks_whose_scales_are_in_another_shard),
        scratch_test(converts_its_own_output_without_a_float_copy),
        scratch_test(writes_static_input_scales),
        scratch_test(several_schemes_give_what_each_gives_alone),
        scratch_test(reports_the_worst_tensor_first),
        scratch_test(a_dry_run_gives_the_size_and_writes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
