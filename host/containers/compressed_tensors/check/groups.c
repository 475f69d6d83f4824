#include "containers/compressed_tensors/check/groups.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "base/text.h"
#include "io/json.h"
#include "model/names.h"

static const json_t *given(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static const char *text_of(const json_t *object, const char *key, const char *otherwise)
{
    const json_t *value = given(object, key);
    return !value ? otherwise : json_is_string(value) ? json_string_value(value) : "";
}

static bool is_list_of_texts(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return false;
    }
    return json_is_array(list);
}

static bool read_block(const json_t *block, uint64_t size[2])
{
    if (json_is_string(block)) { /* "128x128" */
        char *end = NULL;
        size[0] = strtoull(json_string_value(block), &end, 10);
        size[1] = *end == 'x' ? strtoull(end + 1, NULL, 10) : 0;
    } else if (json_array_size(block) == 2) {
        clqi_json_get_unsigned(json_array_get(block, 0), &size[0]);
        clqi_json_get_unsigned(json_array_get(block, 1), &size[1]);
    }
    return size[0] && size[1];
}

/* These two return what is wrong, or NULL. */
static const char *read_strategy(const json_t *object, clqi_numbers *numbers)
{
    static const char *const names[] = {"tensor", "channel", "group", "tensor_group", "block", "token", "attn_head"};
    const json_int_t size = json_integer_value(given(object, "group_size"));
    const char *name = text_of(object, "strategy", size > 0 ? "group" : size < 0 ? "channel" : "tensor");
    size_t index = 0;
    while (index < CLQI_COUNT(names) && strcasecmp(name, names[index]) != 0)
        index++;
    if (index == CLQI_COUNT(names))
        return "an unknown strategy";
    numbers->strategy = (clqi_strategy)index;
    const bool has_groups = index == CLQI_PER_GROUP || index == CLQI_PER_TENSOR_GROUP;
    if (has_groups != (size > 0))
        return "a group_size that does not suit the strategy";
    if (index == CLQI_PER_BLOCK)
        return read_block(given(object, "block_structure"), numbers->block) ? NULL : "no valid block_structure";
    numbers->block[0] = index != CLQI_PER_TENSOR;
    numbers->block[1] = has_groups ? (uint64_t)size : 0;
    if (index == CLQI_PER_TOKEN && !numbers->is_dynamic)
        return "the strategy token without dynamic";
    return given(object, "block_structure") ? "a block_structure without the strategy block" : NULL;
}

static const char *read_numbers(const json_t *object, clqi_numbers *numbers, clqi_text *fault)
{
    static const char *const keys[] = {"num_bits", "type",        "symmetric",       "group_size",
                                       "strategy", "dynamic",     "block_structure", "sub_block_structure",
                                       "actorder", "scale_dtype", "zp_dtype",        "observer_kwargs",
                                       "observer", NULL};
    if (!object)
        return NULL;
    if (!json_is_object(object))
        return "a value that is not an object";
    for (void *at = json_object_iter((json_t *)object); at; at = json_object_iter_next((json_t *)object, at)) {
        if (!clqi_name_is_among(json_object_iter_key(at), keys)) {
            clqi_text_append(fault, "the unknown key '%s'", json_object_iter_key(at));
            return fault->chars;
        }
    }
    const json_int_t bits = given(object, "num_bits") ? json_integer_value(given(object, "num_bits")) : 8;
    const char *type = text_of(object, "type", "int");
    if (bits < 1 || bits > 32)
        return "no valid num_bits";
    if (strcasecmp(type, "int") != 0 && strcasecmp(type, "float") != 0 && strcasecmp(type, "codebook") != 0)
        return "an unknown type";
    *numbers = (clqi_numbers){
        .bits = (uint32_t)bits,
        .is_float = strcasecmp(type, "float") == 0,
        .is_symmetric = !json_is_false(given(object, "symmetric")),
        .is_dynamic = json_is_true(given(object, "dynamic")),
        .has_exponent_scales = clqi_name_ends_with(text_of(object, "scale_dtype", ""), "uint8"),
    };
    return read_strategy(object, numbers);
}

static void read_field(const json_t *object, const char *key, const char *subject, clqi_numbers *numbers,
                       clqi_groups *groups, clqi_findings *findings)
{
    clqi_text text = {0};
    const char *fault = read_numbers(given(object, key), numbers, &text);
    if (fault)
        clqi_found(findings, CLQI_ERROR_RULE("config"), CLQI_IN_ALL, subject, "%s has %s", key, fault);
    groups->is_readable &= !fault;
}

static clqi_packing packing_of(const clqi_group *group)
{
    static const char *const unpacked[] = {"float-quantized", "int-quantized", "naive-quantized", "mxfp8-quantized",
                                           NULL};
    static const char *const fp4[] = {"nvfp4-pack-quantized", "mxfp4-pack-quantized", NULL};
    const clqi_numbers *weights = &group->weights;
    if (!weights->bits || strcmp(group->format, "dense") == 0)
        return CLQI_PACKING_NONE;
    if (strcmp(group->format, "pack-quantized") == 0 && !weights->is_float && weights->bits <= 8)
        return CLQI_PACKING_WORDS;
    if (clqi_name_is_among(group->format, fp4) && weights->is_float && weights->bits == 4)
        return CLQI_PACKING_NIBBLES;
    if (clqi_name_is_among(group->format, unpacked) && (weights->is_float ? weights->bits == 8 : weights->bits <= 8))
        return CLQI_PACKING_BYTES;
    return CLQI_PACKING_UNKNOWN;
}

