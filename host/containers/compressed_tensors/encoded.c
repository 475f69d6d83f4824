#include "containers/compressed_tensors/encoded.h"

#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "io/limits.h"
#include "model/names.h"

#define NO_DECODER "; start from the original model, an FP8 block one or a compressed-tensors one"

enum {
    BLOCK = 128
};

clqi_stored_part clqi_stored_find(const clqi_stored_names *names, const char *module, size_t length, const char *suffix)
{
    char name[CLQI_MAX_NAME_BYTES + 64];
    memcpy(name, module, length);
    memcpy(name + length, suffix, strlen(suffix) + 1);
    const json_t *index = json_object_get(names->shards, name);
    if (!index)
        return (clqi_stored_part){0};
    const clqi_shard *shard = &names->folder->shards[json_integer_value(index)];
    return (clqi_stored_part){shard, clqi_tensor_table_find(&shard->table, name)};
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool has_other_blocks(const json_t *block)
{
    return json_is_array(block) && (json_integer_value(json_array_get(block, 0)) != BLOCK ||
                                    json_integer_value(json_array_get(block, 1)) != BLOCK);
}

/* What a compressed-tensors config asks for that the tensors' shapes do not show; NULL if there is nothing. */
static const char *undecodable_feature(const json_t *config)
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
        if (bits != 0 && bits != 4 && bits != 8)
            return "a width other than 4 or 8 bits";
        if (has_other_blocks(json_object_get(weights, "block_structure")))
            return "blocks other than 128 x 128";
    }
    return NULL;
}

static clq_status check_quantization_config(const json_t *config, clq_error *error)
{
    if (!json_object_size(config))
        return CLQ_OK;
    const json_t *method = json_object_get(config, "quant_method");
    const char *feature = json_is_string(method) ? json_string_value(method) : "an unnamed method";
    if (is_text(method, "compressed-tensors"))
        feature = undecodable_feature(config);
    else if (is_text(method, "fp8"))
        feature = has_other_blocks(json_object_get(config, "weight_block_size")) ? "blocks other than 128 x 128" : NULL;
    if (feature)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "the model is already quantized with %s, which clquant cannot decode" NO_DECODER, feature);
    return CLQ_OK;
}

clq_status clqi_encoded_check_config(const clqi_model_folder *folder, clq_error *error)
{
    const json_t *places[] = {
        json_object_get(folder->config, "quantization_config"),
        json_object_get(folder->config, "compression_config"),
        json_object_get(folder->config, "quantization"), /* MLX */
        json_object_get(json_object_get(folder->config, "text_config"), "quantization_config"),
    };
    for (size_t i = 0; i < CLQI_COUNT(places); i++) {
        if (check_quantization_config(places[i], error) != CLQ_OK) {
            clqi_error_prefix(error, "%s/config.json", folder->path);
            return CLQ_UNSUPPORTED;
        }
    }
    return CLQ_OK;
}

static bool is_narrow_float(clqi_stored_dtype dtype)
{
    return clqi_stored_dtype_bits(dtype) <= 8 && dtype != CLQI_STORED_BOOL && dtype != CLQI_STORED_U8 &&
           dtype != CLQI_STORED_I8;
}

static bool has_scales(const clqi_stored_names *names, const char *module, size_t length)
{
    return clqi_stored_find(names, module, length, "weight_scale").stored ||
           clqi_stored_find(names, module, length, "weight_scale_inv").stored;
}

static bool has_codes(const clqi_stored_names *names, const char *module, size_t length)
{
    const clqi_stored_tensor *weight = clqi_stored_find(names, module, length, "weight").stored;
    return weight ? clqi_stored_dtype_bits(weight->dtype) <= 8
                  : clqi_stored_find(names, module, length, "weight_packed").stored != NULL;
}

