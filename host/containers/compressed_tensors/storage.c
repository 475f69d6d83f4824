#include "containers/compressed_tensors/storage.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"

#define GROUPED_INTEGERS(name)                                                                       \
    {                                                                                                \
        .scheme = (name), .format = "pack-quantized", .codes = CLQI_STORED_I32, .strategy = "group", \
        .takes_groups = true                                                                         \
    }

static const clqi_storage storages[] = {
    {.scheme = "mxfp4",
     .format = "mxfp4-pack-quantized",
     .codes = CLQI_STORED_U8,
     .strategy = "group",
     .input_strategy = "group",
     .scale_type = "torch.uint8"},
    {.scheme = "mxfp8",
     .format = "mxfp8-quantized",
     .codes = CLQI_STORED_F8_E4M3,
     .strategy = "group",
     .input_strategy = "group",
     .scale_type = "torch.uint8"},
    {.scheme = "nvfp4",
     .format = "nvfp4-pack-quantized",
     .codes = CLQI_STORED_U8,
     .strategy = "tensor_group",
     .input_strategy = "tensor_group",
     .scale_type = "torch.float8_e4m3fn",
     .input_max = 2688},
    {.scheme = "fp8",
     .format = "float-quantized",
     .codes = CLQI_STORED_F8_E4M3,
     .strategy = "channel",
     .input_strategy = "token",
     .input_max = 448,
     .is_dynamic_by_default = true},
    {.scheme = "fp8-block",
     .format = "float-quantized",
     .codes = CLQI_STORED_F8_E4M3,
     .strategy = "block",
     .input_strategy = "group",
     .is_dynamic_by_default = true},
    {.scheme = "int8",
     .format = "pack-quantized",
     .codes = CLQI_STORED_I32,
     .strategy = "channel",
     .input_strategy = "token",
     .input_max = 127},
    GROUPED_INTEGERS("int4"),
    GROUPED_INTEGERS("int2"),
    GROUPED_INTEGERS("int3"),
    GROUPED_INTEGERS("int5"),
    GROUPED_INTEGERS("int6"),
    GROUPED_INTEGERS("int7"),
    GROUPED_INTEGERS("int8-group"),
};

/* Kernels that multiply in int8 want their weights unpacked. */
static const clqi_storage int8_with_activations = {.scheme = "int8",
                                                   .format = "int-quantized",
                                                   .codes = CLQI_STORED_I8,
                                                   .strategy = "channel",
                                                   .input_strategy = "token",
                                                   .input_max = 127};

static const clqi_storage unpacked_rows = {.format = "naive-quantized", .codes = CLQI_STORED_I8, .strategy = "channel"};
static const clqi_storage unpacked_groups = {.format = "naive-quantized", .codes = CLQI_STORED_I8, .strategy = "group"};

/* The names that llm-compressor and model cards use. */
static const struct {
    const char *name;
    clqi_preset preset;
} usual_names[] = {
    {"W2A16", {"int2", CLQ_ACTIVATIONS_NONE, false}},
    {"W3A16", {"int3", CLQ_ACTIVATIONS_NONE, false}},
    {"W4A16", {"int4", CLQ_ACTIVATIONS_NONE, false}},
    {"W4A16_ASYM", {"int4", CLQ_ACTIVATIONS_NONE, true}},
    {"W5A16", {"int5", CLQ_ACTIVATIONS_NONE, false}},
    {"W6A16", {"int6", CLQ_ACTIVATIONS_NONE, false}},
    {"W7A16", {"int7", CLQ_ACTIVATIONS_NONE, false}},
    {"W8A16", {"int8", CLQ_ACTIVATIONS_NONE, false}},
    {"W8A8", {"int8", CLQ_ACTIVATIONS_DYNAMIC, false}},
    {"FP8_DYNAMIC", {"fp8", CLQ_ACTIVATIONS_DYNAMIC, false}},
    {"FP8_BLOCK", {"fp8-block", CLQ_ACTIVATIONS_DYNAMIC, false}},
    {"NVFP4A16", {"nvfp4", CLQ_ACTIVATIONS_NONE, false}},
    {"MXFP4A16", {"mxfp4", CLQ_ACTIVATIONS_NONE, false}},
    {"MXFP8A16", {"mxfp8", CLQ_ACTIVATIONS_NONE, false}},
};

const char *clq_checkpoint_scheme_at(size_t index)
{
    return index < CLQI_COUNT(storages) ? storages[index].scheme : NULL;
}

