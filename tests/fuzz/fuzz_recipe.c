/* A recipe, planned for a small model in either container. */
#include "fuzz/support.h"
#include "support/gguf.h"

static clq_status plan(const clq_checkpoint_options *options)
{
    return clq_quantize_checkpoint(fuzz_context(), "model", NULL, options, NULL, &test_error);
}

void fuzz_prepare(void)
{
    write_whole_llama("model", 32, "", NULL);
    for (const char *const *scheme = (const char *const[]){"int4", "Q4_0", NULL}; *scheme; scheme++) {
        assert_ok(plan(
            CLQ_CHECKPOINT_OPTIONS(.scheme = *scheme, .save_recipe = "seed.json", .dry_run = true, .force = true)));
        fuzz_seed_file("seed.json");
    }
}

bool fuzz_one(const char *text, size_t bytes)
{
    write_file("recipe.json", text, bytes);
    return succeeds(plan(CLQ_CHECKPOINT_OPTIONS(.recipe = "recipe.json", .dry_run = true)));
}