clq_status clqi_encoded_kind(const clqi_stored_names *names, const clqi_stored_tensor *tensor, clqi_stored_kind *kind,
                             clq_error *error)
{
    static const char *const accessories[] = {"weight_scale",      "weight_scale_inv", "weight_global_scale",
                                              "weight_zero_point", "weight_shape",     NULL};
    static const char *const input_scales[] = {"input_scale", "input_zero_point", "input_global_scale", NULL};
    static const char *const cache_scales[] = {"k_scale", "v_scale", "kv_scale", "k_zero_point", "v_zero_point", NULL};
    /* GPTQ and AWQ, reordered groups, ModelOpt, bitsandbytes, gpt-oss, and fused FP8 experts. */
    static const char *const foreign[] = {"qweight", "weight_g_idx",     "weight_scale_2",      "absmax",
                                          "SCB",     "down_proj_blocks", "down_proj_scale_inv", NULL};
    const char *dot = strrchr(tensor->name, '.');
    const char *last = dot ? dot + 1 : tensor->name;
    const size_t length = (size_t)(last - tensor->name);
    const bool is_weight = strcmp(last, "weight") == 0;
    *kind = CLQI_KIND_PLAIN;
    if (clqi_name_is_among(last, foreign))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it belongs to a quantization that clquant cannot decode" NO_DECODER);
    if (strcmp(last, "weight_packed") == 0 || (is_weight && clqi_stored_dtype_bits(tensor->dtype) <= 8)) {
        if (has_scales(names, tensor->name, length))
            *kind = CLQI_KIND_CODES;
        else if (!is_weight || is_narrow_float(tensor->dtype) || tensor->rank == 2)
            return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                             "it is already quantized (%s), but has no weight_scale or weight_scale_inv" NO_DECODER,
                             clqi_stored_dtype_name(tensor->dtype));
    } else if (clqi_name_is_among(last, accessories) && has_codes(names, tensor->name, length)) {
        *kind = CLQI_KIND_ACCESSORY;
    } else if ((clqi_name_is_among(last, input_scales) && has_codes(names, tensor->name, length)) ||
               (clqi_name_is_among(last, cache_scales) &&
                json_object_get(names->folder->config, "quantization_config"))) {
        *kind = CLQI_KIND_ACTIVATION_SCALE;
    } else if (is_narrow_float(tensor->dtype) && tensor->rank == 3 && strstr(tensor->name, "experts")) {
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "these experts are already quantized, as one tensor" NO_DECODER);
    }
    return CLQ_OK;
}

static bool has_shape(const clqi_stored_tensor *tensor, uint64_t rows, uint64_t columns)
{
    return tensor->rank == 2 && tensor->shape[0] == rows && tensor->shape[1] == columns;
}

/* Packed integers do not show their width, so the layer says it in weight_shape. */
static clq_status describe_packed(clqi_stored_part size, clqi_location *location, uint64_t shape[2], clq_error *error)
{
    const bool is_pair = size.stored && size.stored->count == 2;
    if (!is_pair || (size.stored->dtype != CLQI_STORED_I64 && size.stored->dtype != CLQI_STORED_I32))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has no weight_shape of two integers");
    uint64_t stated[2] = {0};
    clqi_file file = {0};
    CLQI_TRY(clqi_shard_open(size.shard, &file, error));
    const clq_status status = clqi_file_read(&file, size.stored->offset, stated, size.stored->bytes, error);
    clqi_file_close(&file);
    CLQI_TRY(status);
    const uint64_t columns = size.stored->dtype == CLQI_STORED_I64 ? stated[1] : stated[0] >> 32;
    const uint64_t rows = size.stored->dtype == CLQI_STORED_I64 ? stated[0] : stated[0] & UINT32_MAX;
    const bool is_int8 = shape[1] == clqi_divide_up(columns, 4);
    if (rows != shape[0] || (!is_int8 && shape[1] != clqi_divide_up(columns, 8)))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its weight_shape does not fit its codes");
    shape[1] = columns;
    location->format.scheme = is_int8 ? "int8" : "int4";
    location->format.asymmetric = location->zero_points.stored != NULL;
    location->format.biased_codes = !location->format.asymmetric;
    return CLQ_OK;
}

