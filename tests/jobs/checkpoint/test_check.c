/* `clquant check` on small checkpoints with one fault each. `./dev vllm` and `./dev makers` hold it against real tools.
 */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "support/models.h"

#define ATTENTION "model.layers.0.self_attn."
#define MLP "model.layers.0.mlp."
#define MODULE MLP "down_proj"
#define PART(module, name, dtype, rows, columns, values)             \
    {                                                                \
        module "." name, dtype, 2, {rows, columns}, .data = (values) \
    }
#define SCALAR(module, name, value)                      \
    {                                                    \
        module "." name, "F32", 1, {1}, .data = &(float) \
        {                                                \
            value                                        \
        }                                                \
    }

#define FP8(module) PART(module, "weight", "F8_E4M3", 64, 64, NULL), PART(module, "weight_scale", "BF16", 64, 1, NULL)
#define NVFP4(module, global)                                                                                \
    PART(module, "weight_packed", "U8", 64, 32, NULL), PART(module, "weight_scale", "F8_E4M3", 64, 4, NULL), \
        SCALAR(module, "weight_global_scale", global)
#define INT4(module, rows, groups, stated_columns)                                                                  \
    PART(module, "weight_packed", "I32", rows, 24, NULL), PART(module, "weight_scale", "BF16", rows, groups, NULL), \
    {                                                                                                               \
        module ".weight_shape", "I64", 1, {2}, .data = (const int64_t[])                                            \
        {                                                                                                           \
            rows, stated_columns                                                                                    \
        }                                                                                                           \
    }

#define GROUP(targets, format, weights, more) \
    "{'targets': [" targets "], 'format': '" format "', 'weights': {" weights "}" more "}"
#define BY_TOKEN ", 'input_activations': {'type': 'float', 'strategy': 'token', 'dynamic': true}"
#define FP8_GROUP(targets, more) \
    GROUP(targets, "float-quantized", "'num_bits': 8, 'type': 'float', 'strategy': 'channel'", more)
#define INT4_GROUP(targets, size) GROUP(targets, "pack-quantized", "'num_bits': 4, 'group_size': " #size, "")
#define NVFP4_GROUP(targets)               \
    GROUP(targets, "nvfp4-pack-quantized", \
          "'num_bits': 4, 'type': 'float', 'strategy': 'tensor_group', 'group_size': 16", "")
#define ONLY(group) "'config_groups': {'a': " group "}"
#define LINEAR "'Linear'"
#define ALL "transformers-4 transformers-5 vllm"

