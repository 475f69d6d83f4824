/* What becomes of the tensors outside the linear layers: --embeddings and --dtype. */
#include <string.h>

#include "base/size.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE
#define OUT "out/model.safetensors"
#define TABLE "model.embed_tokens"
#define LAYER "model.layers.0.mlp.down_proj"
#define CONFIG(type, architecture, rest) \
    "{\"model_type\": \"" type "\", \"architectures\": [\"" architecture "\"], \"vocab_size\": 96" rest "}"
#define TIED ", \"tie_word_embeddings\": true"

static void assert_setting(const char *key, const char *json)
{
    json_t *config = read_json("out/config.json"), *expected = json_loads(json, JSON_DECODE_ANY, NULL);
    assert_true(json_equal(json_object_get(config, key), expected));
    json_decref(config);
    json_decref(expected);
}

static void rounds_kept_floats_to_nearest_even(void **state)
{
    (void)state;
    /* Two ties of bf16, two of f16, and the largest value that f16 does not round to infinity. */
    const float values[] = {1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-11F, -1 - 0x3p-11F, 65519};
    const uint16_t bf16[] = {0x3F80, 0x3F82, 0x3F80, 0xBF80, 0x4780}, f16[] = {0x3C04, 0x3C0C, 0x3C00, 0xBC02, 0x7BFF};
    WRITE_MODEL("model", "{\"torch_dtype\": \"float32\"}", {LAYER ".weight", "F32", 2, .shape = {8, 32}},
                {"model.norm.weight", "F32", 1, {5}, .data = values}, {"position_ids", "I64", 2, .shape = {1, 4}});
    assert_runs(QUANTIZE "model -o out --scheme int4 --dtype bf16");
    assert_memory_equal(read_tensor(OUT, "model.norm.weight").data, bf16, sizeof bf16);
    assert_string_equal(read_tensor(OUT, LAYER ".weight_scale").dtype, "BF16");
    assert_string_equal(read_tensor(OUT, "position_ids").dtype, "I64");
    assert_setting("torch_dtype", "\"bfloat16\"");

    write_text("model/config.json", "{}");
    assert_runs(QUANTIZE "model -o out --scheme int4 --dtype f16 --force");
    assert_memory_equal(read_tensor(OUT, "model.norm.weight").data, f16, sizeof f16);
    assert_string_equal(read_tensor(OUT, LAYER ".weight_scale").dtype, "F16");
    assert_setting("dtype", "\"float16\"");
    assert_exits(2, "--dtype does not apply to a GGUF output", QUANTIZE "model -o out.gguf --scheme Q8_0 --dtype f16");
}

static void refuses_what_would_be_infinite(void **state)
{
    (void)state;
    const float values[] = {1, -65520};
    WRITE_MODEL("kept", "{}", {LAYER ".weight", "F32", 2, .shape = {8, 32}},
                {"model.norm.weight", "F32", 1, {2}, .data = values});
    assert_exits(1, "'model.norm.weight': its value -65520 is too large for f16",
                 QUANTIZE "kept -o out --scheme int8 --dtype f16");
    WRITE_MODEL("quantized", "{}", {LAYER ".weight", "F32", 2, {1, 2}, .data = values});
    assert_exits(1, "down_proj.weight': its magnitude 65520 is too large for f16",
                 QUANTIZE "quantized -o out --scheme int8 --dtype f16");
    assert_false(path_exists("out"));
}

static void leaves_in_f32_what_loaders_hold_so(void **state)
{
    (void)state;
    static const char *const wide[] = {"model.layers.0.mlp.gate.weight", "model.layers.0.mixer.A_log",
                                       "model.layers.0.mlp.gate.e_score_correction_bias"};
    WRITE_MODEL("model", "{}", {LAYER ".weight", "F32", 2, .shape = {8, 32}}, {LAYER ".bias", "F32", 1, .shape = {8}},
                {wide[0], "F32", 2, .shape = {4, 32}}, {wide[1], "F32", 2, .shape = {4, 4}},
                {wide[2], "F32", 1, .shape = {4}});
    assert_runs(QUANTIZE "model -o out --scheme nvfp4 --dtype bf16");
    for (size_t i = 0; i < CLQI_COUNT(wide); i++)
        assert_string_equal(read_tensor(OUT, wide[i]).dtype, "F32");
    assert_string_equal(read_tensor(OUT, LAYER ".weight_global_scale").dtype, "F32");
    assert_string_equal(read_tensor(OUT, LAYER ".bias").dtype, "BF16");

    WRITE_MODEL("narrow", "{}", MATRIX(LAYER, 8, 32), {"model.norm.weight", "F32", 1, .shape = {8}});
    assert_runs(QUANTIZE "narrow -o out --scheme int8 --dtype f16 --force");
    assert_string_equal(read_tensor(OUT, "model.norm.weight").dtype, "F32");
}

