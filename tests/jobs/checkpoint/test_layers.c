/* Which layers are quantized, and what the config says of the rest. */
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "model/pattern.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE "model -o out --force "
#define OUT "out/model.safetensors"

/* Each module's name, after a '+' if it is to be quantized and a '-' if it is to be listed. */
#define MODULES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void write_modules(const char *config, const char *const *modules)
{
    test_tensor tensors[64];
    size_t count = 0;
    for (; modules[count]; count++) {
        clqi_text name = {0};
        clqi_text_append(&name, "%s.weight", modules[count] + 1);
        tensors[count] = (test_tensor){free_after_test(strdup(name.chars)), "BF16", 2, .shape = {4, 32}};
    }
    write_model("model", config, tensors, count);
}

static void assert_outcomes(const char *const *modules)
{
    for (; *modules; modules++) {
        const bool is_wanted = **modules == '+';
        if (is_quantized("out", *modules + 1) != is_wanted || is_ignored("out", *modules + 1) == is_wanted)
            fail_msg("%s", *modules);
    }
}

static command_result check_modules(const char *options, const char *const *modules)
{
    write_modules(LLAMA_CONFIG, modules);
    const command_result result = assert_runs(QUANTIZE "--scheme mxfp4 %s", options);
    assert_outcomes(modules);
    return result;
}

static void knows_what_to_leave_alone(void **state)
{
    (void)state;
    const command_result result = check_modules(
        "",
        MODULES("+model.layers.0.mlp.gate_proj", "+model.layers.0.mlp.gate_up_proj", "+model.layers.0.mlp.experts.0.w1",
                "+model.layers.0.mlp.shared_expert.down_proj", "+encoder.layer.11.output.dense",
                "+transformer.h.0.attn.c_proj", "+encoder.block.0.layer.0.SelfAttention.q", "-model.embed_tokens",
                "-transformer.wte", "-shared", "-lm_head", "-classifier", "-pooler.dense", "-project_in",
                "-encoder.block.0.layer.0.SelfAttention.relative_attention_bias", "-model.layers.61.embed_tokens",
                "-model.layers.0.self_attn.q_norm", "-model.layers.0.mlp.gate", "-model.layers.0.mlp.router.layer",
                "-model.layers.0.mlp.shared_expert_gate", "-model.layers.61.shared_head.head", "-mtp.layers.0.fc",
                "-vision_tower.encoder.layers.0.mlp.gate_proj", "-visual.blocks.0.attn.qkv",
                "-audio_tower.layers.0.fc1", "-codec_model.layers.0.fc1", "-block.0.global_relative_attention_bias",
                "-multi_modal_projector.layers.0.linear"));
    assert_string_equal(result.err, "");
    assert_contains(result.out, "Left alone (expert router): 3 tensors");
    assert_contains(result.out, "project_in.weight");
}

static void lists_layers_by_the_names_they_get_when_loaded(void **state)
{
    (void)state;
    check_modules("--ignore 're:language_model.model.layers.1.mlp'",
                  MODULES("+language_model.model.layers.0.mlp.fc1", "-language_model.model.layers.1.mlp.fc1",
                          "+language_model.model.layers.11.other", "+decoder.layers.1.mlp.fc1",
                          "-vision_tower.encoder.layers.0.mlp.fc1", "-language_model.model.layers.0.mlp.gate"));
    assert_false(is_ignored("out", "model.language_model.layers.0.mlp.fc1"));
    assert_false(is_ignored("out", "model.decoder.layers.1.mlp.fc1"));
    static const char *const loaded[] = {
        "model.language_model.layers.1.mlp.fc1",
        "model.vision_tower.encoder.layers.0.mlp.fc1",
        "model.vision_tower.blocks.0.renamed",
        "model.language_model.layers.0.mlp.gate",
        "lm_head",
        "language_model.lm_head",
        "cls.predictions.decoder",
    };
    for (size_t i = 0; i < CLQI_COUNT(loaded); i++)
        assert_true(is_ignored("out", loaded[i]));
}

static void ignored_layers_keep_their_bytes(void **state)
{
    (void)state;
    const command_result result = check_modules(
        "--ignore 're:mtp.*' --ignore 'layers.[12].a*' --ignore nothing",
        MODULES("+model.layers.0.a(b)", "-model.layers.1.a(b)", "+model.layers.12.a", "-mtp.layers.0.fc"));
    assert_contains(result.err, "'nothing' to ignore matches nothing");
    assert_null(strstr(result.err, "mtp"));
    assert_memory_equal(read_tensor(OUT, "mtp.layers.0.fc.weight").data,
                        read_tensor("model/model.safetensors", "mtp.layers.0.fc.weight").data, 4 * 32 * 2);
    assert_contains(read_file("out/config.json", NULL), "\"mtp.layers.0.fc\"");
}