clq_status clqi_preset_parse(const char *name, size_t length, clqi_preset *preset, clq_error *error)
{
    clqi_text text = {0};
    clqi_text_append(&text, "%.*s", (int)clqi_min(length, 100), name);
    const char *names[CLQI_COUNT(storages) + CLQI_COUNT(usual_names)];
    for (size_t i = 0; i < CLQI_COUNT(names); i++)
        names[i] = i < CLQI_COUNT(storages) ? storages[i].scheme : usual_names[i - CLQI_COUNT(storages)].name;
    size_t index = 0;
    const clq_status status = clqi_parse_name("checkpoint scheme", text.chars, names, CLQI_COUNT(names), &index, error);
    const clq_scheme_info *info = NULL;
    if (status != CLQ_OK && clq_scheme_find(text.chars, &info, NULL) == CLQ_OK)
        clqi_error_prefix(error, "compressed-tensors has no format for %s, so only `cast` writes it", info->name);
    *preset = index < CLQI_COUNT(storages) ? (clqi_preset){.scheme = names[index]}
                                           : usual_names[index - CLQI_COUNT(storages)].preset;
    return status;
}

static const clqi_storage *storage_named(const char *scheme)
{
    const clqi_storage *storage = storages;
    while (strcmp(storage->scheme, scheme) != 0)
        storage++;
    return storage;
}

const clqi_storage *clqi_storage_of(const clqi_format *format)
{
    if (format->is_unpacked)
        return clqi_format_group(format) ? &unpacked_groups : &unpacked_rows;
    const bool is_int8 = format->scheme->is_integer && format->scheme->bits == 8;
    return is_int8 && format->activations != CLQ_ACTIVATIONS_NONE ? &int8_with_activations
                                                                  : storage_named(format->scheme->name);
}

static clq_activations choose_activations(const clqi_storage *storage, clq_activations wanted)
{
    if (wanted == CLQ_ACTIVATIONS_DEFAULT)
        return storage->is_dynamic_by_default ? CLQ_ACTIVATIONS_DYNAMIC : CLQ_ACTIVATIONS_NONE;
    if (!storage->input_strategy)
        return CLQ_ACTIVATIONS_NONE;
    return wanted == CLQ_ACTIVATIONS_STATIC && storage->input_max == 0 ? CLQ_ACTIVATIONS_DYNAMIC : wanted;
}

clq_status clqi_preset_resolve(const clqi_preset *preset, const clq_checkpoint_options *options, clq_dtype model_dtype,
                               clqi_format *format, clq_error *error)
{
    const clqi_storage *storage = storage_named(preset->scheme);
    const bool takes_option = !preset->activations || (preset->activations == CLQ_ACTIVATIONS_DYNAMIC &&
                                                       options->activations == CLQ_ACTIVATIONS_STATIC);
    *format = (clqi_format){
        .activations = choose_activations(storage, takes_option ? options->activations : preset->activations),
        .has_free_group_size = storage->takes_groups && !options->group_size,
        /* transformers narrows it to bf16, so the codes are made for a value that survives that. */
        .has_bf16_global_scale = true,
    };
    CLQI_TRY(clq_scheme_find(storage->scheme, &format->scheme, error));
    const clq_scheme_info *scheme = format->scheme;
    clq_quantize_options *made = &format->options;
    *made = (clq_quantize_options){.size = sizeof *made, .scheme = scheme->name, .scale_rule = scheme->rules[0]};
    /* Only a search has a use for importances. */
    const clq_scale_rule rule = options->imatrix && !options->scale_rule ? CLQ_RULE_SEARCH : options->scale_rule;
    for (size_t i = 0; i < CLQI_COUNT(scheme->rules) && scheme->rules[i]; i++) {
        if (scheme->rules[i] == rule)
            made->scale_rule = rule;
    }
    if (scheme->scale_format == CLQ_SCALE_FLOAT)
        made->scale_dtype = model_dtype;
    if (storage->takes_groups) {
        made->group_size = options->group_size ? options->group_size : scheme->block_columns;
        made->asymmetric = options->asymmetric || preset->asymmetric;
    }
    made->biased_codes = clqi_storage_of(format)->codes == CLQI_STORED_I32 && !made->asymmetric;
    return CLQ_OK;
}

const char *clqi_activations_name(clq_activations activations)
{
    return (const char *[]){"default", "none", "dynamic", "static"}[activations];
}

bool clqi_format_is_packed(const clqi_format *format)
{
    const clqi_stored_dtype codes = clqi_storage_of(format)->codes;
    return codes == CLQI_STORED_U8 || codes == CLQI_STORED_I32;
}

uint64_t clqi_format_group(const clqi_format *format)
{
    return format->options.group_size ? format->options.group_size : format->scheme->block_columns;
}

