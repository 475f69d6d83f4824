#include "jobs/checkpoint/recipe.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"

static const clqi_storage storages[CLQI_CHECKPOINT_SCHEMES] = {
    {"mxfp4", "mxfp4-pack-quantized", "group", "group", "torch.uint8", CLQI_STORED_U8, 0, false},
    {"mxfp8", "mxfp8-quantized", "group", "group", "torch.uint8", CLQI_STORED_F8_E4M3, 0, false},
    {"nvfp4", "nvfp4-pack-quantized", "tensor_group", "tensor_group", "torch.float8_e4m3fn", CLQI_STORED_U8, 2688,
     false},
    {"fp8", "float-quantized", "channel", "token", NULL, CLQI_STORED_F8_E4M3, 448, true},
    {"fp8-block", "float-quantized", "block", "group", NULL, CLQI_STORED_F8_E4M3, 0, true},
    {"int8", "pack-quantized", "channel", "token", NULL, CLQI_STORED_I32, 127, false},
    {"int4", "pack-quantized", "group", NULL, NULL, CLQI_STORED_I32, 0, false},
};

/* Kernels that multiply in int8 want their weights unpacked. */
static const clqi_storage int8_with_activations = {
    "int8", "int-quantized", "channel", "token", NULL, CLQI_STORED_I8, 127, false,
};

const char *clq_checkpoint_scheme_at(size_t index)
{
    return index < CLQI_COUNT(storages) ? storages[index].scheme : NULL;
}

clq_status clqi_checkpoint_scheme_find(const char *name, size_t length, size_t *scheme, clq_error *error)
{
    const char *names[CLQI_COUNT(storages)];
    for (size_t i = 0; i < CLQI_COUNT(storages); i++)
        names[i] = storages[i].scheme;
    clqi_text text = {0};
    clqi_text_append(&text, "%.*s", (int)clqi_min(length, 100), name);
    const clq_status status = clqi_parse_name("checkpoint scheme", text.chars, names, CLQI_COUNT(names), scheme, error);
    const clq_scheme_info *info = NULL;
    if (status != CLQ_OK && clq_scheme_find(text.chars, &info, NULL) == CLQ_OK)
        clqi_error_prefix(error, "compressed-tensors has no format for %s, so only `cast` writes it", info->name);
    return status;
}

static clq_activations choose_activations(const clqi_storage *storage, const clq_checkpoint_options *options)
{
    clq_activations wanted = options->activations;
    if (wanted == CLQ_ACTIVATIONS_DEFAULT && options->activation_table)
        wanted = CLQ_ACTIVATIONS_STATIC;
    if (wanted == CLQ_ACTIVATIONS_DEFAULT)
        return storage->is_dynamic_by_default ? CLQ_ACTIVATIONS_DYNAMIC : CLQ_ACTIVATIONS_NONE;
    if (!storage->input_strategy)
        return CLQ_ACTIVATIONS_NONE;
    return wanted == CLQ_ACTIVATIONS_STATIC && storage->input_largest == 0 ? CLQ_ACTIVATIONS_DYNAMIC : wanted;
}

clq_status clqi_recipe_make(size_t scheme, const clq_checkpoint_options *options, clq_dtype model_dtype,
                            clqi_recipe *recipe, clq_error *error)
{
    const clqi_storage *storage = &storages[scheme];
    *recipe = (clqi_recipe){.storage = storage, .activations = choose_activations(storage, options)};
    CLQI_TRY(clq_scheme_find(storage->scheme, &recipe->info, error));
    const clq_scheme_info *info = recipe->info;
    if (info->is_integer && info->bits == 8 && recipe->activations != CLQ_ACTIVATIONS_NONE)
        recipe->storage = &int8_with_activations;

    clq_quantize_options *made = &recipe->options;
    *made = (clq_quantize_options){.size = sizeof *made, .scheme = info->name, .scale_rule = info->rules[0]};
    for (size_t i = 0; i < CLQI_COUNT(info->rules) && info->rules[i]; i++) {
        if (info->rules[i] == options->scale_rule)
            made->scale_rule = options->scale_rule;
    }
    if (info->scale_format == CLQ_SCALE_FLOAT)
        made->scale_dtype = model_dtype;
    if (clqi_recipe_takes_groups(recipe)) {
        made->group_size = options->group_size;
        made->asymmetric = options->asymmetric;
    }
    made->biased_codes = recipe->storage->codes == CLQI_STORED_I32 && !made->asymmetric;
    return CLQ_OK;
}

bool clqi_recipe_takes_groups(const clqi_recipe *recipe)
{
    return recipe->info->is_integer && recipe->info->bits == 4;
}

bool clqi_recipe_has_global_scale(const clqi_recipe *recipe)
{
    return recipe->info->scale_format == CLQ_SCALE_E4M3;
}

bool clqi_recipe_survives_fusing(const clqi_recipe *recipe)
{
    if (recipe->storage->codes == CLQI_STORED_F8_E4M3)
        return clqi_recipe_group(recipe) == 0;
    return !clqi_recipe_has_global_scale(recipe) && !recipe->options.asymmetric;
}