static void relatives_of_an_ignored_layer_are_named_and_left_alone(void **state)
{
    (void)state;
    const command_result result = check_modules(
        "--ignore layers.0.attn.k_proj --ignore layers.0.mlp.experts.1.w2",
        MODULES("-layers.0.attn.q_proj", "-layers.0.attn.k_proj", "-layers.0.attn.v_proj", "+layers.0.attn.o_proj",
                "+layers.1.attn.k_proj", "-layers.0.mlp.experts.0.w1", "-layers.0.mlp.experts.0.w2",
                "-layers.0.mlp.experts.1.w2", "+layers.0.mlp.shared_experts.w2", "+layers.1.mlp.experts.1.w2"));
    assert_contains(result.err, "layers.0.attn.q_proj, layers.0.attn.v_proj, layers.0.mlp.experts.0.w1");
}

static void including_overrides_the_rules_except_for_embeddings(void **state)
{
    (void)state;
    const command_result result = check_modules(
        "--include '*' --ignore score", MODULES("+lm_head", "+visual.blocks.0.fc", "-model.embed_tokens", "-score"));
    assert_contains(result.err, "model.embed_tokens.weight is left alone although it is included");
    write_modules("{\"tie_word_embeddings\": true}", MODULES("-lm_head", "+layers.0.fc"));
    assert_runs(QUANTIZE "--scheme mxfp4 --include lm_head");
    assert_outcomes(MODULES("-lm_head", "+layers.0.fc"));
}

static void never_pads(void **state)
{
    (void)state;
    WRITE_MODEL("model", LLAMA_CONFIG, MATRIX("layers.0.a", 4, 192), MATRIX("layers.0.b", 128, 256),
                MATRIX("layers.0.gate_proj", 4, 40), MATRIX("layers.0.up_proj", 4, 32));
    assert_exits(0, "do not divide their shape: layers.0.gate_proj", QUANTIZE "--scheme int4 --ignore up_proj");
    assert_int_equal(read_tensor(OUT, "layers.0.b.weight_scale").shape[1], 256 / 64);
    assert_exits(0, "do not divide their shape: layers.0.a", QUANTIZE "--scheme int4 --group-size 128");
    assert_outcomes(MODULES("-layers.0.a", "+layers.0.b"));
    assert_runs(QUANTIZE "--scheme mxfp8");
    assert_outcomes(MODULES("+layers.0.a", "-layers.0.gate_proj", "-layers.0.up_proj"));
    assert_runs(QUANTIZE "--scheme fp8-block");
    assert_outcomes(MODULES("-layers.0.a", "+layers.0.b"));
    assert_exits(1, "nothing would be quantized to fp8-block", QUANTIZE "--scheme fp8-block --ignore b");
}

static void schemes_go_by_pattern(void **state)
{
    (void)state;
    write_modules(LLAMA_CONFIG, MODULES("+layers.0.q_proj", "+layers.0.k_proj", "+layers.0.o_proj", "+layers.0.fc"));
    assert_exits(0, "fuse them with: layers.0.q_proj",
                 QUANTIZE "--scheme mxfp4 --layer-scheme k_proj=fp8 --layer-scheme '[ko]_proj=int8'");
    assert_string_equal(read_tensor(OUT, "layers.0.q_proj.weight").dtype, "F8_E4M3");
    assert_string_equal(read_tensor(OUT, "layers.0.o_proj.weight_packed").dtype, "I32");
    assert_string_equal(read_tensor(OUT, "layers.0.fc.weight_packed").dtype, "U8");
    assert_contains(read_file("out/config.json", NULL), "\"format\": \"mixed-precision\"");
}

static void splits_experts_whose_axis_order_is_known(void **state)
{
    (void)state;
    static float values[2][64][32];
    for (int i = 0; i < 2 * 64 * 32; i++)
        values[i / 2048][i / 32 % 64][i % 32] = (float)i;
    const test_tensor tensors[] = {{"layers.0.mlp.experts.gate_up_proj", "F32", 3, {2, 64, 32}, .data = values},
                                   MATRIX("layers.0.o_proj", 4, 32)};
    const char *up = "layers.0.mlp.experts.1.up_proj.weight";
    write_model("model", "{\"model_type\": \"qwen3_moe\"}", tensors, 2);
    assert_runs(QUANTIZE "--scheme int8 --ignore experts.gate_up_proj");
    assert_memory_equal(read_tensor(OUT, up).data, values[1][32], 32 * 32 * sizeof(float));

    write_model("model", "{\"model_type\": \"llama4\"}", tensors, 2);
    assert_runs(QUANTIZE "--scheme int8 --ignore experts --tile-bytes 1000");
    const float *matrix = read_tensor(OUT, up).data;
    for (int i = 0; i < 16 * 64; i++)
        assert_true(matrix[i] == values[1][i % 64][16 + i / 64]);
    assert_runs("dequantize out -o plain" ON_QUICK_DEVICE);
    assert_memory_equal(read_tensor("plain/model.safetensors", tensors[0].name).data, values, sizeof values);

    write_model("model", "{\"model_type\": \"gpt_oss\"}", tensors, 2);
    assert_exits(0, "16384 bytes of experts are copied", QUANTIZE "--scheme int8");
    assert_memory_equal(read_tensor(OUT, tensors[0].name).data, values, sizeof values);
    assert_true(is_ignored("out", "model.layers.0.mlp.experts.1.up_proj"));
}