clqi_part_layout clqi_format_part(const clqi_format *format, clqi_weight_part part, const uint64_t shape[2])
{
    const clqi_stored_dtype codes = clqi_storage_of(format)->codes;
    const bool has_global_scale = clqi_format_has_global_scale(format);
    const uint64_t groups = clqi_format_group(format) ? shape[1] / clqi_format_group(format) : 1;
    if (part == CLQI_WEIGHT_VALUES) {
        const char *name = clqi_format_is_packed(format) ? "weight_packed" : "weight";
        const uint64_t width = clqi_divide_up(shape[1] * format->scheme->bits, clqi_stored_dtype_bits(codes));
        return (clqi_part_layout){name, codes, 2, {shape[0], width}};
    }
    if (part == CLQI_WEIGHT_SCALES) {
        const clqi_stored_dtype byte = has_global_scale ? CLQI_STORED_F8_E4M3 : CLQI_STORED_U8;
        const clqi_stored_dtype dtype =
            clqi_storage_of(format)->scale_type ? byte : clqi_stored_dtype_of(format->options.scale_dtype);
        return (clqi_part_layout){"weight_scale", dtype, 2, {shape[0] / format->scheme->block_rows, groups}};
    }
    if (part == CLQI_WEIGHT_ZERO_POINTS && format->options.asymmetric)
        return (clqi_part_layout){
            "weight_zero_point", CLQI_STORED_I32, 2, {clqi_divide_up(shape[0] * format->scheme->bits, 32), groups}};
    if (part == CLQI_WEIGHT_GLOBAL_SCALE && has_global_scale)
        return (clqi_part_layout){"weight_global_scale", CLQI_STORED_F32, 1, {1}};
    if (part == CLQI_WEIGHT_SHAPE && codes == CLQI_STORED_I32)
        return (clqi_part_layout){"weight_shape", CLQI_STORED_I64, 1, {2}};
    if (part == CLQI_WEIGHT_INPUT_SCALE && format->activations == CLQ_ACTIVATIONS_STATIC)
        return (clqi_part_layout){has_global_scale ? "input_global_scale" : "input_scale", CLQI_STORED_F32, 1, {1}};
    return (clqi_part_layout){0};
}

float clqi_format_input_scale(const clqi_format *format, float amax)
{
    if (clqi_format_has_global_scale(format))
        return clq_nvfp4_global_scale(amax);
    return amax == 0 ? 1 : fmaxf(amax / clqi_storage_of(format)->input_max, FLT_MIN);
}

/* Takes `dynamic`. */
static json_t *describe_numbers(const clqi_format *format, const char *strategy, json_t *dynamic)
{
    const bool has_groups = strstr(strategy, "group") != NULL, has_blocks = strcmp(strategy, "block") == 0;
    const json_int_t group = (json_int_t)clqi_format_group(format);
    const char *scale_type = clqi_storage_of(format)->scale_type;
    json_t *numbers = json_pack("{s:i, s:s, s:b, s:s, s:o}", "num_bits", (int)format->scheme->bits, "type",
                                format->scheme->is_integer ? "int" : "float", "symmetric", !format->options.asymmetric,
                                "strategy", strategy, "dynamic", dynamic);
    if ((scale_type && json_object_set_new(numbers, "scale_dtype", json_string(scale_type))) ||
        (format->options.asymmetric && json_object_set_new(numbers, "zp_dtype", json_string("torch.int8"))) ||
        (has_groups && json_object_set_new(numbers, "group_size", json_integer(group))) ||
        (has_blocks && json_object_set_new(numbers, "block_structure", json_pack("[I, I]", group, group)))) {
        json_decref(numbers);
        return NULL;
    }
    return numbers;
}

static json_t *describe_activations(const clqi_format *format)
{
    if (format->activations == CLQ_ACTIVATIONS_NONE)
        return json_null();
    if (clqi_format_has_global_scale(format))
        return describe_numbers(format, clqi_storage_of(format)->input_strategy, json_string("local"));
    if (format->activations == CLQ_ACTIVATIONS_STATIC)
        return describe_numbers(format, "tensor", json_false());
    return describe_numbers(format, clqi_storage_of(format)->input_strategy, json_true());
}

json_t *clqi_format_describe(const clqi_format *format, json_t *targets)
{
    return json_pack("{s:o, s:s, s:o, s:o}", "targets", targets, "format", clqi_storage_of(format)->format, "weights",
                     describe_numbers(format, clqi_storage_of(format)->strategy, json_false()), "input_activations",
                     describe_activations(format));
}
