/* Writing and reading GGUF models. tests/llama_cpp has llama.cpp judge them. */
#include <stdio.h>
#include <string.h>

#include "io/gguf.h"
#include "reference/floats.h"
#include "support/gguf.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE

enum {
    WIDTH = 64
};

static int set_up(void **state)
{
    enter_scratch_folder(state);
    write_whole_llama("model", WIDTH, "", NULL);
    return 0;
}

static const char *type_in(const char *path, const char *name)
{
    clqi_gguf gguf;
    assert_ok(clqi_gguf_open(path, &gguf, &test_error));
    const char *type = clqi_gguf_find(&gguf, name) ? clqi_gguf_find(&gguf, name)->type->name : "absent";
    clqi_gguf_free(&gguf);
    return type;
}

static void the_rows_of_each_head_are_interleaved(void **state)
{
    (void)state;
    assert_runs(QUANTIZE "model -o m.gguf --scheme f32 --tile-bytes 100");
    clqi_gguf gguf;
    assert_ok(clqi_gguf_open("m.gguf", &gguf, &test_error));
    const char *file = read_file("m.gguf", NULL);
    const float *keys = (const float *)(file + clqi_gguf_find(&gguf, "blk.1.attn_k.weight")->offset);
    const float *values = (const float *)(file + clqi_gguf_find(&gguf, "blk.1.attn_v.weight")->offset);
    const void *hub_keys = read_tensor("model/model.safetensors", "model.layers.1.self_attn.k_proj.weight").data;
    const void *hub_values = read_tensor("model/model.safetensors", "model.layers.1.self_attn.v_proj.weight").data;
    const uint64_t rows[][2] = {{0, 0}, {1, 16}, {2, 1}, {31, 31}, {32, 32}, {33, 48}, {62, 47}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        assert_true(keys[rows[i][0] * WIDTH + 5] == clqi_load_float(hub_keys, CLQ_BF16, rows[i][1] * WIDTH + 5));
        assert_true(values[rows[i][0] * WIDTH + 5] == clqi_load_float(hub_values, CLQ_BF16, rows[i][0] * WIDTH + 5));
    }
    uint64_t count = 0;
    clqi_cursor tokens;
    assert_true(clqi_gguf_get_array(&gguf.keys, "tokenizer.ggml.tokens", CLQI_GGUF_STRING, &count, &tokens));
    assert_true(count == 8 && memcmp(tokens.at + tokens.left - 6, "[PAD7]", 6) == 0);
    assert_true(clqi_gguf_get_unsigned(&gguf.keys, "tokenizer.ggml.eos_token_id", &count) && count == 4);
    assert_null(clqi_gguf_find(&gguf, "output.weight"));
    clqi_gguf_free(&gguf);
}

static void every_route_gives_the_same_bytes(void **state)
{
    (void)state;
    assert_runs(QUANTIZE "model -o direct.gguf --scheme Q4_0");
    assert_runs(QUANTIZE "model -o m.gguf --scheme bf16,q4_0,Q8_0 --tile-bytes 300");
    assert_same_file("m-Q4_0.gguf", "direct.gguf");
    assert_runs(QUANTIZE "m-BF16.gguf -o split.gguf --scheme copy --split-max-tensors 8");
    assert_runs(QUANTIZE "split-00001-of-00003.gguf -o again.gguf --scheme Q4_0");
    assert_same_file("again.gguf", "direct.gguf");
    assert_runs("quantize" ON_DEVICE "model -o device.gguf --scheme Q4_0 --verify all");
    assert_same_file("device.gguf", "direct.gguf");

    /* One output keeps the blocks while the other decodes them. */
    assert_exits(1, "--allow-requantize", QUANTIZE "m-Q8_0.gguf -o r.gguf --scheme Q8_0,Q4_0");
    assert_runs(QUANTIZE "m-Q8_0.gguf -o r.gguf --scheme Q8_0,Q4_0 --allow-requantize --tile-bytes 1000");
    assert_same_file("r-Q8_0.gguf", "m-Q8_0.gguf");
    assert_string_equal(type_in("r-Q4_0.gguf", "blk.0.ffn_up.weight"), "Q4_0");
}

