/* The tensors that a group makes a loader expect, against those that are stored. */
#include <inttypes.h>

#include "base/size.h"
#include "containers/compressed_tensors/check/checker.h"
#include "model/names.h"

typedef struct inspection {
    const clqi_checker *checker;
    const clqi_module *module;
    const clqi_group *group;
    unsigned loaders;
} inspection;

static const clqi_stored_tensor *require(const inspection *at, const char *part)
{
    const clqi_stored_tensor *tensor = clqi_module_part(at->checker, at->module, part).stored;
    if (!tensor)
        clqi_found(at->checker->findings, CLQI_ERROR_RULE("missing-tensor"), at->loaders, at->module->name,
                   "it has no %s, which %s (%s) needs", part, at->group->name, at->group->format);
    return tensor;
}

static void report_misfit(const inspection *at, const clqi_stored_tensor *tensor, const char *dtype, uint64_t rows,
                          uint64_t columns)
{
    clqi_text stored = {0};
    clqi_text_append_tensor(&stored, tensor);
    clqi_found(at->checker->findings, CLQI_ERROR_RULE("wrong-tensor"), at->loaders, at->module->name,
               "its %s is %s, but %s (%s) needs %s [%" PRIu64 ", %" PRIu64 "]", clqi_last_part(tensor->name),
               stored.chars, at->group->name, at->group->format, dtype, rows, columns);
}

static void require_scalar(const inspection *at, const char *part)
{
    const clqi_stored_tensor *tensor = require(at, part);
    if (tensor && (tensor->count != 1 || !clqi_holds_floats(tensor)))
        report_misfit(at, tensor, "floats", 1, 1);
}

static bool check_codes(const inspection *at)
{
    const clqi_packing packing = at->group->packing;
    const clqi_stored_dtype dtype = packing == CLQI_PACKING_WORDS     ? CLQI_STORED_I32
                                    : packing == CLQI_PACKING_NIBBLES ? CLQI_STORED_U8
                                    : at->group->weights.is_float     ? CLQI_STORED_F8_E4M3
                                                                      : CLQI_STORED_I8;
    const clqi_stored_tensor *codes = require(at, packing == CLQI_PACKING_BYTES ? "weight" : "weight_packed");
    const bool fits = codes && codes->dtype == dtype && codes->rank == 2;
    if (codes && !fits)
        report_misfit(at, codes, clqi_stored_dtype_name(dtype), codes->shape[0], codes->shape[1]);
    return fits;
}

/* The inputs that a module's groups cover; 0 if it has none. */
static uint64_t grouped_columns(const clqi_checker *checker, const clqi_module *module, const clqi_group *group)
{
    const clqi_stored_tensor *scales = clqi_module_part(checker, module, "weight_scale").stored;
    return scales && scales->rank == 2 ? clqi_multiply(scales->shape[1], group->weights.block[1]) : 0;
}

/* Before 0.18, compressed-tensors let no code cross a word. */
static bool has_padded_words(const clqi_checker *checker, const clqi_module *module, const clqi_group *group)
{
    const uint64_t columns = grouped_columns(checker, module, group), words = module->weight->shape[1];
    return group->packing == CLQI_PACKING_WORDS && clqi_divide_up(columns, 32 / group->weights.bits) == words &&
           clqi_divide_up(clqi_multiply(columns, group->weights.bits), 32) != words;
}

uint64_t clqi_module_columns(const clqi_checker *checker, const clqi_module *module, const clqi_group *group)
{
    const uint64_t stored = module->weight->shape[1];
    if (group->packing != CLQI_PACKING_WORDS)
        return clqi_multiply(stored, group->packing == CLQI_PACKING_NIBBLES ? 2 : 1);
    /* The last word may be padded, so groups that fill the same words tell more. */
    const uint64_t grouped = grouped_columns(checker, module, group);
    return clqi_divide_up(clqi_multiply(grouped, group->weights.bits), 32) == stored
               ? grouped
               : clqi_multiply(stored, 32) / group->weights.bits;
}

static void check_scales(const inspection *at, const uint64_t grid[2])
{
    const clqi_numbers *weights = &at->group->weights;
    const bool has_global_scale = weights->strategy == CLQI_PER_TENSOR_GROUP;
    const clqi_stored_tensor *scales = require(at, "weight_scale");
    if (has_global_scale)
        require_scalar(at, "weight_global_scale");
    if (!scales)
        return;
    const bool are_bytes =
        has_global_scale || weights->has_exponent_scales || at->group->packing == CLQI_PACKING_NIBBLES;
    const clqi_stored_dtype byte = has_global_scale ? CLQI_STORED_F8_E4M3 : CLQI_STORED_U8;
    const bool has_shape =
        weights->strategy == CLQI_PER_TENSOR ? scales->count == 1 : clqi_has_shape(scales, grid[0], grid[1]);
    if (!has_shape || !(are_bytes ? scales->dtype == byte : clqi_holds_floats(scales)))
        report_misfit(at, scales, are_bytes ? clqi_stored_dtype_name(byte) : "floats", grid[0], grid[1]);
}

