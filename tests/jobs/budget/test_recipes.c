/* --save-recipe and --recipe. */
#include <string.h>

#include "base/size.h"
#include "support/gguf.h"
#include "support/models.h"

#define QUANTIZE "quantize" ON_QUICK_DEVICE

static void edit(const char *expression)
{
    check_command(run_shell("sed -E '%s' recipe.json >edited.json && ! cmp -s recipe.json edited.json", expression), 0,
                  NULL, __FILE__, __LINE__);
}

static void a_recipe_gives_the_same_bytes(void **state)
{
    (void)state;
    write_whole_llama("model", 64, ", \"architectures\": [\"LlamaForCausalLM\"]", NULL);
    const char *const folders[] = {
        "--size 6bpw", "--size 7bpw --embeddings auto --dtype f16 --ignore layers.0.mlp",
        "--scheme int4 --asymmetric --layer-scheme down_proj=fp8 --ignore o_proj --embeddings int8",
        "--scheme nvfp4 --scale-rule max", "--scheme fp8 --activations none"};
    for (size_t i = 0; i < CLQI_COUNT(folders); i++) {
        assert_runs(QUANTIZE "model -o first %s --save-recipe recipe.json --force", folders[i]);
        assert_runs(QUANTIZE "model -o again --recipe recipe.json --force");
        assert_same_folder("first", "again");
    }
    const char *const files[] = {"--size 7bpw --ignore o_proj", "--scheme Q4_K_M --tensor-type ffn_up=F16"};
    for (size_t i = 0; i < CLQI_COUNT(files); i++) {
        assert_runs(QUANTIZE "model -o first.gguf %s --save-recipe recipe.json --force", files[i]);
        assert_runs(QUANTIZE "model -o again.gguf --recipe recipe.json --force");
        assert_same_file("first.gguf", "again.gguf");
    }
}

static void an_edit_is_followed(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    assert_runs(QUANTIZE "model --scheme int4 --dry-run --save-recipe recipe.json");
    edit("s/(0.mlp.down_proj.weight\": ).*\\}/\\1\"int8\"/; s/(1.mlp.down_proj.weight\": ).*\\}/\\1\"Keep\"/");
    assert_runs(QUANTIZE "model -o out --recipe edited.json");
    assert_int_equal(read_tensor("out/model.safetensors", "model.layers.0.mlp.down_proj.weight_packed").shape[1], 16);
    assert_int_equal(read_tensor("out/model.safetensors", "model.layers.0.mlp.up_proj.weight_packed").shape[1], 8);
    assert_true(is_ignored("out", "model.layers.1.mlp.down_proj"));
}

static void an_edited_recipe_does_not_resume_the_old_one(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    assert_runs(QUANTIZE "model --scheme int4 --dry-run --save-recipe recipe.json");
    /* Both give `max` to one matrix and `search` to the others, so their headers are the same. */
    edit("/0.self_attn.o_proj/s/search/max/");
    const char *first = read_file("edited.json", NULL);
    edit("/1.self_attn.o_proj/s/search/max/");
    const char *second = read_file("edited.json", NULL);
    clq_context *context = open_reference();
    clq_job *job = NULL;
    assert_ok(clq_job_open(context, "model", "out", NULL, CLQ_JOB_OPTIONS(.recipe = first), &job, &test_error));
    assert_ok(clq_job_run(job, (const char *[]){"model.layers.0.self_attn.o_proj.weight", NULL}, NULL, &test_error));
    clq_job_close(job);
    assert_fails(clq_job_open(context, "model", "out", NULL, CLQ_JOB_OPTIONS(.recipe = second), &job, &test_error),
                 CLQ_OUTPUT_EXISTS, "--force");
    assert_ok(clq_job_open(context, "model", "out", NULL, CLQ_JOB_OPTIONS(.recipe = first), &job, &test_error));
    assert_ok(clq_job_finish(job, NULL, &test_error));
    clq_job_close(job);
    clq_context_destroy(context);
    assert_contains(read_metadata("out/model.safetensors", "clquant.options"), "\"int4 (2)\":{\"scale_rule\":\"max\"");
}

static void an_option_that_is_not_repeated_is_named(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    assert_runs(QUANTIZE "model --scheme Q8_0 --override-kv general.name=str:x --dry-run --save-recipe recipe.json");
    assert_contains(assert_runs(QUANTIZE "model --recipe recipe.json --dry-run").err, "made with --override-kv");
    assert_null(
        strstr(assert_runs(QUANTIZE "model --recipe recipe.json --override-kv general.name=str:x --dry-run").err,
               "made with"));
}