static void quantizes_only_the_token_table(void **state)
{
    (void)state;
    WRITE_MODEL("model", CONFIG("bert", "BertModel", ""), MATRIX("embeddings.word_embeddings", 96, 64),
                MATRIX("embeddings.position_embeddings", 128, 64), MATRIX("encoder.layer.0.output.dense", 64, 64));
    assert_exits(0, "use --embeddings", QUANTIZE "model -o plain --scheme int4 --include word_embeddings");
    assert_false(is_quantized("plain", "embeddings.word_embeddings"));
    assert_exits(0, "For vLLM, leave out --embeddings", QUANTIZE "model -o out --scheme int4 --embeddings int4");
    assert_true(is_quantized("out", "embeddings.word_embeddings"));
    assert_false(is_ignored("out", "bert.embeddings.word_embeddings"));
    assert_false(is_quantized("out", "embeddings.position_embeddings"));
    assert_runs("check out --loader transformers-5");
    assert_exits(0, "only if the whole model has their scheme",
                 QUANTIZE "model -o mixed --scheme int4 --asymmetric --embeddings int4");
    assert_false(has_tensor("mixed/model.safetensors", "embeddings.word_embeddings.weight_zero_point"));
    assert_runs(QUANTIZE "model -o bytes --scheme int4 --embeddings int8-group");
    assert_string_equal(read_tensor("bytes/model.safetensors", "embeddings.word_embeddings.weight").dtype, "I8");
    assert_runs("check bytes --loader transformers-5");
    assert_runs("compare model bytes --tensor embeddings.word_embeddings.weight --min-snr 40" ON_QUICK_DEVICE);
    assert_exits(2, "only as symmetric, weight-only integers", QUANTIZE "model -o no --scheme int4 --embeddings fp8");

    write_text("model/config.json", CONFIG("bert", "BertForMaskedLM", ""));
    assert_exits(0, "despite --embeddings: embedding, which loaders share",
                 QUANTIZE "model -o shared --scheme int4 --embeddings int4");
    assert_false(is_quantized("shared", "embeddings.word_embeddings"));
}

static void gives_a_tied_head_a_copy(void **state)
{
    (void)state;
    WRITE_MODEL("model", CONFIG("llama", "LlamaForCausalLM", TIED), MATRIX(TABLE, 96, 64), MATRIX(LAYER, 64, 64));
    const command_result result = assert_runs(QUANTIZE "model -o out --scheme int4 --embeddings int4");
    assert_string_equal(result.err, "");
    assert_contains(result.out, "The head is now a copy");
    assert_setting("tie_word_embeddings", "false");
    const test_tensor head = read_tensor(OUT, "lm_head.weight_packed");
    assert_int_equal(head.bytes, 96 * 64 / 2);
    assert_memory_equal(head.data, read_tensor(OUT, TABLE ".weight_packed").data, head.bytes);
    assert_runs("check out");
    assert_runs("compare model out --min-snr 15" ON_QUICK_DEVICE);
    assert_exits(0, "only of 2, 4 or 8 bits", QUANTIZE "model -o odd --scheme int4 --embeddings int3");
    assert_exits(0, "--embeddings saves nothing here", QUANTIZE "model -o large --scheme fp8 --embeddings int8");

    run_shell("cp -r out tied && sed -i 's/\"tie_word_embeddings\": false/\"tie_word_embeddings\": true/' tied/*.json");
    assert_contains(run_clquant("check tied").out, "loaders tie only floats");
    run_shell("sed -i 's/VocabParallelEmbedding/Other/' out/config.json");
    assert_contains(run_clquant("check out").out, "vLLM knows it only by its class");
}

static void follows_a_loaders_name_for_the_table(void **state)
{
    (void)state;
    WRITE_MODEL("model", CONFIG("exaone", "ExaoneModel", ""), MATRIX("transformer.wte", 96, 64),
                MATRIX("transformer.h.0.mlp.c_proj", 64, 64));
    assert_runs(QUANTIZE "model -o out --scheme int4 --embeddings int8");
    assert_false(is_ignored("out", "model.embed_tokens"));
    assert_contains(read_file("out/config.json", NULL), "\"model.embed_tokens\"");

    write_text("model/config.json", CONFIG("gemma3_text", "Gemma3TextModel", ""));
    assert_exits(0, "in transformers-4: 'transformer.wte'", QUANTIZE "model -o gemma --scheme int4 --embeddings int4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(rounds_kept_floats_to_nearest_even), scratch_test(refuses_what_would_be_infinite),
        scratch_test(leaves_in_f32_what_loaders_hold_so), scratch_test(quantizes_only_the_token_table),
        scratch_test(gives_a_tied_head_a_copy),           scratch_test(follows_a_loaders_name_for_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
