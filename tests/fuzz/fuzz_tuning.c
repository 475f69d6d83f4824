/* A tuning store. Whatever it holds, a variant gets only values that it offers. */
#include <string.h>

#include "base/size.h"
#include "dispatch/tuning.h"
#include "fuzz/support.h"
#include "ops/copy.h"

static clqi_text path;

void fuzz_prepare(void)
{
    require(setenv("CLQ_TUNING_DIR", "tuning", 1) == 0);
    require(clqi_tuning_path(clq_context_device(fuzz_context()), &path));
    for (size_t i = 0; i < clqi_copy_operation.variant_count; i++)
        assert_ok(clqi_tuning_set(fuzz_context(), &clqi_copy_operation.variants[i],
                                  (uint32_t[CLQI_MAX_TUNABLES]){64, 4}, &test_error));
    json_t *document = clqi_tuning_document(fuzz_context());
    const char *seed = free_after_test(json_dumps(document, JSON_COMPACT));
    json_decref(document);
    fuzz_seed(seed, strlen(seed));
}

static bool is_offered(const clqi_tunable *tunable, uint32_t value)
{
    for (size_t i = 0; i < CLQI_COUNT(tunable->values) && tunable->values[i]; i++)
        if (value == tunable->values[i])
            return true;
    return value == tunable->initial;
}

bool fuzz_one(const char *text, size_t bytes)
{
    write_file(path.chars, text, bytes);
    clqi_tuning_load(fuzz_context(), &(clqi_notifier){0});
    for (size_t i = 0; i < clqi_copy_operation.variant_count; i++) {
        const clqi_variant *variant = &clqi_copy_operation.variants[i];
        uint32_t values[CLQI_MAX_TUNABLES];
        clqi_tuning_get(fuzz_context(), variant, values);
        for (size_t j = 0; j < CLQI_MAX_TUNABLES; j++)
            require(is_offered(&variant->tunables[j], values[j]));
    }
    return fuzz_context()->tuning != NULL;
}
