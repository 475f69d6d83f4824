/* --size, and the clq_budget behind it. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "support/gguf.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE
#define UP "model.layers.0.mlp.up_proj"
#define DOWN "model.layers.0.mlp.down_proj"
#define OTHER_DOWN "model.layers.1.mlp.down_proj"

/* Of a file, or of all in a folder, as the shell counts them. */
static unsigned long bytes_of(const char *path)
{
    return strtoul(run_shell("find '%s' -type f -exec cat {} + | wc -c", path).out, NULL, 10);
}

static const char *scheme_in(const char *recipe_text, const char *name)
{
    json_t *recipe = parse_json(recipe_text);
    const char *scheme =
        json_string_value(json_object_get(json_object_get(json_object_get(recipe, "tensors"), name), "scheme"));
    assert_non_null(scheme);
    scheme = free_after_test(strdup(scheme));
    json_decref(recipe);
    return scheme;
}

static void reads_sizes_exactly(void **state)
{
    (void)state;
    const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"1234", 1234},       {"5.5GB", 5500000000}, {"80MiB", 83886080},   {"0.3 kib", 307},
                 {"48G", 48000000000}, {"4.35MB", 4350000},   {".5T", 500000000000}, {"7B", 7}};
    uint64_t bytes = 0;
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        assert_ok(clq_bytes_parse(cases[i].text, &bytes, &test_error));
        assert_int_equal(bytes, cases[i].bytes);
    }
    const char *const refused[] = {
        "", "0", "-1GB", "GB", "1.2.3", "5Gi", "5XB", "1e9", "4bpw", "99999999999TB", "12345678901234567890123"};
    for (size_t i = 0; i < CLQI_COUNT(refused); i++)
        assert_fails(clq_bytes_parse(refused[i], &bytes, &test_error), CLQ_INVALID_ARGUMENT, "is not a size");
}

static void each_output_is_just_within_its_size(void **state)
{
    (void)state;
    write_whole_llama("model", 256, "", NULL);
    const command_result run = assert_runs(QUANTIZE "model -o out --size 400000,0.5MiB,700KB --plot plot.svg");
    assert_contains(run.err, "the choice of formats is rough");
    assert_in_range(bytes_of("out/400000"), 396000, 400000);
    assert_in_range(bytes_of("out/0.5MiB"), 519046, 524288);
    assert_in_range(bytes_of("out/700KB"), 693000, 700000);
    assert_contains(read_file("plot.svg", NULL), ">0.5MiB</text>");
    assert_runs("check out/0.5MiB");

    assert_runs(QUANTIZE "model -o out.gguf --size 400000,700KB");
    assert_in_range(bytes_of("out-400000.gguf"), 396000, 400000);
    assert_in_range(bytes_of("out-700KB.gguf"), 693000, 700000);
}

static void bits_for_each_weight_count_the_tensors(void **state)
{
    (void)state;
    write_whole_llama("model", 256, "", NULL);
    json_t *report = parse_json(assert_runs(QUANTIZE "model -o out.gguf --size 4.25bpw --dry-run --json").out);
    const json_t *tensors = json_object_get(json_array_get(json_object_get(report, "outputs"), 0), "tensors");
    json_int_t bytes = 0;
    for (size_t i = 0; i < json_array_size(tensors); i++)
        bytes += json_integer_value(json_object_get(json_array_get(tensors, i), "output_bytes"));
    json_decref(report);
    /* 14 square matrices, the embedding's 8 rows, and 5 norms. */
    const json_int_t limit = (14 * 256 + 8 + 5) * 256 * 17 / 32;
    assert_in_range(bytes, limit - limit / 100, limit);
    assert_false(path_exists("out.gguf"));
}

static void the_least_size_is_named_and_can_be_had(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    for (const char *const *output = (const char *const[]){"out", "out.gguf", NULL}; *output; output++) {
        const char *message =
            assert_exits(2, "1KB cannot be reached; the least that can is", QUANTIZE "model -o %s --size 1KB", *output)
                .err;
        const unsigned long least = strtoul(strchr(message, '(') + 1, NULL, 10);
        assert_exits(2, "cannot be reached", QUANTIZE "model -o %s --size %lu", *output, least - 1);
        assert_false(path_exists(*output));
        assert_runs(QUANTIZE "model -o %s --size %lu", *output, least);
        assert_int_equal(bytes_of(*output), least);
    }
    assert_contains(assert_runs(QUANTIZE "model -o large --size 1GB").err, "no better choice of formats fits");
    assert_false(is_quantized("large", DOWN));
}

