/* Model folders as people have them, sound and broken. */
#include <math.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/size.h"
#include "base/text.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE "--scheme mxfp4 "
#define LAYER "model.layers.0.fc"
#define SECOND_SHARD "model-00002-of-00003.safetensors"

#define shell(...) check_command(run_shell(__VA_ARGS__), 0, NULL, __FILE__, __LINE__)

/* One message, and nothing left behind. */
#define assert_refused(fragment)                                                           \
    do {                                                                                   \
        const command_result refusal = assert_exits(1, fragment, QUANTIZE "model -o out"); \
        assert_ptr_equal(strchr(refusal.err, '\n'), strrchr(refusal.err, '\n'));           \
        assert_int_equal(count_entries("."), 1);                                           \
    } while (0)

static void takes_side_files_along_but_no_other_weights(void **state)
{
    (void)state;
    write_llama("model", 32);
    shell("cd model && mkdir additional_chat_templates onnx 2_Dense .git && for name in preprocessor_config.json "
          "chat_template.jinja modeling_x.py LICENSE tokenizer.model pytorch_model.bin pytorch_model.bin.index.json "
          "consolidated.safetensors additional_chat_templates/tools.jinja onnx/model.onnx onnx/config.json "
          "2_Dense/model.safetensors adapter_model.safetensors voices.pt .git/HEAD; do echo $name > $name; done");
    assert_exits(0, "neither read nor copied: voices.pt\n", QUANTIZE "model/ -o model/out");
    assert_runs(QUANTIZE "model -o model/out --force");
    assert_string_equal(shell("cd model/out && find . -type f ! -name 'model-0*' | LC_ALL=C sort | xargs").out,
                        "./2_Dense/model.safetensors ./LICENSE ./adapter_model.safetensors "
                        "./additional_chat_templates/tools.jinja "
                        "./chat_template.jinja ./config.json ./model.safetensors.index.json ./modeling_x.py "
                        "./preprocessor_config.json ./tokenizer.json ./tokenizer.model\n");
    assert_same_file("model/out/chat_template.jinja", "model/chat_template.jinja");
}

static void rewrites_the_index(void **state)
{
    (void)state;
    write_llama("model", 32);
    assert_runs(QUANTIZE "model -o out");
    json_t *index = read_json("out/model.safetensors.index.json");
    json_t *map = json_object_get(index, "weight_map"), *metadata = json_object_get(index, "metadata");
    assert_int_equal(json_object_size(map), 14 * 2 + 4);
    assert_int_equal(json_integer_value(json_object_get(metadata, "total_size")), 14 * (512 + 32) + 2 * 3200 + 2 * 64);
    assert_int_equal(json_integer_value(json_object_get(metadata, "total_parameters")), 7);
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        clqi_text path = {0};
        clqi_text_append(&path, "out/%s", json_string_value(json_object_iter_value(at)));
        assert_true(has_tensor(path.chars, json_object_iter_key(at)));
    }
    json_decref(index);
    assert_string_equal(read_metadata("out/" SECOND_SHARD, "format"), "pt");
    assert_string_equal(read_metadata("out/" SECOND_SHARD, "clquant.version"), clq_version());
    assert_contains(read_metadata("out/" SECOND_SHARD, "clquant.options"), "\"scale_rule\":");

    shell("rm model/*.index.json && echo resource fork > model/._" SECOND_SHARD);
    assert_runs(QUANTIZE "model -o unindexed");
    assert_contains(read_file("unindexed/model.safetensors.index.json", NULL), SECOND_SHARD);
}