/* `fields` are those of the quantization_config, with single quotes. */
static const char *config_of(const char *model_type, const char *fields)
{
    clqi_text text = {0};
    clqi_text_append(
        &text, "{'model_type': '%s', 'dtype': 'bfloat16', 'num_hidden_layers': 2, 'quantization_config': ", model_type);
    clqi_text_append(&text, "{'quant_method': 'compressed-tensors', 'quantization_status': 'compressed', %s}}", fields);
    for (char *quote = strchr(text.chars, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return free_after_test(strdup(text.chars));
}

#define WRITE(model_type, fields, ...) WRITE_MODEL("model", config_of(model_type, fields), __VA_ARGS__)

/* The errors and warnings, each as "SEVERITY RULE LOADER...; ". */
static const char *faults(void)
{
    clq_check_report *report = NULL;
    assert_ok(clq_check("model", NULL, &report, &test_error));
    clqi_text text = {0};
    const clq_check_finding *finding = NULL;
    for (size_t i = 0; (finding = clq_check_report_finding(report, i)) && finding->severity > CLQ_SEVERITY_NOTE; i++) {
        clqi_text_append(&text, "%s%s %s", i ? "; " : "", clq_severity_name(finding->severity), finding->rule);
        for (const char *const *loader = finding->loaders; *loader; loader++)
            clqi_text_append(&text, " %s", *loader);
    }
    clq_check_report_destroy(report);
    return free_after_test(strdup(text.chars));
}

#define assert_faults(expected) assert_string_equal(faults(), expected)

static void passes_what_clquant_writes(void **state)
{
    (void)state;
    write_llama("original", 128);
    assert_exits(1, "nothing to check", "check original");
    for (size_t i = 0; clq_checkpoint_scheme_at(i); i++) {
        const command_result written =
            assert_runs("quantize original -o model --force --scheme %s --ignore layers.0.mlp "
                        "--layer-scheme o_proj=int8" ON_QUICK_DEVICE,
                        clq_checkpoint_scheme_at(i));
        const bool is_narrowest = strcmp(clq_checkpoint_scheme_at(i), "int2") == 0;
        const bool crosses_words = strpbrk(clq_checkpoint_scheme_at(i), "3567") != NULL;
        assert_int_equal(strstr(written.err, "vllm") != NULL, is_narrowest || crosses_words);
        assert_faults(crosses_words  ? "warning bit-stream transformers-4; warning kernel vllm"
                      : is_narrowest ? "warning kernel vllm"
                                     : "");
    }
}

static void finds_missing_and_misshapen_tensors(void **state)
{
    (void)state;
    WRITE("llama", ONLY(INT4_GROUP(LINEAR, 64)), INT4(MODULE, 64, 3, 192));
    assert_faults("");
    WRITE("llama", ONLY(INT4_GROUP(LINEAR, 32)), INT4(MODULE, 64, 3, 192));
    assert_faults("error wrong-tensor " ALL);
    WRITE("llama", ONLY(INT4_GROUP(LINEAR, 128)), INT4(MODULE, 64, 2, 192));
    assert_faults("error short-group " ALL);
    WRITE("llama", ONLY(INT4_GROUP(LINEAR, 64)), INT4(MODULE, 64, 3, 96));
    assert_faults("error wrong-shape transformers-4 transformers-5");
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, "")), PART(MODULE, "weight", "F8_E4M3", 64, 64, NULL));
    assert_faults("error missing-tensor " ALL);
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, ", 'input_activations': {'type': 'float'}")), FP8(MODULE));
    assert_faults("error missing-tensor " ALL);
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, "")), FP8(MODULE), SCALAR(MODULE, "activation_scale", 1));
    assert_faults("error unused-tensor vllm; warning unused-tensor transformers-4 transformers-5");
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, "")) ", 'kv_cache_scheme': {'type': 'int'}", FP8(ATTENTION "q_proj"));
    assert_faults("error cache-scheme vllm; error missing-cache-scale " ALL);
}

static void finds_patterns_that_match_too_much_or_nothing(void **state)
{
    (void)state;
    WRITE("llama4", ONLY(FP8_GROUP(LINEAR, "")) ", 'ignore': ['re:(.*[.])?layers.0.self_attn.o_proj$']",
          FP8("language_model." ATTENTION "o_proj"), MATRIX("vision_model." ATTENTION "o_proj", 8, 8));
    assert_faults("error not-targeted " ALL);
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, "")), FP8(MODULE), MATRIX(ATTENTION "o_proj", 8, 8));
    assert_faults("error not-quantized " ALL);
    WRITE("llama", ONLY(FP8_GROUP("'re:.*donw_proj'", "")), FP8(MODULE));
    assert_faults("error not-targeted " ALL "; warning matches-nothing " ALL);
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, "")), FP8("lm_head"));
    assert_faults("error not-targeted vllm");
    WRITE("llama', 'architectures': ['LlamaForCausalLM'], 'other': '", ONLY(FP8_GROUP(LINEAR, "")), FP8(MODULE));
    assert_faults("error not-quantized transformers-4 transformers-5");
    WRITE("whisper", ONLY(FP8_GROUP(LINEAR, "")) ", 'ignore': ['re:.*layers.0.fc1$']",
          MATRIX("model.encoder.layers.0.fc1", 8, 8), FP8("model.encoder.layers.0.fc2"));
    assert_faults("error not-quantized vllm");
}

/* vLLM takes the first target that matches. transformers prefers a name to an expression. */
static void knows_each_loaders_order_of_targets(void **state)
{
    (void)state;
    WRITE("llama", "'config_groups': {'a': " INT4_GROUP("'re:.*_proj'", 64) ", 'b': " FP8_GROUP("'" MODULE "'", "") "}",
          FP8(MODULE));
    assert_faults("error missing-tensor vllm");
}