static void patterns_stay_fixed_and_a_list_narrows(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    assert_runs(QUANTIZE "model -o out --size 8bpw --scheme int4,int8 --ignore layers.0.mlp.down_proj "
                         "--layer-scheme layers.1.mlp.down_proj=mxfp4 --save-recipe recipe.json");
    const char *recipe = read_file("recipe.json", NULL);
    assert_string_equal(scheme_in(recipe, DOWN ".weight"), "keep");
    assert_string_equal(scheme_in(recipe, OTHER_DOWN ".weight"), "mxfp4");
    assert_true(strstr(recipe, "\"int4\"") && strstr(recipe, "\"int8\""));
    assert_false(strstr(recipe, "\"int5\"") || strstr(recipe, "\"int7\"") || strstr(recipe, "\"int8-group\""));

    /* Rows of 64 take Q5_0 for Q4_K, as in llama-quantize. */
    assert_runs(QUANTIZE
                "model -o out.gguf --size 7bpw --scheme Q4_K_M,Q8_0 --tensor-type attn_q=Q4_1 --save-recipe g.json");
    recipe = read_file("g.json", NULL);
    assert_string_equal(scheme_in(recipe, "blk.1.attn_q.weight"), "Q4_1");
    assert_true(strstr(recipe, "\"Q5_0\"") && strstr(recipe, "\"Q8_0\""));
    assert_false(strstr(recipe, "\"Q5_1\"") || strstr(recipe, "\"IQ4_NL\""));
}

static void a_tied_head_is_copied_only_where_that_pays(void **state)
{
    (void)state;
    WRITE_MODEL("model",
                "{\"model_type\": \"llama\", \"architectures\": [\"LlamaForCausalLM\"], \"tie_word_embeddings\": true}",
                MATRIX("model.embed_tokens", 512, 64), MATRIX(DOWN, 64, 64));
    assert_exits(2, "--embeddings auto", QUANTIZE "model -o out --size 50KB");
    assert_runs(QUANTIZE "model -o out --size 50KB,75KB --embeddings auto");
    assert_true(is_quantized("out/50KB", "model.embed_tokens") && is_quantized("out/50KB", "lm_head"));
    assert_true(has_tensor("out/75KB/model.safetensors", "model.embed_tokens.weight"));
    assert_false(has_tensor("out/75KB/model.safetensors", "lm_head.weight"));
    assert_true(bytes_of("out/50KB") <= 50000 && bytes_of("out/75KB") <= 75000);
}

static void the_output_is_named_after_most_of_its_weights(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    assert_runs(QUANTIZE "model -o out --size 1MB --layer-scheme 'layers.*=int4' --save-recipe fixed.json");
    assert_contains(read_file("fixed.json", NULL), "\n  \"scheme\": \"int4\"");
    assert_runs(QUANTIZE "model -o out.gguf --size 1MB --save-recipe floats.json");
    assert_contains(read_file("floats.json", NULL), "F16\",\n  \"size\"");
}

static void a_quantized_source_is_copied_where_it_fits(void **state)
{
    (void)state;
    write_whole_llama("model", 256, "", NULL);
    assert_runs(QUANTIZE "model -o source.gguf --scheme Q4_1 --pure");
    assert_runs(QUANTIZE "source.gguf -o large.gguf --size 16bpw --allow-requantize");
    assert_same_file("source.gguf", "large.gguf");
    assert_runs(QUANTIZE "source.gguf -o small.gguf --size 400KB --allow-requantize");
    assert_in_range(bytes_of("small.gguf"), 396000, 400000);
}

static void the_head_gets_no_blocks_and_no_activations(void **state)
{
    (void)state;
    WRITE_MODEL("model", "{\"model_type\": \"llama\", \"tie_word_embeddings\": false}", MATRIX("lm_head", 128, 128),
                MATRIX("model.embed_tokens", 128, 128), MATRIX(DOWN, 128, 128));
    assert_runs(QUANTIZE "model -o rows --size 1MB --scheme int8");
    assert_true(is_quantized("rows", "lm_head"));
    assert_runs(QUANTIZE "model -o dynamic --size 1MB --scheme int8 --activations dynamic");
    assert_false(is_quantized("dynamic", "lm_head"));
    assert_contains(assert_runs(QUANTIZE "model -o blocks --size 1MB --scheme fp8-block").err,
                    "lm_head.weight will stay in floats");
    assert_true(is_quantized("blocks", DOWN) && !is_quantized("blocks", "lm_head"));
}

static clq_tensor vector_of(float *values, uint64_t count)
{
    return (clq_tensor){.dtype = CLQ_F32, .rank = 1, .shape = {count}, .data = values};
}