static void flags_choose_types_and_keys(void **state)
{
    (void)state;
    const command_result result =
        assert_runs(QUANTIZE "model -o m.gguf --scheme Q4_K --tensor-type 'blk\\.1\\.ffn=q8_0' --tensor-type ffn=Q4_1 "
                             "--ignore v_proj --layer-scheme o_proj=iq4_nl --tensor-type nothing=f16 "
                             "--output-tensor-type f16 --override-kv general.name=str:a=b:c --override-kv "
                             "llama.context_length=int:77");
    assert_contains(result.err, "'nothing=f16' matches no tensor");
    assert_contains(result.err, "blk.0.attn_q.weight, with rows of 64, which becomes Q5_0");
    const char *const expected[][2] = {
        {"blk.1.ffn_up.weight", "Q8_0"},        {"blk.0.ffn_up.weight", "Q4_1"}, {"blk.0.attn_v.weight", "BF16"},
        {"blk.0.attn_output.weight", "IQ4_NL"}, {"token_embd.weight", "F16"},    {"blk.1.ffn_norm.weight", "F32"},
    };
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        assert_string_equal(type_in("m.gguf", expected[i][0]), expected[i][1]);
    clqi_gguf gguf;
    uint64_t number = 0;
    assert_ok(clqi_gguf_open("m.gguf", &gguf, &test_error));
    assert_string_equal(clqi_gguf_get_string(&gguf.keys, "general.name"), "a=b:c");
    assert_true(clqi_gguf_get_unsigned(&gguf.keys, "llama.context_length", &number) && number == 77);
    assert_true(clqi_gguf_get_unsigned(&gguf.keys, "general.file_type", &number) && number == 15);
    clqi_gguf_free(&gguf);
    assert_contains(assert_runs("quantize model --scheme Q4_0 --dry-run").out, "blk.1.ffn_down.weight");
}

static void wrong_requests_are_refused(void **state)
{
    (void)state;
    assert_exits(2, "unknown GGUF mix 'int4'", QUANTIZE "model -o m.gguf --scheme int4");
    assert_exits(2, "must end with .gguf", QUANTIZE "model -o m --scheme Q4_0");
    assert_exits(1, "does not write IQ2_XS", QUANTIZE "model -o m.gguf --scheme IQ2_XS");
    assert_exits(2, "named twice", QUANTIZE "model -o m.gguf --scheme Q4_K,q4_k_m");
    assert_exits(2, "--group-size", QUANTIZE "model -o m.gguf --scheme Q4_0 --group-size 32");
    assert_exits(2, "--pure", QUANTIZE "model -o m --scheme int8 --pure");
    assert_exits(2, "--keep-split", QUANTIZE "model -o m.gguf --scheme Q4_0 --keep-split");
    assert_exits(2, "--split-max-size", QUANTIZE "model -o m.gguf --scheme Q4_0 --split-max-size 4X");
    assert_exits(2, "that key's type is float",
                 QUANTIZE "model -o m.gguf --scheme F16 --override-kv llama.rope.freq_base=int:5");
    assert_exits(2, "'-1' is no int", QUANTIZE "model -o m.gguf --scheme F16 --override-kv llama.block_count=int:-1");
    assert_int_equal(count_entries("."), 1);
}