static void finds_what_vllm_cannot_fuse_or_run(void **state)
{
    (void)state;
    WRITE("llama", ONLY(NVFP4_GROUP(LINEAR)), NVFP4(MLP "gate_proj", 2), NVFP4(MLP "up_proj", 2));
    assert_faults("");
    WRITE("llama", ONLY(NVFP4_GROUP(LINEAR)), NVFP4(MLP "gate_proj", 2), NVFP4(MLP "up_proj", 3));
    assert_faults("error fused-global-scale vllm");
    assert_runs("check model --headers-only");
    WRITE("llama", ONLY(FP8_GROUP("'re:.*q_proj'", "")), FP8(ATTENTION "q_proj"), MATRIX(ATTENTION "k_proj", 8, 8));
    assert_faults("error fused-set vllm");
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, "")), FP8(ATTENTION "indexer.weights_proj"));
    assert_faults("error built-in-floats vllm");
    WRITE("llama", ONLY(INT4_GROUP(LINEAR, 16)), INT4(MODULE, 64, 12, 192));
    assert_faults("warning kernel vllm");
    WRITE("llama", ONLY(INT4_GROUP(LINEAR, 64)), INT4(MODULE, 48, 3, 192));
    assert_contains(assert_runs("check model").out, "note [kernel-shape] in vllm");
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, "")), FP8(MODULE), FP8("model.layers.2.mlp.down_proj"));
    assert_faults("warning draft vllm");
}

static void finds_experts_that_a_loader_does_not_take(void **state)
{
    (void)state;
    WRITE("qwen3_moe", ONLY(FP8_GROUP(LINEAR, BY_TOKEN)), FP8(MLP "experts.0.down_proj"));
    assert_faults("");
    WRITE("qwen3_moe", ONLY(FP8_GROUP(LINEAR, "")), FP8(MLP "experts.0.down_proj"));
    assert_faults("error expert-scheme vllm");
    WRITE("qwen3_moe", ONLY(NVFP4_GROUP(LINEAR)), NVFP4(MLP "experts.0.down_proj", 1));
    assert_faults("error fused-experts transformers-5");
    WRITE("qwen3_moe", ONLY(FP8_GROUP(LINEAR, BY_TOKEN)), FP8(ATTENTION "o_proj"),
          {MLP "experts.down_proj", "BF16", 3, .shape = {2, 8, 8}});
    assert_faults("error not-quantized vllm");
}

static void finds_bad_scales(void **state)
{
    (void)state;
    float scales[64] = {-1, 0, 2};
    const test_tensor parts[] = {PART(MODULE, "weight", "F8_E4M3", 64, 64, NULL),
                                 PART(MODULE, "weight_scale", "F32", 64, 1, scales)};
    write_model("model", config_of("llama", ONLY(FP8_GROUP(LINEAR, ""))), parts, 2);
    assert_faults("");
    scales[63] = INFINITY;
    write_model("model", config_of("llama", ONLY(FP8_GROUP(LINEAR, ""))), parts, 2);
    assert_faults("error scale-not-finite " ALL);
    WRITE("llama", ONLY(NVFP4_GROUP(LINEAR)), NVFP4(MODULE, 0));
    assert_faults("error scale-not-positive " ALL);
    static const struct {
        uint8_t byte;
        const char *faults;
    } cases[] = {{0x7E, ""}, {0x7F, "error scale-not-finite " ALL}, {0xB8, "error scale-not-positive vllm"}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const uint8_t bytes[256] = {[255] = cases[i].byte};
        WRITE("llama", ONLY(NVFP4_GROUP(LINEAR)), PART(MODULE, "weight_packed", "U8", 64, 32, NULL),
              PART(MODULE, "weight_scale", "F8_E4M3", 64, 4, bytes), SCALAR(MODULE, "weight_global_scale", 1));
        assert_faults(cases[i].faults);
    }
}