static void warns_of_loaders_that_would_misread_the_output(void **state)
{
    (void)state;
    write_modules("{\"torch_dtype\": \"float16\"}", MODULES("+layers.0.mlp.experts.0.w1"));
    const command_result result = assert_runs(QUANTIZE "--scheme nvfp4");
    assert_contains(result.err, "cannot read experts in this scheme");
    assert_contains(result.err, "only with dtype=torch.bfloat16");
    assert_string_equal(assert_runs(QUANTIZE "--scheme int4").err, "");
}

static void refuses_conv1d(void **state)
{
    (void)state;
    write_modules("{\"model_type\": \"gpt2\"}", MODULES("+h.0.mlp.c_fc"));
    assert_exits(1, "Conv1D", QUANTIZE "--scheme int8");
    WRITE_MODEL("model", "{}", MATRIX("decoder.h.0.attn.c_attn", 32, 96));
    assert_exits(1, "Conv1D", QUANTIZE "--scheme int8");
    WRITE_MODEL("model", "{}", MATRIX("decoder.h.0.attn.c_attn", 96, 32));
    assert_runs(QUANTIZE "--scheme int8");
}

static void refuses_wrong_options_before_reading(void **state)
{
    (void)state;
    assert_exits(2, "mxfp4, mxfp8, nvfp4, fp8, fp8-block, int8, int4", QUANTIZE "--scheme mxfp5");
    assert_exits(2, "only `cast` writes it", QUANTIZE "--scheme uint8");
    assert_exits(2, "named twice", QUANTIZE "--scheme fp8,fp8");
    assert_exits(2, "fp8 has max", QUANTIZE "--scheme fp8 --scale-rule even");
    assert_exits(2, "only int2 to int7", QUANTIZE "--scheme mxfp4 --asymmetric");
    assert_exits(2, "multiple of 8", QUANTIZE "--scheme int4 --group-size 12");
    assert_exits(2, "PATTERN=SCHEME", QUANTIZE "--scheme int4 --layer-scheme fp8");
    assert_exits(2, "none, dynamic", QUANTIZE "--scheme fp8 --activations dinamic");
    assert_exits(2, "--output", "quantize model --scheme fp8");
    write_llama("model", 32);
    assert_exits(2, "the pattern 're:(' is wrong", QUANTIZE "--scheme fp8 --ignore 're:('");
    assert_exits(1, "missing/report.json", QUANTIZE "--scheme fp8 --report missing/report.json");
    assert_false(path_exists("out"));
}

static void patterns_match_whole_parts_or_from_the_start(void **state)
{
    (void)state;
    static const struct {
        const char *pattern;
        bool matches;
    } cases[] = {
        {"k_proj", true},          {"layers.12", true},  {"layers.1", false},
        {"proj", false},           {"*proj", true},      {"layers.1?", true},
        {"[!k]_proj", false},      {"[a-k]_proj", true}, {"[", false},
        {"model?layers", true},    {"re:layers", false}, {"re:model", true},
        {"re:.*\\.k_proj$", true}, {"re:.*k$", false},
    };
    const char *name = "model.layers.12.k_proj";
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clqi_pattern *pattern = NULL;
        bool matches = false;
        assert_ok(clqi_pattern_create(cases[i].pattern, strlen(cases[i].pattern), &pattern, &test_error));
        assert_ok(clqi_pattern_match(pattern, name, strlen(name), &matches, &test_error));
        clqi_pattern_destroy(pattern);
        if (matches != cases[i].matches)
            fail_msg("%s", cases[i].pattern);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(knows_what_to_leave_alone),
        scratch_test(lists_layers_by_the_names_they_get_when_loaded),
        scratch_test(ignored_layers_keep_their_bytes),
        scratch_test(relatives_of_an_ignored_layer_are_named_and_left_alone),
        scratch_test(including_overrides_the_rules_except_for_embeddings),
        scratch_test(never_pads),
        scratch_test(schemes_go_by_pattern),
        scratch_test(splits_experts_whose_axis_order_is_known),
        scratch_test(warns_of_loaders_that_would_misread_the_output),
        scratch_test(refuses_conv1d),
        scratch_test(refuses_wrong_options_before_reading),
        cmocka_unit_test(patterns_match_whole_parts_or_from_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