static void models_that_would_be_wrong_are_refused(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {", \"model_type\": \"bert\"", "convert_hf_to_gguf.py"},
        {", \"hidden_act\": \"relu\"", "'hidden_act' is \"relu\""},
        {", \"rope_scaling\": {\"type\": \"dynamic\", \"factor\": 2}", "'rope_scaling' is"},
        {", \"num_hidden_layers\": 1", "no place for the tensor 'model.layers.1."},
        {", \"num_hidden_layers\": 2000000000", "lacks the tensor 'model.layers.2.input_layernorm.weight'"},
        {", \"num_key_value_heads\": 1", "is [64, 64], but config.json makes it [32, 64]"},
        {", \"tie_word_embeddings\": false", "lacks the tensor 'lm_head.weight'"},
        {", \"hidden_size\": \"wide\"", "'hidden_size' is missing, or is not a positive number"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_whole_llama("model", WIDTH, cases[i][0], NULL);
        assert_exits(1, cases[i][1], QUANTIZE "model -o m.gguf --scheme F16");
    }
    write_whole_llama("model", WIDTH, "", &(test_tensor)MATRIX("score", 2, WIDTH));
    assert_exits(1, "no place for the tensor 'score.weight'", QUANTIZE "model -o m.gguf --scheme F16");
    write_whole_llama("model", WIDTH, "", &(test_tensor)MATRIX("lm_head", 8, WIDTH));
    assert_contains(assert_runs(QUANTIZE "model -o untied.gguf --scheme F16").err, "the two differ");
    assert_string_equal(type_in("untied.gguf", "output.weight"), "F16");

    assert_int_equal(run_shell("sed -i 's/\"ByteLevel\"/&, \"add_prefix_space\": true/' model/tokenizer.json").status,
                     0);
    assert_exits(1, "--override-kv tokenizer.ggml.pre=str:NAME", QUANTIZE "model -o m.gguf --scheme F16");
    assert_runs(QUANTIZE "model -o named.gguf --scheme F16 --override-kv tokenizer.ggml.pre=str:gpt-2");
    assert_int_equal(remove("model/tokenizer.json"), 0);
    assert_exits(1, "neither tokenizer.json nor tokenizer.model", QUANTIZE "model -o m.gguf --scheme F16");
    assert_false(path_exists("m.gguf"));
}

static void nothing_is_replaced_without_force(void **state)
{
    (void)state;
    write_text("m-Q8_0.gguf", "mine");
    assert_exits(1, "m-Q8_0.gguf: it already exists", QUANTIZE "model -o m.gguf --scheme F16,Q8_0");
    assert_int_equal(count_entries("."), 2);
    assert_runs(QUANTIZE "model -o m.gguf --scheme F16,Q8_0 --force");
    assert_int_equal(count_entries("."), 3);
    assert_exits(1, "would replace the input", QUANTIZE "m-F16.gguf -o m.gguf --scheme F16,Q4_0 --force");
    assert_exits(1, "would replace the input", QUANTIZE "m-F16.gguf -o m-F16.gguf --scheme Q4_0 --force");
    assert_int_not_equal(run_clquant(QUANTIZE "model -o m.gguf --scheme Q4_0 --report m-F16.gguf --force").status, 0);
    assert_memory_equal(read_file("m-F16.gguf", NULL), "GGUF", 4);
}

static void surprises_of_splitting_are_reported(void **state)
{
    (void)state;
    assert_runs(QUANTIZE "model -o m.gguf --scheme F16");
    const command_result split = assert_runs(QUANTIZE "model -o m.gguf --scheme F16 --split-max-size 5000 --force");
    assert_contains(split.err, "m.gguf is split otherwise than this output");
    assert_contains(split.err, "more than --split-max-size");
    assert_null(strstr(assert_runs(QUANTIZE "model -o n.gguf --scheme F16 --split-max-size 20000").err, "split"));
}

static void a_head_that_differs_only_in_its_last_row_is_kept(void **state)
{
    (void)state;
    enum {
        WIDE = 1280
    };
    write_whole_llama("wide", WIDE, "", NULL);
    test_tensor head = read_tensor("wide/model.safetensors", "model.embed_tokens.weight");
    head.name = "lm_head.weight";
    write_whole_llama("wide", WIDE, "", &head);
    assert_runs(QUANTIZE "wide -o tied.gguf --scheme BF16");
    assert_string_equal(type_in("tied.gguf", "output.weight"), "absent");
    ((uint16_t *)head.data)[8 * WIDE - 1] ^= 1;
    write_whole_llama("wide", WIDE, "", &head);
    assert_exits(0, "the two differ", QUANTIZE "wide -o apart.gguf --scheme BF16");
    assert_string_equal(type_in("apart.gguf", "output.weight"), "BF16");
}

static bool stop_halfway(void *user, const clq_progress *progress)
{
    return !*(bool *)user || progress->done < progress->total / 2;
}