static void a_fault_is_refused_with_its_place(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    assert_runs(QUANTIZE "model --scheme int4 --dry-run --save-recipe recipe.json");
    /* The tensors start on line 7 with the embedding, and layer 0's down_proj comes next. */
    const char *const cases[][2] = {
        {"8s/int4/int9/",
         "edited.json: line 8: 'model.layers.0.mlp.down_proj.weight': unknown checkpoint scheme 'int9'"},
        {"8s/down_proj/dawn_proj/", "line 8: 'model.layers.0.mlp.dawn_proj.weight': model has no such matrix"},
        {"8s/group_size/groupsize/", "line 8: 'model.layers.0.mlp.down_proj.weight': unknown key 'groupsize'"},
        {"8s/64,/\"64\",/", "line 8: 'model.layers.0.mlp.down_proj.weight': group_size must be a whole number"},
        {"8s/64,/48,/", "line 8: 'model.layers.0.mlp.down_proj.weight': it cannot be int4"},
        {"8s/\"search\"/\"even\"/",
         "line 8: 'model.layers.0.mlp.down_proj.weight': the scale rule 'even' does not apply"},
        {"8d", "line 6: 'tensors': it lacks the model's 'model.layers.0.mlp.down_proj.weight'"},
        {"8s/,$//", "line 9"},
        {"8p", "line 9"},
        {"7s/keep/int4/", "line 7: 'model.embed_tokens.weight': it cannot be quantized"},
        {"10s/int4/int3/", "line 10: 'model.layers.0.mlp.up_proj.weight': runtimes fuse it with"},
        {"3s/1/2/", "it is a recipe of version 2"},
        {"2d", "it is not a recipe"},
        {"4s/compressed-tensors/ggml/", "line 4: 'container': it must be 'gguf' or 'compressed-tensors'"},
        {"5s/$/ \"made_with\": [1],/", "line 5: 'made_with': made_with must be a list of texts"},
        {"5s/int4/Q4_0/", "line 5: 'scheme'"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        edit(cases[i][0]);
        assert_exits(1, cases[i][1], QUANTIZE "model -o out --recipe edited.json");
    }
    write_whole_llama("wider", 128, "", NULL);
    assert_exits(
        1, "line 7: 'model.embed_tokens.weight': the model's has the shape [8, 128], so the recipe is for another",
        QUANTIZE "wider -o out --recipe recipe.json");
    assert_exits(1, "line 4: 'container'", QUANTIZE "model -o out.gguf --recipe recipe.json");
    assert_exits(2, "cannot go with --ignore", QUANTIZE "model -o out --recipe recipe.json --ignore mlp");
    assert_exits(2, "cannot go with --size", QUANTIZE "model -o out --recipe recipe.json --size 1GB");

    assert_runs(QUANTIZE "model --scheme Q8_0 --dry-run --save-recipe recipe.json --force");
    edit("8s/Q8_0/Q4_K/");
    assert_exits(1, "line 8: 'blk.0.attn_q.weight': Q4_K has blocks of 256",
                 QUANTIZE "model -o out.gguf --recipe edited.json");
    edit("5s/$/ \"dtype\": \"f16\",/");
    assert_exits(1, "line 5: 'dtype': it does not apply", QUANTIZE "model -o out.gguf --recipe edited.json");
    assert_false(path_exists("out") || path_exists("out.gguf"));
}

static void saving_replaces_only_a_recipe(void **state)
{
    (void)state;
    write_whole_llama("model", 64, "", NULL);
    assert_runs(QUANTIZE "model --scheme int4 --dry-run --save-recipe recipe.json");
    assert_runs(QUANTIZE "model --scheme int4 -o out --save-recipe recipe.json");
    assert_exits(1, "use --force", QUANTIZE "model --scheme int8 -o other --save-recipe recipe.json");
    write_text("notes.json", "{}");
    assert_exits(1, "even --force leaves it", QUANTIZE "model --scheme int8 -o other --save-recipe notes.json --force");
    assert_exits(2, "outside the model's folder", QUANTIZE "model --scheme int8 -o other --save-recipe model/r.json");
    assert_exits(2, "outside the output", QUANTIZE "model --scheme int8 -o other --save-recipe other/recipe.json");
    assert_exits(2, "one scheme at a time", QUANTIZE "model --scheme int8,int4 -o other --save-recipe new.json");
    assert_false(path_exists("other"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_recipe_gives_the_same_bytes),
        scratch_test(an_edit_is_followed),
        scratch_test(an_edited_recipe_does_not_resume_the_old_one),
        scratch_test(an_option_that_is_not_repeated_is_named),
        scratch_test(a_fault_is_refused_with_its_place),
        scratch_test(saving_replaces_only_a_recipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
