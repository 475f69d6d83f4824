/* What the family table changes in an output. The loaders' names here come from their source; `./dev sweep` and
 * `./dev vllm` try the outputs on the loaders themselves. */
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "containers/compressed_tensors/matcher.h"
#include "model/loader_names.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE "model -o out --force "
#define OUT "out/model.safetensors"
#define TYPE(name) "{\"model_type\": \"" name "\"}"
#define LAYER(module) MATRIX(module, 32, 64)

static json_t *read_quantization(void)
{
    json_t *config = read_json("out/config.json");
    json_t *quantization = json_incref(json_object_get(config, "quantization_config"));
    json_decref(config);
    return quantization;
}

/* The bits of the one group whose targets name the module; 0 if there is none. */
static json_int_t bits_named_for(const char *module)
{
    json_t *quantization = read_quantization(), *groups = json_object_get(quantization, "config_groups");
    json_int_t bits = 0;
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *group = json_object_iter_value(at);
        clqi_matcher *matcher = NULL;
        const char *entry = NULL;
        assert_ok(clqi_matcher_create(json_object_get(group, "targets"), &matcher, &test_error));
        assert_ok(clqi_matcher_find(matcher, module, &entry, &test_error));
        assert_true(!entry || !bits);
        bits = entry ? json_integer_value(json_object_get(json_object_get(group, "weights"), "num_bits")) : bits;
        clqi_matcher_destroy(matcher);
    }
    json_decref(quantization);
    return is_ignored("out", module) ? 0 : bits;
}

static void renames_go_by_whole_parts(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"b>x", "ab.b.b", "ab.x.b"},
        {"^b>x", "a.b", "a.b"},
        {"b$>x", "b.a.b", "b.a.x"},
        {"block.#.f.#>stages.#.g.#.h", "m.block.12.f.3.y", "m.stages.12.g.3.h.y"},
        {"#.fc>#.mlp.fc", "a1.fc", "a1.fc"},
        {"b>c a>b", "a.b", "b.c"},
        {"qkv>attn.q|k|v", "l.0.qkv", "l.0.attn.q l.0.attn.k l.0.attn.v"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clqi_names names;
        clqi_text all = {0};
        clqi_loader_names(&(clqi_family){.renames = cases[i][0]}, CLQI_TRANSFORMERS_5, cases[i][1], strlen(cases[i][1]),
                          &names);
        for (size_t j = 0; j < names.count; j++)
            clqi_text_append(&all, "%s%s", j ? " " : "", names.names[j]);
        assert_string_equal(all.chars, cases[i][2]);
    }
}

static void a_towers_patterns_spare_the_text_model(void **state)
{
    (void)state;
    WRITE_MODEL("model", TYPE("llama4"), LAYER("language_model.model.layers.0.self_attn.o_proj"),
                LAYER("vision_model.model.layers.0.self_attn.o_proj"));
    assert_runs(QUANTIZE "--scheme int4");
    assert_false(is_ignored("out", "language_model.model.layers.0.self_attn.o_proj"));
    assert_true(is_ignored("out", "vision_model.model.layers.0.self_attn.o_proj"));
}

static void lists_have_vllms_names(void **state)
{
    (void)state;
    WRITE_MODEL("model", TYPE("bert"), LAYER("encoder.layer.0.attention.self.query"),
                LAYER("encoder.layer.0.output.dense"));
    assert_runs(QUANTIZE "--scheme int4 --layer-scheme attention=int8");
    assert_int_equal(bits_named_for("model.encoder.layer.0.attention.output.query"), 8);
    assert_int_equal(bits_named_for("model.encoder.layer.0.output.dense"), 4);
    WRITE_MODEL("model", TYPE("whisper"), LAYER("model.encoder.layers.0.fc1"), LAYER("model.encoder.layers.0.fc2"));
    assert_contains(assert_runs(QUANTIZE "--scheme int4 --ignore fc1").out,
                    "CompressedTensorsConfig(run_compressed=False)");
    assert_true(is_ignored("out", ".encoder.layers.0.layers.mlp.fc1"));
    assert_false(is_ignored("out", ".encoder.layers.0.layers.mlp.fc2"));
    WRITE_MODEL("model", TYPE("gpt_neox"), LAYER("gpt_neox.layers.0.mlp.dense_h_to_4h"), LAYER("embed_out"));
    assert_runs(QUANTIZE "--scheme int4 --include embed_out");
    assert_int_equal(bits_named_for("embed_out"), 4);
    assert_int_equal(bits_named_for("lm_head"), 4);
}

