#include "support/models.h"

#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "io/json.h"
#include "io/path.h"
#include "model/pattern.h"

static const char *path_in(const char *folder, const char *name)
{
    return free_after_test(clqi_path_join(folder, name));
}

void write_model(const char *folder, const char *config, const test_tensor *tensors, size_t count)
{
    write_safetensors(path_in(folder, "model.safetensors"), tensors, count);
    write_text(path_in(folder, "config.json"), config);
}

void write_sharded_model(const char *folder, const char *config, const test_tensor *tensors, size_t count,
                         size_t shard_count)
{
    json_t *index = json_pack("{s:{s:i, s:i}, s:{}}", "metadata", "total_size", 1, "total_parameters", 7, "weight_map");
    test_tensor *own = free_after_test(calloc(count, sizeof *own));
    for (size_t shard = 0; shard < shard_count; shard++) {
        clqi_text name = {0};
        clqi_text_append(&name, "model-%05zu-of-%05zu.safetensors", shard + 1, shard_count);
        size_t own_count = 0;
        for (size_t i = shard; i < count; i += shard_count) {
            own[own_count++] = tensors[i];
            json_object_set_new(json_object_get(index, "weight_map"), tensors[i].name, json_string(name.chars));
        }
        write_safetensors(path_in(folder, name.chars), own, own_count);
    }
    write_text(path_in(folder, "model.safetensors.index.json"), free_after_test(json_dumps(index, 0)));
    write_text(path_in(folder, "config.json"), config);
    json_decref(index);
}

void write_llama(const char *folder, uint64_t width)
{
    static const char *const modules[] = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                          "self_attn.o_proj", "mlp.gate_proj",    "mlp.up_proj",
                                          "mlp.down_proj",    "input_layernorm"};
    test_tensor tensors[2 + 2 * CLQI_COUNT(modules)] = {
        MATRIX("model.embed_tokens", 50, width),
        MATRIX("lm_head", 50, width),
    };
    for (size_t i = 0; i < 2 * CLQI_COUNT(modules); i++) {
        const char *module = modules[i % CLQI_COUNT(modules)];
        clqi_text name = {0};
        clqi_text_append(&name, "model.layers.%zu.%s.weight", i / CLQI_COUNT(modules), module);
        tensors[2 + i] = (test_tensor){free_after_test(strdup(name.chars)), "BF16", strstr(module, "norm") ? 1 : 2,
                                       .shape = {width, width}};
    }
    write_sharded_model(folder, LLAMA_CONFIG, tensors, CLQI_COUNT(tensors), 3);
    write_text(path_in(folder, "tokenizer.json"), "{}");
}

void assert_same_folder(const char *folder, const char *other)
{
    assert_true(count_entries(folder) > 0);
    check_command(run_shell("diff -r '%s' '%s' >&2", folder, other), 0, NULL, __FILE__, __LINE__);
}

json_t *read_json(const char *path)
{
    json_t *value = NULL;
    assert_ok(clqi_json_load(path, &value, &test_error));
    return value;
}

static bool entry_matches(const char *entry, const char *module)
{
    if (strncmp(entry, "re:", 3) != 0)
        return strcmp(entry, module) == 0;
    clqi_pattern *pattern = NULL;
    bool matches = false;
    assert_ok(clqi_pattern_create(entry, strlen(entry), &pattern, &test_error));
    assert_ok(clqi_pattern_match(pattern, module, strlen(module), &matches, &test_error));
    clqi_pattern_destroy(pattern);
    return matches;
}

bool is_ignored(const char *folder, const char *module)
{
    json_t *config = read_json(path_in(folder, "config.json"));
    const json_t *ignore = json_object_get(json_object_get(config, "quantization_config"), "ignore");
    bool matches = false;
    for (size_t i = 0; i < json_array_size(ignore); i++)
        matches |= entry_matches(json_string_value(json_array_get(ignore, i)), module);
    json_decref(config);
    return matches;
}

bool is_quantized(const char *folder, const char *module)
{
    clqi_text name = {0};
    clqi_text_append(&name, "%s.weight_scale", module);
    clqi_listing listing = {0};
    assert_ok(clqi_folder_list(folder, &listing, &test_error));
    bool is_found = false;
    for (size_t i = 0; i < listing.count; i++) {
        if (clqi_path_has_suffix(listing.names[i], ".safetensors"))
            is_found |= has_tensor(path_in(folder, listing.names[i]), name.chars);
    }
    clqi_listing_free(&listing);
    return is_found;
}