static void finds_a_wrong_config(void **state)
{
    (void)state;
    static const char *const wrong[] = {
        ONLY(GROUP(LINEAR, "float-quantized", "'type': 'float', 'bits': 8", "")),
        ONLY(GROUP(LINEAR, "float-quantized", "'type': 'float', 'strategy': 'group'", "")),
        ONLY(GROUP(LINEAR, "float-quantized", "'type': 'float', 'strategy': 'block', 'block_structure': [0, 8]", "")),
        ONLY(FP8_GROUP("'re:(('", "")),
        ONLY(FP8_GROUP("7", "")),
        ONLY(FP8_GROUP(LINEAR, "")) ", 'ignore': 'lm_head'",
    };
    for (size_t i = 0; i < sizeof wrong / sizeof wrong[0]; i++) {
        WRITE("llama", wrong[i], FP8(MODULE));
        assert_faults("error config " ALL);
    }
    WRITE_MODEL("model", LLAMA_CONFIG, FP8(MODULE));
    assert_faults("error config " ALL);
    WRITE_MODEL("model", "{\"quantization_config\": {\"quant_method\": \"awq\"}}", FP8(MODULE));
    assert_exits(1, "model: it is quantized with awq", "check model");
}

static void the_command_reports_and_exits(void **state)
{
    (void)state;
    WRITE("llama", ONLY(FP8_GROUP(LINEAR, "")), FP8(MLP "up_proj"), SCALAR(MLP "up_proj", "activation_scale", 1),
          FP8(MODULE), SCALAR(MODULE, "activation_scale", 1));
    const char *shown = assert_exits(1, "does not pass", "check model").out;
    assert_contains(shown, "error [unused-tensor] in vllm: " MLP);
    assert_contains(shown, " and 1 more\n");
    assert_contains(shown, "vllm            fails or computes wrongly\n");
    assert_exits(1, "does not pass", "check model --loader transformers-5 --strict");
    assert_exits(2, "transformers-4, transformers-5, vllm", "check model --loader sglang");
    json_t *report = parse_json(assert_runs("check model --loader transformers-5 --json").out);
    json_t *loaders = parse_json("[{\"name\": \"transformers-5\", \"loads\": true, \"severity\": \"warning\"}]");
    assert_true(json_equal(json_object_get(report, "loaders"), loaders));
    const json_t *finding = json_array_get(json_object_get(report, "findings"), 0);
    assert_int_equal(json_integer_value(json_object_get(finding, "count")), 2);
    json_decref(report);
    json_decref(loaders);
}

static void a_head_has_no_blocks(void **state)
{
    (void)state;
    WRITE("llama",
          ONLY(GROUP("'lm_head'", "float-quantized",
                     "'type': 'float', 'strategy': 'block', 'block_structure': [32, 64]", "")),
          PART("lm_head", "weight", "F8_E4M3", 64, 64, NULL), PART("lm_head", "weight_scale", "F32", 2, 1, NULL));
    assert_faults("error scheme vllm");
    WRITE_MODEL("original", LLAMA_CONFIG, MATRIX(MODULE, 128, 128), MATRIX("lm_head", 256, 128));
    assert_runs("quantize original -o whole --scheme fp8-block --include lm_head" ON_QUICK_DEVICE);
    assert_int_equal(read_tensor("whole/model.safetensors", "lm_head.weight_scale").shape[0], 256);
    assert_int_equal(read_tensor("whole/model.safetensors", MODULE ".weight_scale").shape[0], 1);
    assert_runs("check whole --strict");
}

static void quantize_warns_before_it_writes(void **state)
{
    (void)state;
    WRITE_MODEL("model", "{\"model_type\": \"qwen3_moe\"}", MATRIX(MLP "experts.0.down_proj", 64, 64));
    assert_contains(assert_runs("quantize model --dry-run --scheme fp8 --activations none" ON_QUICK_DEVICE).err,
                    "in vllm: '" MLP "experts.0.down_proj': there is no method for these experts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(passes_what_clquant_writes),
        scratch_test(finds_missing_and_misshapen_tensors),
        scratch_test(finds_patterns_that_match_too_much_or_nothing),
        scratch_test(knows_each_loaders_order_of_targets),
        scratch_test(finds_what_vllm_cannot_fuse_or_run),
        scratch_test(finds_experts_that_a_loader_does_not_take),
        scratch_test(finds_bad_scales),
        scratch_test(finds_a_wrong_config),
        scratch_test(the_command_reports_and_exits),
        scratch_test(a_head_has_no_blocks),
        scratch_test(quantize_warns_before_it_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