static void finds_a_model_in_the_hub_cache(void **state)
{
    (void)state;
    write_llama("model", 32);
    assert_runs(QUANTIZE "model -o expected");
    shell("r=home/hub/models--org--name && mkdir -p $r/refs $r/snapshots/abc && cp -r model $r/blobs && "
          "printf abc > $r/refs/main && cd $r/snapshots/abc && ln -s ../../blobs/* .");
    shell("unset HF_HUB_CACHE HUGGINGFACE_HUB_CACHE; HF_HOME=home $CLQUANT " QUANTIZE "org/name -o out");
    shell("HF_HOME=nowhere HF_HUB_CACHE=home/hub $CLQUANT " QUANTIZE "org/name@abc -o out --force");
    assert_same_folder("out", "expected");
    assert_string_equal(shell("find out -type l").out, "");
    assert_same_folder("home/hub/models--org--name/blobs", "model");
    check_command(run_shell("HF_HUB_CACHE=home/hub $CLQUANT " QUANTIZE "org/other -o no"), 1, "hf download org/other",
                  __FILE__, __LINE__);
    shell("rm home/hub/*/snapshots/abc/" SECOND_SHARD);
    check_command(run_shell("HF_HUB_CACHE=home/hub $CLQUANT " QUANTIZE "org/name -o no"), 1, "hf download org/name",
                  __FILE__, __LINE__);
    assert_exits(1, "./other: no such file or folder", QUANTIZE "./other -o no");
}

static void takes_one_file(void **state)
{
    (void)state;
    WRITE_MODEL("model", LLAMA_CONFIG, MATRIX(LAYER, 4, 32), {"empty", "BF16", 2, .shape = {0, 4}},
                {"scalar", "I64", .rank = 0}, {"layers.0.wide.weight", "F64", 2, .shape = {2, 32}});
    assert_runs(QUANTIZE "model -o expected");
    assert_runs(QUANTIZE "model/model.safetensors -o out");
    assert_same_folder("out", "expected");
    assert_int_equal(read_tensor("out/model.safetensors", "scalar").bytes, 8);
    assert_true(has_tensor("out/model.safetensors", "empty") && is_ignored("out", "layers.0.wide"));

    write_text("model/model.safetensors.index.json", "{\"weight_map\": {\"a\": \"gone.safetensors\"}}");
    assert_runs(QUANTIZE "model -o stale");
    assert_same_folder("stale", "expected");

    shell("cp model/model.safetensors model/other.safetensors");
    assert_exits(0, "has no config.json", QUANTIZE "model/other.safetensors -o alone");
    assert_true(has_tensor("alone/other.safetensors", LAYER ".weight_packed"));
    assert_null(strstr(read_file("alone/config.json", NULL), "llama"));
}

static void reads_data_that_is_not_aligned(void **state)
{
    (void)state;
    float values[64];
    uint8_t data[3 + sizeof values] = {1, 2, 3};
    for (int i = 0; i < 64; i++)
        values[i] = (float)(i - 20) / 7;
    memcpy(data + 3, values, sizeof values);
    clqi_text header = {0};
    clqi_text_append(&header, "{\"odd\":{\"dtype\":\"U8\",\"shape\":[3],\"data_offsets\":[0,3]},\"" LAYER
                              ".weight\":{\"dtype\":\"F32\",\"shape\":[2,32],\"data_offsets\":[3,259]}}");
    while (header.length % 4 != 2)
        clqi_text_append(&header, " ");
    write_raw_safetensors("unaligned/model.safetensors", header.chars, data, sizeof data);
    write_text("unaligned/config.json", "{}");
    WRITE_MODEL("aligned", "{}", {"odd", "U8", 1, {3}, .data = data},
                {LAYER ".weight", "F32", 2, {2, 32}, .data = values});
    assert_runs(QUANTIZE "aligned -o expected");
    assert_runs(QUANTIZE "unaligned -o out");
    assert_same_folder("out", "expected");
}

static void keeps_every_value_of_the_config(void **state)
{
    (void)state;
    WRITE_MODEL("model",
                "\xEF\xBB\xBF{\r\n\"limit\": [0.0, Infinity], \"odd\": NaN, \"eps\": 1e-05, \"name\": \"\\u00e9\",\r\n"
                "\"huge\": 1000000000000000019884624838656}\r\n",
                MATRIX(LAYER, 4, 32));
    assert_runs(QUANTIZE "model -o out");
    assert_contains(shell("tr -d ' \\n' < out/config.json").out,
                    "{\"limit\":[0.0,Infinity],\"odd\":NaN,\"eps\":1e-05,");
    assert_contains(read_file("out/config.json", NULL), "1000000000000000019884624838656");
}