static void read_group(const json_t *object, clqi_group *group, clqi_groups *groups, clqi_findings *findings)
{
    group->targets = json_is_array(object) ? object : given(object, "targets");
    group->format = text_of(object, "format", group->format);
    if (!is_list_of_texts(group->targets)) {
        clqi_found(findings, CLQI_ERROR_RULE("config"), CLQI_IN_ALL, group->name, "it has no list of targets");
        groups->is_readable = false;
    }
    if (json_is_array(object)) {
        clqi_found(findings, CLQI_ERROR_RULE("config"), CLQI_IN_VLLM, group->name, "it only names a preset");
        clqi_found(findings, CLQI_WARNING_RULE("not-checked"), CLQI_IN_TRANSFORMERS, group->name,
                   "clquant does not know this preset, so it did not check the group's modules");
        return;
    }
    read_field(object, "weights", group->name, &group->weights, groups, findings);
    read_field(object, "input_activations", group->name, &group->inputs, groups, findings);
    group->packing = packing_of(group);
    if (group->packing == CLQI_PACKING_UNKNOWN && groups->is_readable)
        clqi_found(findings, CLQI_WARNING_RULE("not-checked"), CLQI_IN_ALL, group->name,
                   "clquant knows no format '%s' for %u-bit %s, so it did not check the group's modules", group->format,
                   group->weights.bits, group->weights.is_float ? "floats" : "integers");
    if (group->packing == CLQI_PACKING_WORDS && 32 % group->weights.bits != 0)
        clqi_found(findings, CLQI_WARNING_RULE("bit-stream"), CLQI_IN_TRANSFORMERS_4, group->name,
                   "%u-bit codes need compressed-tensors 0.18 or later; earlier releases pad each word, and fail",
                   group->weights.bits);
}

static void check_other_fields(const json_t *config, clqi_groups *groups, clqi_findings *findings)
{
    groups->ignore = given(config, "ignore");
    if (groups->ignore && !is_list_of_texts(groups->ignore)) {
        clqi_found(findings, CLQI_ERROR_RULE("config"), CLQI_IN_ALL, NULL, "`ignore` is not a list of names");
        groups->is_readable = false;
    }
    read_field(config, "kv_cache_scheme", NULL, &groups->cache, groups, findings);
    if (json_array_size(given(given(config, "sparsity_config"), "targets")))
        clqi_found(findings, CLQI_ERROR_RULE("sparsity"), CLQI_IN_VLLM, NULL, "sparse models are no longer supported");
    if (strcmp(text_of(given(config, "sparsity_config"), "format", "dense"), "dense") != 0) {
        clqi_found(findings, CLQI_WARNING_RULE("not-checked"), CLQI_IN_ALL, NULL,
                   "clquant does not check sparse storage");
        groups->is_readable = false;
    }
    if (json_object_size(given(config, "transform_config")))
        clqi_found(findings, CLQI_WARNING_RULE("not-checked"), CLQI_IN_ALL, "transform_config",
                   "clquant does not check rotations");
}

clq_status clqi_groups_read(const json_t *config, clqi_groups *groups, clqi_findings *findings, clq_error *error)
{
    json_t *objects = json_object_get(config, "config_groups");
    *groups = (clqi_groups){.items = calloc(json_object_size(objects) + 1, sizeof *groups->items), .is_readable = true};
    if (!groups->items)
        return CLQI_OUT_OF_MEMORY(error);
    for (void *at = json_object_iter(objects); at; at = json_object_iter_next(objects, at)) {
        clqi_group *group = &groups->items[groups->count++];
        *group = (clqi_group){.name = json_object_iter_key(at), .format = text_of(config, "format", "dense")};
        read_group(json_object_iter_value(at), group, groups, findings);
    }
    check_other_fields(config, groups, findings);
    return CLQ_OK;
}

static bool numbers_agree(const clqi_numbers *a, const clqi_numbers *b)
{
    return a->bits == b->bits && a->is_float == b->is_float && a->is_symmetric == b->is_symmetric &&
           a->is_dynamic == b->is_dynamic && a->has_exponent_scales == b->has_exponent_scales &&
           a->strategy == b->strategy && a->block[0] == b->block[0] && a->block[1] == b->block[1];
}

bool clqi_groups_agree(const clqi_group *first, const clqi_group *second)
{
    if (!first || !second)
        return first == second;
    return first->packing == second->packing && numbers_agree(&first->weights, &second->weights) &&
           numbers_agree(&first->inputs, &second->inputs);
}

const char *clqi_group_scheme(const clqi_group *group)
{
    const clqi_numbers *weights = &group->weights;
    if (!weights->is_float)
        return "integers";
    if (weights->bits == 4)
        return weights->strategy == CLQI_PER_TENSOR_GROUP ? "nvfp4" : "mxfp4";
    return weights->strategy == CLQI_PER_BLOCK ? "fp8-block" : weights->has_exponent_scales ? "mxfp8" : "fp8";
}