static void the_routed_experts_group_comes_first(void **state)
{
    (void)state;
    WRITE_MODEL("model", TYPE("deepseek_v3"), LAYER("layers.0.mlp.experts.0.down_proj"),
                LAYER("layers.0.mlp.shared_experts.down_proj"));
    assert_string_equal(assert_runs(QUANTIZE "--scheme nvfp4 --layer-scheme experts=mxfp4").err, "");
    json_t *quantization = read_quantization();
    const json_t *first = json_object_iter_value(json_object_iter(json_object_get(quantization, "config_groups")));
    assert_string_equal(json_string_value(json_object_get(first, "format")), "mxfp4-pack-quantized");
    json_decref(quantization);
}

static void warns_of_experts_that_transformers_would_misread(void **state)
{
    (void)state;
    WRITE_MODEL("model", TYPE("qwen3_moe"), LAYER("layers.0.mlp.experts.0.down_proj"),
                LAYER("layers.1.mlp.experts.0.down_proj"), LAYER("layers.0.mlp.gate"));
    assert_exits(0, "--layer-scheme experts=", QUANTIZE "--scheme int4 --layer-scheme layers.0=int8");
    assert_exits(0, "left alone do not load beside this scheme", QUANTIZE "--scheme int4 --ignore layers.0");
    assert_exits(0, "cannot read experts", QUANTIZE "--scheme int8 --activations dynamic");
    assert_exits(0, "routers are not linear layers", QUANTIZE "--scheme fp8 --include gate");
    assert_string_equal(assert_runs(QUANTIZE "--scheme fp8 --ignore layers.0").err, "");

    WRITE_MODEL("model", TYPE("qwen3_moe"), LAYER("layers.0.mlp.experts.0.down_proj"), LAYER("layers.0.attn.o_proj"));
    assert_string_equal(assert_runs(QUANTIZE "--scheme int4 --ignore experts").err, "");
    assert_contains(read_file("out/config.json", NULL), "re:no experts$");
    assert_runs("check out --strict");
}

static void stacked_experts_get_their_familys_names_or_stay_stacked(void **state)
{
    (void)state;
    const char *stack = "layers.0.mlp.experts.gate_up_proj";
    WRITE_MODEL("model", TYPE("mixtral"), {stack, "BF16", 3, .shape = {3, 64, 32}},
                {"layers.0.mlp.experts.down_proj", "BF16", 3, .shape = {3, 32, 32}}, LAYER("layers.0.o_proj"));
    assert_runs(QUANTIZE "--scheme int4");
    for (const char *const *name = (const char *const[]){"layers.0.mlp.experts.2.w1", "layers.0.mlp.experts.2.w2",
                                                         "layers.0.mlp.experts.2.w3", NULL};
         *name; name++)
        assert_true(is_quantized("out", *name));
    assert_string_equal(assert_runs(QUANTIZE "--scheme int4 --ignore experts --tile-bytes 1000").err, "");
    assert_memory_equal(read_tensor(OUT, stack).data, read_tensor("model/model.safetensors", stack).data,
                        3 * 64 * 32 * 2);
}

static void set_up_code_that_reads_weights_gets_them(void **state)
{
    (void)state;
    WRITE_MODEL("model", TYPE("falcon"), LAYER("h.0.mlp.dense_h_to_4h"), LAYER("h.0.mlp.dense_4h_to_h"));
    assert_string_equal(assert_runs(QUANTIZE "--scheme int4").err, "");
    assert_contains(read_file("out/config.json", NULL), "\"dequantize\": true");
    assert_exits(0, "takes only one scheme", QUANTIZE "--scheme int4 --layer-scheme dense_4h_to_h=int8");
    assert_runs(QUANTIZE "--scheme fp8");
    assert_null(strstr(read_file("out/config.json", NULL), "dequantize"));
}