uint64_t clqi_recipe_group(const clqi_recipe *recipe)
{
    return recipe->options.group_size ? recipe->options.group_size : recipe->info->block_columns;
}

bool clqi_recipe_divides(const clqi_recipe *recipe, const uint64_t shape[2])
{
    return shape[0] % recipe->info->block_rows == 0 && shape[1] % clqi_max(clqi_recipe_group(recipe), 1) == 0;
}

clqi_part_layout clqi_recipe_part(const clqi_recipe *recipe, clqi_part part, const uint64_t shape[2])
{
    const clqi_stored_dtype codes = recipe->storage->codes;
    const bool has_global_scale = clqi_recipe_has_global_scale(recipe);
    const uint64_t groups = clqi_recipe_group(recipe) ? shape[1] / clqi_recipe_group(recipe) : 1;
    if (part == CLQI_PART_VALUES) {
        const char *name = codes == CLQI_STORED_U8 || codes == CLQI_STORED_I32 ? "weight_packed" : "weight";
        const uint64_t width = clqi_divide_up(shape[1], clqi_stored_dtype_bits(codes) / recipe->info->bits);
        return (clqi_part_layout){name, codes, 2, {shape[0], width}};
    }
    if (part == CLQI_PART_SCALES) {
        const clqi_stored_dtype byte = has_global_scale ? CLQI_STORED_F8_E4M3 : CLQI_STORED_U8;
        const clqi_stored_dtype dtype =
            recipe->storage->scale_type ? byte : clqi_stored_dtype_of(recipe->options.scale_dtype);
        return (clqi_part_layout){"weight_scale", dtype, 2, {shape[0] / recipe->info->block_rows, groups}};
    }
    if (part == CLQI_PART_ZERO_POINTS && recipe->options.asymmetric)
        return (clqi_part_layout){"weight_zero_point", CLQI_STORED_I32, 2, {clqi_divide_up(shape[0], 8), groups}};
    if (part == CLQI_PART_GLOBAL_SCALE && has_global_scale)
        return (clqi_part_layout){"weight_global_scale", CLQI_STORED_F32, 1, {1}};
    if (part == CLQI_PART_SHAPE && codes == CLQI_STORED_I32)
        return (clqi_part_layout){"weight_shape", CLQI_STORED_I64, 1, {2}};
    if (part == CLQI_PART_INPUT_SCALE && recipe->activations == CLQ_ACTIVATIONS_STATIC)
        return (clqi_part_layout){has_global_scale ? "input_global_scale" : "input_scale", CLQI_STORED_F32, 1, {1}};
    return (clqi_part_layout){0};
}

float clqi_recipe_input_scale(const clqi_recipe *recipe, float largest_activation)
{
    if (clqi_recipe_has_global_scale(recipe))
        return clq_nvfp4_global_scale(largest_activation);
    return largest_activation == 0 ? 1 : fmaxf(largest_activation / recipe->storage->input_largest, FLT_MIN);
}

/* Takes `dynamic`. */
static json_t *describe_numbers(const clqi_recipe *recipe, const char *strategy, json_t *dynamic)
{
    const bool has_groups = strstr(strategy, "group") != NULL, has_blocks = strcmp(strategy, "block") == 0;
    const json_int_t group = (json_int_t)clqi_recipe_group(recipe);
    const char *scale_type = recipe->storage->scale_type;
    json_t *numbers = json_pack("{s:i, s:s, s:b, s:s, s:o}", "num_bits", (int)recipe->info->bits, "type",
                                recipe->info->is_integer ? "int" : "float", "symmetric", !recipe->options.asymmetric,
                                "strategy", strategy, "dynamic", dynamic);
    if ((scale_type && json_object_set_new(numbers, "scale_dtype", json_string(scale_type))) ||
        (recipe->options.asymmetric && json_object_set_new(numbers, "zp_dtype", json_string("torch.int8"))) ||
        (has_groups && json_object_set_new(numbers, "group_size", json_integer(group))) ||
        (has_blocks && json_object_set_new(numbers, "block_structure", json_pack("[I, I]", group, group)))) {
        json_decref(numbers);
        return NULL;
    }
    return numbers;
}

static json_t *describe_activations(const clqi_recipe *recipe)
{
    if (recipe->activations == CLQ_ACTIVATIONS_NONE)
        return json_null();
    if (clqi_recipe_has_global_scale(recipe))
        return describe_numbers(recipe, recipe->storage->input_strategy, json_string("local"));
    if (recipe->activations == CLQ_ACTIVATIONS_STATIC)
        return describe_numbers(recipe, "tensor", json_false());
    return describe_numbers(recipe, recipe->storage->input_strategy, json_true());
}

json_t *clqi_recipe_describe(const clqi_recipe *recipe, json_t *targets)
{
    return json_pack("{s:o, s:s, s:o, s:o}", "targets", targets, "format", recipe->storage->format, "weights",
                     describe_numbers(recipe, recipe->storage->strategy, json_false()), "input_activations",
                     describe_activations(recipe));
}
