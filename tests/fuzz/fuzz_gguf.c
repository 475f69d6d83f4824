/* A GGUF file. */
#include <string.h>

#include "fuzz/support.h"
#include "io/gguf.h"
#include "support/gguf.h"

void fuzz_prepare(void)
{
    const test_bytes seeds[] = {small_gguf(), small_imatrix()};
    for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++)
        fuzz_seed(seeds[i].data, seeds[i].length);
}

static void read_keys(const clqi_gguf_keys *keys)
{
    for (void *at = json_object_iter(keys->values); at; at = json_object_iter_next(keys->values, at)) {
        const char *name = json_object_iter_key(at);
        uint64_t count = 0, length = 0;
        float real = 0;
        clqi_cursor elements;
        const bool is_strings = clqi_gguf_get_array(keys, name, CLQI_GGUF_STRING, &count, &elements);
        for (uint64_t i = 0; is_strings && i < count; i++)
            require(clqi_gguf_take_string(&elements, &length));
        require(is_strings + clqi_gguf_get_unsigned(keys, name, &count) + clqi_gguf_get_real(keys, name, &real) +
                    (clqi_gguf_get_string(keys, name) != NULL) <=
                1);
    }
}

bool fuzz_one(const char *text, size_t bytes)
{
    clqi_gguf gguf = {0};
    const bool is_accepted = succeeds(clqi_gguf_parse(text, bytes, 0, &gguf.keys, &gguf, &test_error));
    for (size_t i = 0; is_accepted && i < gguf.count; i++) {
        const clqi_gguf_tensor *tensor = &gguf.tensors[i];
        require(tensor->offset <= bytes && tensor->rows * tensor->row_bytes <= bytes - tensor->offset);
        require(clqi_gguf_find(&gguf, tensor->name) == tensor);
    }
    if (is_accepted) {
        clqi_gguf_plan plan;
        read_keys(&gguf.keys);
        require(succeeds(clqi_gguf_plan_file(&gguf, 0, 1, &plan, &test_error)));
        /* Only the version may differ. */
        require(plan.header_bytes <= bytes && memcmp(plan.header + 8, text + 8, plan.header_bytes - 8) == 0);
        free(plan.header);
    }
    clqi_gguf_free(&gguf);
    return is_accepted;
}