/* Whether the scales are one for the tensor, for each row, for equal groups or for blocks. */
static bool describe_float_scales(clqi_location *location, const uint64_t shape[2], bool are_blocks)
{
    const clqi_stored_tensor *scales = location->scales.stored;
    clq_quantize_options *format = &location->format;
    format->scale_dtype = clqi_stored_dtype_native(scales->dtype);
    if (!clqi_dtype_is_float(format->scale_dtype))
        return false;
    const bool is_by_row = scales->rank > 0 && scales->rank <= 2 && scales->shape[0] == shape[0] && scales->count > 0;
    if (strcmp(format->scheme, "fp8") == 0 && (are_blocks || !is_by_row) &&
        has_shape(scales, clqi_divide_up(shape[0], BLOCK), clqi_divide_up(shape[1], BLOCK))) {
        format->scheme = "fp8-block";
    } else if (scales->count == 1) {
        format->grouping = CLQ_GROUPING_TENSOR;
    } else if (is_by_row && !are_blocks && shape[1] % (scales->count / shape[0]) == 0) {
        format->group_size = shape[1] / (scales->count / shape[0]);
    } else {
        return false;
    }
    const clqi_stored_tensor *zero_points = location->zero_points.stored;
    return !zero_points || (strcmp(format->scheme, "int4") == 0 && is_by_row && zero_points->dtype == CLQI_STORED_I32 &&
                            has_shape(zero_points, clqi_divide_up(shape[0], 8), scales->count / shape[0]));
}

static bool describe_byte_scales(clqi_location *location, uint64_t shape[2])
{
    const clqi_stored_tensor *scales = location->scales.stored, *global = location->global_scale.stored;
    const bool is_packed = location->values.stored->dtype == CLQI_STORED_U8;
    shape[1] *= is_packed ? 2 : 1;
    location->format.scheme = !is_packed ? "mxfp8" : global ? "nvfp4" : "mxfp4";
    if (location->zero_points.stored || !has_shape(scales, shape[0], clqi_divide_up(shape[1], global ? 16 : 32)))
        return false;
    if (global)
        return is_packed && scales->dtype == CLQI_STORED_F8_E4M3 && global->count == 1 &&
               clqi_dtype_is_float(clqi_stored_dtype_native(global->dtype));
    return scales->dtype == CLQI_STORED_U8 || scales->dtype == CLQI_STORED_F8_E8M0;
}

clq_status clqi_encoded_describe(const clqi_stored_names *names, clqi_location *location, uint64_t shape[2],
                                 clq_error *error)
{
    const clqi_stored_tensor *codes = location->values.stored;
    const char *dot = strrchr(codes->name, '.');
    const size_t length = dot ? (size_t)(dot + 1 - codes->name) : 0;
    const clqi_stored_part block_scales = clqi_stored_find(names, codes->name, length, "weight_scale_inv");
    location->scales =
        block_scales.stored ? block_scales : clqi_stored_find(names, codes->name, length, "weight_scale");
    location->zero_points = clqi_stored_find(names, codes->name, length, "weight_zero_point");
    location->global_scale = clqi_stored_find(names, codes->name, length, "weight_global_scale");
    location->format = (clq_quantize_options){.size = sizeof location->format};
    if (!location->scales.stored)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has no scales");
    location->stored_bytes = codes->bytes + location->scales.stored->bytes;
    shape[0] = codes->shape[0];
    shape[1] = codes->shape[1];

    const bool is_packed = clqi_name_ends_with(codes->name, "_packed");
    const bool has_byte_scales = clqi_stored_dtype_bits(location->scales.stored->dtype) == 8;
    bool is_known = codes->rank == 2 && codes->count > 0;
    if (is_known && has_byte_scales) {
        is_known =
            codes->dtype == (is_packed ? CLQI_STORED_U8 : CLQI_STORED_F8_E4M3) && describe_byte_scales(location, shape);
    } else if (is_known) {
        if (is_packed && codes->dtype == CLQI_STORED_I32)
            CLQI_TRY(
                describe_packed(clqi_stored_find(names, codes->name, length, "weight_shape"), location, shape, error));
        else if (!is_packed && (codes->dtype == CLQI_STORED_I8 || codes->dtype == CLQI_STORED_F8_E4M3))
            location->format.scheme = codes->dtype == CLQI_STORED_I8 ? "int8" : "fp8";
        is_known = location->format.scheme && !location->global_scale.stored &&
                   describe_float_scales(location, shape, block_scales.stored != NULL);
    }
    if (is_known)
        return CLQ_OK;
    clqi_text text = {0};
    clqi_text_append(&text, "%s ", clqi_stored_dtype_name(codes->dtype));
    clqi_text_append_list(&text, codes->shape, codes->rank);
    clqi_text_append(&text, " with %s scales ", clqi_stored_dtype_name(location->scales.stored->dtype));
    clqi_text_append_list(&text, location->scales.stored->shape, location->scales.stored->rank);
    return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it is already quantized (%s%s) in a way that clquant cannot decode",
                     text.chars, location->zero_points.stored ? " and zero points" : "");
}