static void names_a_broken_shard_before_any_work(void **state)
{
    (void)state;
    write_llama("model", 32);
    shell("truncate -s -1 model/" SECOND_SHARD);
    assert_refused(SECOND_SHARD);
    write_text("model/" SECOND_SHARD, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
    assert_refused(SECOND_SHARD);
    write_raw_safetensors("model/" SECOND_SHARD, "{\"a\":{\"dtype\":\"F12\",\"shape\":[2],\"data_offsets\":[0,3]}}",
                          NULL, 3);
    assert_refused("F12");
    write_raw_safetensors("model/" SECOND_SHARD, "{}", NULL, 0);
    assert_refused(SECOND_SHARD ": it lacks the tensor");
    shell("rm model/" SECOND_SHARD);
    assert_refused(SECOND_SHARD);
    shell("rm model/*.index.json");
    assert_refused(SECOND_SHARD ": this shard is missing");
    shell("cp model/model-00001* model/" SECOND_SHARD);
    assert_refused("is also in model-00001");
}

static void refuses_a_broken_index_or_config(void **state)
{
    (void)state;
    write_llama("model", 32);
    write_text("model/config.json", "{\"model_type\": ");
    assert_refused("config.json");
    write_text("model/model.safetensors.index.json", "{\"weight_map\": {\"a\": \"../model/" SECOND_SHARD "\"}}");
    assert_refused("model.safetensors.index.json");
    write_text("model/model.safetensors.index.json", "{\"weight_map\": {\"a\": 1}}");
    assert_refused("not a file name");
    write_text("model/model.safetensors.index.json", "{}");
    assert_refused("weight_map");
    shell("rm model/model*");
    assert_refused("holds no .safetensors file");
    write_text("model/pytorch_model.bin", "");
    assert_refused("save_pretrained");
}

static void names_the_first_weight_that_is_not_finite(void **state)
{
    (void)state;
    static float values[64][32];
    values[41][7] = NAN;
    values[60][0] = INFINITY;
    WRITE_MODEL("model", LLAMA_CONFIG, {LAYER ".weight", "F32", 2, {64, 32}, .data = values});
    static const char *const schemes[] = {("mxfp4" ON_DEVICE), ("nvfp4" ON_QUICK_DEVICE), ("int8" ON_QUICK_DEVICE)};
    for (size_t i = 0; i < CLQI_COUNT(schemes); i++) {
        assert_exits(1, "model/model.safetensors: tensor '" LAYER ".weight': the value at [41, 7] is NaN",
                     "quantize model -o out --tile-bytes 512 --scheme %s", schemes[i]);
        assert_int_equal(count_entries("."), 1);
    }
}

static void refuses_quantized_input_that_it_cannot_decode(void **state)
{
    (void)state;
    const test_tensor codes = {LAYER ".weight", "F8_E4M3", 2, .shape = {256, 256}};
    WRITE_MODEL("model", LLAMA_CONFIG, codes);
    assert_refused("has no weight_scale or weight_scale_inv");
    WRITE_MODEL("model", LLAMA_CONFIG, codes, {LAYER ".weight_scale_inv", "F32", 2, .shape = {4, 4}});
    assert_refused("F8_E4M3 [256, 256] with F32 scales [4, 4]");
    WRITE_MODEL("model", LLAMA_CONFIG, {LAYER ".qweight", "I32", 2, .shape = {4, 32}}, MATRIX("layers.1.fc", 4, 32));
    assert_refused("has no scales");
    WRITE_MODEL("model", "{\"quantization_config\": {\"quant_method\": \"hqq\"}}", MATRIX(LAYER, 4, 32));
    assert_refused("already quantized with hqq");
}

static void never_replaces_what_it_should_not(void **state)
{
    (void)state;
    write_llama("model", 32);
    shell("cp -r model copy && ln -s model link && mkdir empty documents && touch documents/thesis.txt");
    static const char *const outputs[] = {"model", "model/", "link", ".", ("model/" SECOND_SHARD), "documents"};
    for (size_t i = 0; i < CLQI_COUNT(outputs); i++)
        assert_int_not_equal(run_clquant(QUANTIZE "model --force -o %s", outputs[i]).status, 0);
    assert_same_folder("model", "copy");
    assert_true(path_exists("documents/thesis.txt"));

    assert_runs(QUANTIZE "model -o empty");
    assert_runs("quantize --device reference --scheme int8 model -o out");
    assert_exits(1, "--force", QUANTIZE "model -o out");
    assert_contains(read_file("out/config.json", NULL), "\"int\"");
    assert_runs(QUANTIZE "model -o out --force");
    assert_same_folder("out", "empty");
}

static void a_report_never_replaces_a_models_file(void **state)
{
    (void)state;
    write_llama("model", 32);
    shell("echo terms > model/LICENSE && cp -r model copy && ln -s model/LICENSE link.json");
    static const char *const reports[] = {("model/" SECOND_SHARD), "model/LICENSE", "out/config.json", "out",
                                          "o/r.json"};
    for (size_t i = 0; i < CLQI_COUNT(reports); i++) {
        assert_exits(1, reports[i], QUANTIZE "model -o out --force --report %s", reports[i]);
        assert_false(path_exists("out"));
    }
    assert_runs(QUANTIZE "model -o out --report out/report.json");
    assert_runs(QUANTIZE "model --dry-run --force --report out/report.json");
    assert_runs(QUANTIZE "model --dry-run --force --report link.json");
    assert_same_folder("model", "copy");
}

/* The matrix is a hole in the file. */
static bool write_sparse_model(const char *module, uint64_t rows, uint64_t columns)
{
    clqi_text header = {0};
    const unsigned long long bytes = rows * columns * 4;
    clqi_text_append(&header,
                     "{\"" LAYER ".weight\":{\"dtype\":\"F32\",\"shape\":[1,32],\"data_offsets\":[0,128]},"
                     "\"%s.weight\":{\"dtype\":\"F32\",\"shape\":[%llu,%llu],\"data_offsets\":[128,%llu]}}",
                     module, (unsigned long long)rows, (unsigned long long)columns, 128 + bytes);
    write_raw_safetensors("model/model.safetensors", header.chars, NULL, 128);
    write_text("model/config.json", LLAMA_CONFIG);
    return truncate("model/model.safetensors", (off_t)(8 + header.length + 128 + bytes)) == 0;
}

static void checks_for_space_before_the_work(void **state)
{
    (void)state;
    struct statvfs disk;
    assert_int_equal(statvfs(".", &disk), 0);
    if (!disk.f_blocks || !write_sparse_model("model.embed_tokens", disk.f_blocks + 1, disk.f_frsize / 4))
        skip();
    assert_refused("not enough space");
}

static void memory_does_not_grow_with_a_tensor_over_4_gib(void **state)
{
    (void)state;
    assert_true(write_sparse_model("model.layers.1.fc", 66000, 16384));
    shell("printf '\\0\\0\\200\\77' | dd of=model/model.safetensors conv=notrunc oflag=seek_bytes status=none "
          "seek=$(($(stat -c %%s model/model.safetensors) - 4))");
    const command_result result = assert_runs("quantize model -o out --scheme mxfp4 --device cpu");
    assert_in_range(result.peak_bytes, 1, 600 << 20);
    /* The last value, 1, is 4 times 2^(125 - 127). */
    assert_string_equal(shell("tail -c 2 out/model.safetensors | od -An -tu1 | xargs").out, "0 125\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(takes_side_files_along_but_no_other_weights),
        scratch_test(rewrites_the_index),
        scratch_test(finds_a_model_in_the_hub_cache),
        scratch_test(takes_one_file),
        scratch_test(reads_data_that_is_not_aligned),
        scratch_test(keeps_every_value_of_the_config),
        scratch_test(names_a_broken_shard_before_any_work),
        scratch_test(refuses_a_broken_index_or_config),
        scratch_test(names_the_first_weight_that_is_not_finite),
        scratch_test(refuses_quantized_input_that_it_cannot_decode),
        scratch_test(never_replaces_what_it_should_not),
        scratch_test(a_report_never_replaces_a_models_file),
        scratch_test(checks_for_space_before_the_work),
        scratch_test(memory_does_not_grow_with_a_tensor_over_4_gib),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