static void a_stopped_job_resumes(void **state)
{
    (void)state;
    bool stops = false;
    clq_context *context = NULL;
    assert_ok(
        clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference", .on_progress = stop_halfway, .user = &stops),
                           &context, &test_error));
    const char *const files[][3] = {{"Q4_0", "a/m.gguf", "b/m.gguf"}, {"Q4_0,F16", "c/m.gguf", "d/m.gguf"}};
    for (size_t i = 0; i < 2; i++) {
        const clq_checkpoint_options *options =
            CLQ_CHECKPOINT_OPTIONS(.scheme = files[i][0], .tile_bytes = 512, .split_max_size = i * 20000);
        clq_checkpoint_report *report = NULL;
        stops = true;
        assert_fails(clq_quantize_checkpoint(context, "model", files[i][1], options, NULL, &test_error), CLQ_CANCELLED,
                     "run the same command");
        assert_int_equal(count_entries(i ? "c" : "a"), 1);
        stops = false;
        assert_fails(clq_quantize_checkpoint(context, "model", files[i][1],
                                             CLQ_CHECKPOINT_OPTIONS(.scheme = files[!i][0]), NULL, &test_error),
                     CLQ_OUTPUT_EXISTS, "an earlier run is unfinished");
        assert_ok(clq_quantize_checkpoint(context, "model", files[i][1], options, &report, &test_error));
        assert_true(clq_checkpoint_report_summary(report, 0)->resumed_bytes > 0);
        clq_checkpoint_report_destroy(report);
        assert_ok(clq_quantize_checkpoint(context, "model", files[i][2], options, NULL, &test_error));
        assert_same_folder(i ? "c" : "a", i ? "d" : "b");
    }
    clq_context_destroy(context);
}

static void the_other_commands_take_gguf(void **state)
{
    (void)state;
    assert_runs(QUANTIZE "model -o m.gguf --scheme BF16,Q8_0");
    assert_runs("dequantize --device reference m-Q8_0.gguf -o back");
    assert_runs("dequantize --device reference m-Q8_0.gguf -o floats.gguf --dtype f32");
    assert_string_equal(type_in("floats.gguf", "blk.0.attn_q.weight"), "F32");
    clq_context *context = open_reference();
    const char *const pairs[][2] = {{"model", "m-BF16.gguf"}, {"back", "floats.gguf"}, {"model", "m-Q8_0.gguf"}};
    for (size_t i = 0; i < 3; i++) {
        clq_compare_report *report = NULL;
        assert_ok(clq_compare(context, pairs[i][0], pairs[i][1], NULL, &report, &test_error));
        const clq_compare_summary *summary = clq_compare_report_summary(report);
        assert_true(summary->tensor_count == 20 && summary->equal_count == (i < 2 ? 20 : 5) && summary->snr_db > 44);
        clq_compare_report_destroy(report);
    }
    clq_context_destroy(context);
    assert_runs(QUANTIZE "m-BF16.gguf -o int8 --scheme int8");
    assert_true(is_quantized("int8", "model.layers.0.self_attn.q_proj"));
}

static void check_finds_what_would_not_load(void **state)
{
    (void)state;
    assert_runs(QUANTIZE "model -o m.gguf --scheme Q8_0");
    assert_runs("check m.gguf");
    const char *const cases[][2] = {
        {"llama.block_count=int:3", "blk.2.attn_norm.weight"},
        {"llama.block_count=int:1", "only 1 layers"},
        {"llama.feed_forward_length=int:32", "but the keys make it 32 of 64"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_runs(QUANTIZE "m.gguf -o bad.gguf --force --scheme COPY --override-kv %s", cases[i][0]);
        assert_contains(assert_exits(1, NULL, "check bad.gguf --json").out, cases[i][1]);
    }
    size_t bytes = 0;
    char *file = read_file("m.gguf", &bytes);
    file[bytes - 33] = 0x7C;
    write_file("bad.gguf", file, bytes);
    assert_contains(assert_exits(1, NULL, "check bad.gguf --json").out, "row 63 has a scale that is NaN or infinite");
}

#define model_test(test) cmocka_unit_test_setup_teardown(test, set_up, leave_scratch_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        model_test(the_rows_of_each_head_are_interleaved),
        model_test(every_route_gives_the_same_bytes),
        model_test(flags_choose_types_and_keys),
        model_test(wrong_requests_are_refused),
        model_test(models_that_would_be_wrong_are_refused),
        model_test(nothing_is_replaced_without_force),
        model_test(surprises_of_splitting_are_reported),
        model_test(a_head_that_differs_only_in_its_last_row_is_kept),
        model_test(a_stopped_job_resumes),
        model_test(the_other_commands_take_gguf),
        model_test(check_finds_what_would_not_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
