/* What a model's config says of its quantization. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "containers/compressed_tensors/encodings/encoding.h"
#include "io/json.h"
#include "io/path.h"
#include "model/names.h"

/* Each reader returns the name of something that has no decoder, or NULL. */
typedef const char *method_reader(const json_t *config, clqi_stated_encoding *stated);

static const json_t *either(const json_t *config, const char *key, const char *other_key)
{
    const json_t *value = json_object_get(config, key);
    return value && !json_is_null(value) ? value : json_object_get(config, other_key);
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcasecmp(json_string_value(value), text) == 0;
}

static const char *read_block(const json_t *block, clqi_stated_encoding *stated)
{
    uint64_t size[2] = {0};
    if (!json_is_array(block))
        return NULL;
    if (json_array_size(block) != 2 || !clqi_json_get_unsigned(json_array_get(block, 0), &size[0]) ||
        !clqi_json_get_unsigned(json_array_get(block, 1), &size[1]) || !size[0] || !size[1])
        return "a block size that is not two positive integers";
    if (stated->block[0] && memcmp(stated->block, size, sizeof size) != 0)
        return "blocks of several sizes";
    memcpy(stated->block, size, sizeof size);
    return NULL;
}

static const char *read_compressed_tensors(const json_t *config, clqi_stated_encoding *stated)
{
    if (json_object_size(json_object_get(config, "transform_config")))
        return "rotated weights";
    const json_t *sparsity = json_object_get(json_object_get(config, "sparsity_config"), "format");
    if (sparsity && !is_text(sparsity, "dense"))
        return "sparse storage";
    if (is_text(json_object_get(config, "format"), "marlin-24"))
        return "the marlin-24 layout";
    json_t *groups = json_object_get(config, "config_groups");
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *weights = json_object_get(json_object_iter_value(at), "weights");
        const json_int_t bits = json_integer_value(json_object_get(weights, "num_bits"));
        if (is_text(json_object_get(weights, "type"), "codebook"))
            return "a codebook";
        if (is_text(json_object_get(weights, "type"), "float") && bits != 0 && bits != 4 && bits != 8)
            return "floats of a width other than 4 or 8 bits";
        if (bits < 0 || bits == 1 || bits > 8)
            return "a width outside 2 to 8 bits";
        stated->widths |= bits ? 1U << bits : 0;
        const char *fault = read_block(json_object_get(weights, "block_structure"), stated);
        if (fault)
            return fault;
    }
    return NULL;
}

static const char *read_fp8(const json_t *config, clqi_stated_encoding *stated)
{
    /* GPTQModel's FP8 has the same name, but divides by its scales. */
    if (json_object_get(config, "weight_scale_semantics") || json_object_get(config, "weight_scale_method"))
        return "GPTQModel's FP8";
    return read_block(json_object_get(config, "weight_block_size"), stated);
}

static const char *read_modelopt(const json_t *config, clqi_stated_encoding *stated)
{
    static const char *const known[] = {"FP8",   "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4", "W4A16_NVFP4",
                                        "MXFP8", "MIXED_PRECISION",           NULL};
    (void)stated;
    const json_t *older = json_object_get(config, "quantization");
    const char *algorithm = json_string_value(json_object_get(older ? older : config, "quant_algo"));
    return !algorithm || clqi_name_is_among(algorithm, known) ? NULL : algorithm;
}

static const char *read_integer_groups(const json_t *config, clqi_stated_encoding *stated)
{
    const json_int_t bits = json_integer_value(either(config, "bits", "w_bit"));
    const json_int_t size = json_integer_value(either(config, "group_size", "q_group_size"));
    if (bits < 2 || bits > 8 || size == 0 || size < -1)
        return "no valid bits and group_size";
    stated->widths = 1U << bits;
    stated->group_size = size < 0 ? 0 : (uint64_t)size;
    stated->has_overrides = json_object_size(json_object_get(config, "dynamic")) > 0;
    return json_is_string(json_object_get(config, "rotation")) ? "rotated weights" : NULL;
}

static const char *read_gptq(const json_t *config, clqi_stated_encoding *stated)
{
    const json_t *format = either(config, "checkpoint_format", "format");
    if (json_is_true(json_object_get(config, "is_marlin_format")))
        return "marlin";
    if (json_is_string(format) && !is_text(format, "gptq") && !is_text(format, "gptq_v2"))
        return json_string_value(format);
    stated->is_gptq_v1 = !is_text(format, "gptq_v2");
    stated->is_symmetric = json_is_true(json_object_get(config, "sym"));
    return read_integer_groups(config, stated);
}