static void check_zero_points(const inspection *at, const uint64_t grid[2])
{
    const clqi_numbers *weights = &at->group->weights;
    const clqi_stored_tensor *stored = require(at, "weight_zero_point");
    const uint64_t words = clqi_divide_up(clqi_multiply(grid[0], weights->bits), 32);
    const bool is_packed = at->group->packing == CLQI_PACKING_WORDS && weights->block[0] == 1;
    if (stored && is_packed && (stored->dtype != CLQI_STORED_I32 || !clqi_has_shape(stored, words, grid[1])))
        report_misfit(at, stored, "I32", words, grid[1]);
}

static const char *input_scale_of(const clqi_numbers *inputs)
{
    if (!inputs->bits || inputs->is_dynamic)
        return NULL;
    return inputs->strategy == CLQI_PER_TENSOR_GROUP ? "input_global_scale" : "input_scale";
}

/* Tensors for which the loaded module has no parameter. */
static void check_leftovers(const inspection *at)
{
    const clqi_numbers *weights = &at->group->weights;
    const char *input_scale = input_scale_of(&at->group->inputs);
    const char *const leftovers[] = {
        at->group->packing == CLQI_PACKING_BYTES ? NULL : "weight",
        "activation_scale",
        "weight_scale_inv",
        "weight_scale_2",
        weights->strategy == CLQI_PER_TENSOR_GROUP ? NULL : "weight_global_scale",
        weights->is_symmetric ? "weight_zero_point" : NULL,
        input_scale ? NULL : "input_scale",
        input_scale ? NULL : "input_global_scale",
    };
    clqi_findings *findings = at->checker->findings;
    for (size_t i = 0; i < CLQI_COUNT(leftovers); i++) {
        if (!leftovers[i] || !clqi_module_part(at->checker, at->module, leftovers[i]).stored)
            continue;
        clqi_found(findings, CLQI_ERROR_RULE("unused-tensor"), at->loaders & CLQI_IN_VLLM, at->module->name,
                   "%s has no use for its %s, so loading stops", at->group->name, leftovers[i]);
        clqi_found(findings, CLQI_WARNING_RULE("unused-tensor"), at->loaders & CLQI_IN_TRANSFORMERS, at->module->name,
                   "%s has no use for its %s, which is ignored", at->group->name, leftovers[i]);
    }
    if (clqi_module_part(at->checker, at->module, "weight_g_idx").stored)
        clqi_found(findings, CLQI_ERROR_RULE("reordered-groups"), at->loaders & ~(unsigned)CLQI_IN_TRANSFORMERS_4,
                   at->module->name, "weight_g_idx is no longer supported; `clquant quantize` can convert the model");
}

void clqi_check_module_parts(const clqi_checker *checker, const clqi_module *module, const clqi_group *group,
                             unsigned loaders)
{
    const inspection at = {checker, module, group, loaders};
    if (group->packing == CLQI_PACKING_UNKNOWN || !check_codes(&at))
        return;
    if (has_padded_words(checker, module, group)) {
        clqi_found(checker->findings, CLQI_ERROR_RULE("padded-words"), loaders, module->name,
                   "each word of its %u-bit codes is padded, which only compressed-tensors before 0.18 reads",
                   group->weights.bits);
        return;
    }
    const uint64_t *block = group->weights.block, columns = clqi_module_columns(checker, module, group);
    const uint64_t grid[2] = {block[0] ? clqi_divide_up(module->weight->shape[0], block[0]) : 1,
                              block[1] ? clqi_divide_up(columns, block[1]) : 1};
    if (block[0] == 1 && block[1] && columns % block[1] != 0)
        clqi_found(checker->findings, CLQI_ERROR_RULE("short-group"), loaders, module->name,
                   "groups of %" PRIu64 " do not divide its %" PRIu64 " inputs, so scales go to the wrong weights",
                   block[1], columns);
    check_scales(&at, grid);
    if (!group->weights.is_symmetric)
        check_zero_points(&at, grid);
    if (group->packing == CLQI_PACKING_WORDS)
        require(&at, "weight_shape");
    if (input_scale_of(&group->inputs))
        require_scalar(&at, input_scale_of(&group->inputs));
    if (input_scale_of(&group->inputs) && !group->inputs.is_symmetric)
        require(&at, "input_zero_point");
    check_leftovers(&at);
}

void clqi_check_cache_parts(const clqi_checker *checker)
{
    static const char *const queries[] = {"q_proj", "qkv_proj", "q_b_proj", NULL};
    const clqi_numbers *cache = &checker->groups.cache;
    for (size_t i = 0; i < checker->module_count && cache->bits && !cache->is_dynamic; i++) {
        /* The scales are the projections' siblings, in the attention module. */
        const clqi_module *query = &checker->modules[i];
        if (checker->model.infos[i].role != CLQI_ROLE_LINEAR ||
            !clqi_name_is_among(clqi_last_part(query->name), queries))
            continue;
        if (!clqi_find_sibling(&checker->names, query->name, "k_scale").stored ||
            !clqi_find_sibling(&checker->names, query->name, "v_scale").stored)
            clqi_found(checker->findings, CLQI_ERROR_RULE("missing-cache-scale"), CLQI_IN_ALL, query->name,
                       "there is a kv_cache_scheme, but no k_scale and v_scale beside this module");
    }
}