static void leaves_alone_what_vllm_cannot_take(void **state)
{
    (void)state;
    WRITE_MODEL("model", "{\"num_hidden_layers\": 2}", LAYER("model.layers.0.self_attn.indexer.wk"),
                LAYER("model.layers.0.self_attn.indexer.weights_proj"), LAYER("model.layers.0.self_attn.indexer.wq_b"),
                LAYER("model.layers.0.mlp_res_proj"), MATRIX("model.layers.0.attn.in_proj_a", 48, 64),
                MATRIX("model.layers.0.attn.in_proj_b", 48, 64), LAYER("model.layers.1.attn.in_proj_a"),
                LAYER("model.layers.1.attn.in_proj_b"), LAYER("model.layers.2.mlp.down_proj"));
    assert_exits(0, "multiple of 64 outputs", QUANTIZE "--scheme int4");
    static const char *const kept[] = {"model.layers.0.self_attn.indexer.wk",
                                       "model.layers.0.self_attn.indexer.weights_proj", "model.layers.0.mlp_res_proj",
                                       "model.layers.0.attn.in_proj_a", "model.layers.2.mlp.down_proj"};
    for (size_t i = 0; i < CLQI_COUNT(kept); i++)
        assert_true(!is_quantized("out", kept[i]) && is_ignored("out", kept[i]));
    assert_true(is_ignored("out", "model.layers.2.mtp_block.mlp.down_proj"));
    assert_true(is_quantized("out", "model.layers.0.self_attn.indexer.wq_b"));
    assert_true(is_quantized("out", "model.layers.1.attn.in_proj_a"));
    assert_runs(QUANTIZE "--scheme fp8");
    assert_true(is_quantized("out", "model.layers.0.attn.in_proj_a"));
}

static void fused_sets_go_by_family(void **state)
{
    (void)state;
    static const struct {
        const char *type, *first, *second;
        bool are_fused;
    } cases[] = {
        {"olmo_hybrid", "k_proj", "g_proj", true},     {"laguna", "k_proj", "g_proj", false},
        {"glm5_next", "k_proj", "g_a_proj", true},     {"kimi_linear", "k_proj", "f_a_proj", true},
        {"kimi_linear", "q_a_proj", "g_proj", true},   {"kimi_linear", "q_proj", "kv_a_proj_with_mqa", false},
        {"bailing_hybrid", "k_proj", "b_proj", true},  {"beam", "k_proj", "output_gate_proj", true},
        {"deepseek_v4", "wq_a", "wkv", true},          {"deepseek_v4", "wgate", "wkv", true},
        {"qwen4_exp", "key_proj", "value_proj", true}, {"deberta-v2", "key_proj", "value_proj", false},
    };
    static const float small[16] = {1}, large[16] = {64};
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clqi_text config = {0}, first = {0}, second = {0};
        clqi_text_append(&config, TYPE("%s"), cases[i].type);
        clqi_text_append(&first, "layers.0.attn.%s.weight", cases[i].first);
        clqi_text_append(&second, "layers.0.attn.%s.weight", cases[i].second);
        WRITE_MODEL("model", config.chars, {first.chars, "F32", 2, {1, 16}, .data = large},
                    {second.chars, "F32", 2, {1, 16}, .data = small});
        assert_runs(QUANTIZE "--scheme nvfp4");
        clqi_text_append(&second, "_global_scale");
        assert_true(*(const float *)read_tensor(OUT, second.chars).data == (cases[i].are_fused ? 2688 / 64 : 2688));
    }
}

static void a_model_that_is_only_a_tower_is_quantized(void **state)
{
    (void)state;
    WRITE_MODEL("model", TYPE("vit"), LAYER("vit.encoder.layer.0.output.dense"), LAYER("classifier"));
    assert_null(strstr(assert_runs(QUANTIZE "--scheme int4").out, "untested"));
    assert_true(is_quantized("out", "vit.encoder.layer.0.output.dense"));
    assert_false(is_ignored("out", "vit.layers.0.mlp.fc2") || is_quantized("out", "classifier"));
}

