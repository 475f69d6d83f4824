#include "ops/gguf/describe.h"

#include <inttypes.h>
#include <string.h>

#include "base/options.h"
#include "base/tensor.h"

bool clqi_names_gguf_type(const clq_quantize_options *options)
{
    clq_quantize_options copy;
    return clqi_options_read(options, &copy, sizeof copy, NULL) == CLQ_OK && clq_gguf_type_of_scheme(copy.scheme);
}

/* The first option that is set although the type's layout leaves no such choice, or NULL. */
static const char *unwanted_option(const clqi_gguf_type *type, const clq_quantize_options *options)
{
    const struct {
        bool is_set;
        const char *name;
    } choices[] = {
        {options->scale_rule && options->scale_rule != CLQ_RULE_SEARCH, "scale rule but search"},
        {options->layout && options->layout != CLQ_LAYOUT_ROWS, "layout but rows"},
        {options->arithmetic && options->arithmetic != CLQ_ARITHMETIC_DIVIDE, "choice of arithmetic"},
        {options->grouping != CLQ_GROUPING_DEFAULT, "other grouping"},
        {options->group_size && options->group_size != type->info.block_values, "other group size"},
        {options->scale_dtype != CLQ_DTYPE_DEFAULT, "scale dtype"},
        {options->global_scale != 0, "global scale"},
        {options->asymmetric, "zero points"},
        {options->biased_codes, "biased codes"},
        {options->given_scales, "given scales"},
    };
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        if (choices[i].is_set)
            return choices[i].name;
    return NULL;
}

clq_status clqi_gguf_describe(const clq_tensor *values, const clq_quantize_options *options, clqi_gguf_problem *problem,
                              clq_quantized *parts, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check_shape(values, "the tensor", error));
    clq_quantize_options given;
    CLQI_TRY(clqi_options_read(options, &given, sizeof given, error));
    const clqi_gguf_type *type = clqi_gguf_type_named(given.scheme);
    const clq_gguf_type *info = &type->info;
    const char *unwanted = unwanted_option(type, &given);
    if (unwanted)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s has GGUF's fixed blocks, so it takes no %s", info->scheme,
                         unwanted);
    const uint64_t columns = values->rank ? values->shape[values->rank - 1] : 1;
    if (columns % info->block_values)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s needs rows that are a multiple of %" PRIu32 " values long, not %" PRIu64, info->scheme,
                         info->block_values, columns);

    *problem = (clqi_gguf_problem){
        .type = type,
        .dtype = values->dtype,
        .rows = columns ? clqi_tensor_count(values) / columns : 0,
        .columns = columns,
        .has_importances = given.importances != NULL,
    };
    clq_quantized described = {.codes = {.dtype = CLQ_U8, .rank = values->rank}, .rank = values->rank};
    memcpy(described.shape, values->shape, values->rank * sizeof *values->shape);
    memcpy(described.codes.shape, values->shape, values->rank * sizeof *values->shape);
    described.codes.shape[values->rank - 1] = columns / info->block_values * info->block_bytes;
    described.options =
        *CLQ_QUANTIZE_OPTIONS(.scheme = info->scheme, .scale_rule = CLQ_RULE_SEARCH, .layout = CLQ_LAYOUT_ROWS,
                              .arithmetic = CLQ_ARITHMETIC_DIVIDE, .importances = given.importances,
                              .importance_count = given.importance_count);
    *parts = described;
    return CLQ_OK;
}