static const char *read_awq(const json_t *config, clqi_stated_encoding *stated)
{
    static const char *const keys[] = {"version", "format", "checkpoint_format"};
    for (size_t i = 0; i < CLQI_COUNT(keys); i++) {
        const json_t *layout = json_object_get(config, keys[i]);
        if (json_is_string(layout) && !is_text(layout, "gemm"))
            return json_string_value(layout);
    }
    if (is_text(json_object_get(config, "backend"), "llm-awq"))
        return "llm-awq";
    const char *fault = read_integer_groups(config, stated);
    return fault ? fault : stated->widths == 1U << 4 ? NULL : "a width other than 4 bits";
}

static const struct {
    const char *name;
    method_reader *read;
    const char *side_file; /* that older models have in place of a quantization_config */
} methods[] = {
    [CLQI_METHOD_COMPRESSED_TENSORS] = {"compressed-tensors", read_compressed_tensors, NULL},
    [CLQI_METHOD_FP8] = {"fp8", read_fp8, NULL},
    [CLQI_METHOD_MXFP4] = {"mxfp4", NULL, NULL},
    [CLQI_METHOD_MODELOPT] = {"modelopt", read_modelopt, NULL},
    [CLQI_METHOD_GPTQ] = {"gptq", read_gptq, "quantize_config.json"},
    [CLQI_METHOD_AWQ] = {"awq", read_awq, "quant_config.json"},
};

/* `assumed` is the method of a config that names none. */
static clq_status read_config(const json_t *config, clqi_method assumed, clqi_stated_encoding *stated, clq_error *error)
{
    const char *name = json_string_value(json_object_get(config, "quant_method"));
    if (!name && is_text(json_object_get(json_object_get(config, "producer"), "name"), "modelopt"))
        assumed = CLQI_METHOD_MODELOPT;
    *stated = (clqi_stated_encoding){.method = name ? CLQI_METHOD_UNSTATED : assumed};
    for (size_t i = 1; name && i < CLQI_COUNT(methods); i++) {
        if (strcasecmp(name, methods[i].name) == 0)
            stated->method = (clqi_method)i;
    }
    if (!stated->method)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "the model is already quantized with %s, which clquant cannot decode" CLQI_NO_DECODER,
                         name ? name : "an unnamed method");
    const char *feature = methods[stated->method].read ? methods[stated->method].read(config, stated) : NULL;
    if (feature)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "the model is already quantized with %s (%s), which clquant cannot decode" CLQI_NO_DECODER,
                         methods[stated->method].name, feature);
    return CLQ_OK;
}

static bool has_qweight(const clqi_stored_names *names)
{
    for (void *at = json_object_iter(names->shards); at; at = json_object_iter_next(names->shards, at)) {
        if (strcmp(clqi_last_part(json_object_iter_key(at)), "qweight") == 0)
            return true;
    }
    return false;
}

static clq_status read_side_file(const char *folder, clqi_method method, clqi_stated_encoding *stated, clq_error *error)
{
    char *path = clqi_path_join(folder, methods[method].side_file);
    if (!path)
        return CLQI_OUT_OF_MEMORY(error);
    json_t *config = NULL;
    clq_status status = clqi_path_is_file(path) ? clqi_json_load(path, &config, error) : CLQ_OK;
    if (config)
        status = read_config(config, method, stated, error);
    if (config && status != CLQ_OK)
        clqi_error_prefix(error, "%s", path);
    json_decref(config);
    free(path);
    return status;
}

clq_status clqi_stated_encoding_read(const clqi_stored_names *names, clqi_stated_encoding *stated, clq_error *error)
{
    const clqi_model_folder *folder = names->folder;
    /* The last that exists counts, but none may be unknown. */
    const json_t *places[] = {
        json_object_get(folder->config, "quantization"), /* MLX */
        json_object_get(json_object_get(folder->config, "text_config"), "quantization_config"),
        json_object_get(folder->config, "compression_config"),
        json_object_get(folder->config, "quantization_config"),
    };
    *stated = (clqi_stated_encoding){0};
    for (size_t i = 0; i < CLQI_COUNT(places); i++) {
        if (json_object_size(places[i]) && read_config(places[i], CLQI_METHOD_UNSTATED, stated, error) != CLQ_OK) {
            clqi_error_prefix(error, "%s/config.json", folder->path);
            return CLQ_UNSUPPORTED;
        }
    }
    if (stated->method || !folder->path || !has_qweight(names))
        return CLQ_OK;
    CLQI_TRY(read_side_file(folder->path, CLQI_METHOD_GPTQ, stated, error));
    return stated->method ? CLQ_OK : read_side_file(folder->path, CLQI_METHOD_AWQ, stated, error);
}