static void the_sensitive_matrix_gets_the_bits(void **state)
{
    (void)state;
    enum {
        ROWS = 4096,
        COLUMNS = 64
    };
    /* Each row has its amax of 127, so int8 has a scale of 1, and every other value is a quarter off its grid. */
    float *weights = free_after_test(calloc((size_t)ROWS * COLUMNS, sizeof(float))), rows[ROWS], columns[COLUMNS];
    for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++)
        weights[i] = i % COLUMNS ? (float)(i % 100) + 0.25F : 127;
    WRITE_MODEL("model", "{}", {DOWN ".weight", "F32", 2, {ROWS, COLUMNS}, .data = weights},
                {OTHER_DOWN ".weight", "F32", 2, {ROWS, COLUMNS}, .data = weights});
    for (size_t i = 0; i < ROWS; i++)
        rows[i] = i % 4 ? 0 : (float)i;
    for (size_t i = 0; i < COLUMNS; i++)
        columns[i] = 2;
    clq_context *context = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference"), &context, &test_error));
    clq_budget *budget = NULL;
    assert_ok(clq_budget_open(context, "model", "out", CLQ_CHECKPOINT_OPTIONS(.sizes = "7bpw", .scheme = "int8,mxfp4"),
                              NULL, &budget, &test_error));
    assert_string_equal(clq_budget_matrix_at(budget, 1), OTHER_DOWN ".weight");
    const clq_tensor by_row = vector_of(rows, ROWS), by_column = vector_of(columns, COLUMNS);
    assert_fails(clq_budget_add_sensitivity(budget, DOWN ".weight", &by_column, &by_row, &test_error),
                 CLQ_INVALID_ARGUMENT, "each row");
    assert_ok(clq_budget_add_sensitivity(budget, OTHER_DOWN ".weight", &by_row, &by_column, &test_error));
    memset(columns, 0, sizeof columns);
    assert_ok(clq_budget_add_sensitivity(budget, DOWN ".weight", &by_row, &by_column, &test_error));
    columns[0] = NAN;
    assert_fails(clq_budget_add_sensitivity(budget, DOWN ".weight", &by_row, &by_column, &test_error), CLQ_NOT_FINITE,
                 DOWN);
    assert_ok(clq_budget_choose(budget, &test_error));

    const char *text = clq_budget_choice_at(budget, 0)->recipe;
    assert_string_equal(scheme_in(text, OTHER_DOWN ".weight"), "int8");
    assert_string_equal(scheme_in(text, DOWN ".weight"), "mxfp4");
    /* The rows' weights add up to 4 * (0 + 1 + ... + 1023), and each row's error to 63 * 2 / 16. */
    const double expected = 4.0 * 1023 * 1024 / 2 * 63 * 2 / 16;
    json_t *recipe = parse_json(text);
    assert_true(fabs(json_number_value(json_object_get(recipe, "expected_damage")) / expected - 1) < 0.01);
    json_decref(recipe);
    clq_budget_close(budget);
    clq_context_destroy(context);
}

static void mistakes_are_refused_and_nothing_is_written(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    write_text("notes.svg", "mine");
    assert_exits(2, "'big' is not a size", QUANTIZE "model -o out --size big");
    assert_exits(2, "'' is not a size", QUANTIZE "model -o out --size 6bpw,");
    assert_exits(2, "named twice", QUANTIZE "model -o out --size 6bpw,6bpw");
    assert_exits(2, "unknown checkpoint scheme 'int9'", QUANTIZE "model -o out --size 6bpw --scheme int4,int9");
    assert_exits(2, "--pure", QUANTIZE "model -o out.gguf --size 6bpw --pure");
    assert_exits(2, "--plot shows", QUANTIZE "model -o out --scheme int4 --plot p.svg");
    assert_exits(2, ".svg", QUANTIZE "model -o out --size 6bpw --plot p.png");
    assert_exits(1, "even --force leaves it", QUANTIZE "model -o out --size 6bpw --plot notes.svg --force");
    assert_exits(2, "outside the model's folder", QUANTIZE "model -o out --size 6bpw --plot model/p.svg");
    assert_exits(2, "outside the output", QUANTIZE "model -o out --size 6bpw,7bpw --plot out/p.svg");
    assert_exits(1, "model: it holds a model", QUANTIZE "model -o model --size 6bpw,7bpw --force");
    const float values[32] = {1, NAN};
    WRITE_MODEL("broken", "{}", {UP ".weight", "F32", 2, {1, 32}, .data = values});
    assert_exits(1, "up_proj.weight': row 0 holds a NaN", QUANTIZE "broken -o out --size 1MB");
    assert_int_equal(count_entries("."), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_sizes_exactly),
        scratch_test(each_output_is_just_within_its_size),
        scratch_test(bits_for_each_weight_count_the_tensors),
        scratch_test(the_least_size_is_named_and_can_be_had),
        scratch_test(patterns_stay_fixed_and_a_list_narrows),
        scratch_test(a_tied_head_is_copied_only_where_that_pays),
        scratch_test(the_output_is_named_after_most_of_its_weights),
        scratch_test(a_quantized_source_is_copied_where_it_fits),
        scratch_test(the_head_gets_no_blocks_and_no_activations),
        scratch_test(the_sensitive_matrix_gets_the_bits),
        scratch_test(mistakes_are_refused_and_nothing_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