static void the_summary_says_what_loaders_will_do(void **state)
{
    (void)state;
    WRITE_MODEL("model", TYPE("novel"), LAYER("layers.0.fc"));
    const command_result result = assert_runs(QUANTIZE "--scheme mxfp4");
    assert_contains(result.out, "'novel' is untested");
    assert_contains(result.out, "vLLM quantizes the activations of mxfp4");
    assert_contains(assert_runs(QUANTIZE "--scheme fp8 --json").out, "'novel' is untested");
}

static void refuses_an_adapter(void **state)
{
    (void)state;
    WRITE_MODEL("model", "{}", LAYER("base_model.model.layers.0.q_proj.lora_A"),
                LAYER("base_model.model.layers.0.q_proj.lora_B"));
    assert_exits(1, "Merge it into its base model", QUANTIZE "--scheme int4");
    WRITE_MODEL("model", "{}", LAYER("layers.0.q_proj.lora_A.vision"), LAYER("layers.0.q_proj.base_layer"));
    assert_runs(QUANTIZE "--scheme int4");
}

static void takes_the_files_that_transformers_takes_and_the_draft_head(void **state)
{
    (void)state;
    write_llama("model", 32);
    write_model("draft", "{}", (const test_tensor[]){LAYER("layers.0.draft")}, 1);
    assert_int_equal(rename("draft/model.safetensors", "model/mtp.safetensors"), 0);
    assert_string_equal(assert_runs(QUANTIZE "--scheme fp8").err, "");
    assert_string_equal(read_tensor("out/mtp.safetensors", "layers.0.draft.weight").dtype, "BF16");
    assert_true(is_ignored("out", "layers.0.draft"));
    WRITE_MODEL("model", LLAMA_CONFIG, LAYER("layers.0.single"));
    assert_exits(0, "reads only the single file", QUANTIZE "--scheme fp8");
    assert_true(is_quantized("out", "layers.0.single"));
    assert_false(path_exists("out/model-00001-of-00003.safetensors"));
}

/* The table of one layer's input, which is 1 and -1 but for one value. */
static void calibrate_with_outlier(float outlier)
{
    static float values[64][64];
    for (int i = 0; i < 64 * 64; i++)
        values[i / 64][i % 64] = i % 2 ? 1 : -1;
    values[0][0] = outlier;
    WRITE_MODEL("sample", "{}", {"layers.0.fc", "F32", 2, {64, 64}, .data = values});
    assert_runs("calibrate sample/model.safetensors -o table.json --force" ON_QUICK_DEVICE);
}

static void static_activations_heed_outliers_and_experts(void **state)
{
    (void)state;
    WRITE_MODEL("model", LLAMA_CONFIG, LAYER("layers.0.fc"));
    calibrate_with_outlier(2);
    assert_string_equal(assert_runs(QUANTIZE "--scheme int8 --activations table.json").err, "");
    calibrate_with_outlier(300);
    assert_exits(0, "outliers", QUANTIZE "--scheme int8 --activations table.json");
    WRITE_MODEL("model", TYPE("qwen3_moe"), LAYER("layers.0.fc"), LAYER("layers.0.mlp.experts.0.down_proj"));
    const command_result result = assert_runs(QUANTIZE "--scheme fp8 --activations table.json");
    assert_contains(result.err, "experts, so theirs are dynamic");
    assert_null(strstr(result.err, "outliers"));
    assert_contains(result.out, "activations dynamic");
    assert_true(*(const float *)read_tensor(OUT, "layers.0.fc.input_scale").data == 300.0F / 448);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(renames_go_by_whole_parts),
        scratch_test(a_towers_patterns_spare_the_text_model),
        scratch_test(lists_have_vllms_names),
        scratch_test(the_routed_experts_group_comes_first),
        scratch_test(warns_of_experts_that_transformers_would_misread),
        scratch_test(stacked_experts_get_their_familys_names_or_stay_stacked),
        scratch_test(set_up_code_that_reads_weights_gets_them),
        scratch_test(leaves_alone_what_vllm_cannot_take),
        scratch_test(fused_sets_go_by_family),
        scratch_test(a_model_that_is_only_a_tower_is_quantized),
        scratch_test(the_summary_says_what_loaders_will_do),
        scratch_test(refuses_an_adapter),
        scratch_test(takes_the_files_that_transformers_takes_and_the_draft_head),
        scratch_test(static_activations_heed_outliers_and_experts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
