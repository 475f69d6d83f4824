#include "ops/rounding/weighted.h"

#include <stdlib.h>

#include "ops/quantization/importances.h"
#include "ops/rounding/rounding.h"

/* A diagonal Hessian gives no feedback, so one line of zeros stands for every line of its factor. */
static clq_status make_diagonal(clq_context *context, const clq_quantize_options *options, clq_rounding *rounding,
                                clq_error *error)
{
    const uint64_t columns = rounding->info.inputs;
    CLQI_TRY(clqi_importances_prepare(options, columns, &rounding->column_weights, error));
    rounding->column_of_line = rounding->line_of_column = calloc(columns + 1, sizeof(uint32_t));
    if (!rounding->column_of_line)
        return CLQI_OUT_OF_MEMORY(error);
    for (uint64_t column = 0; column < columns; column++)
        rounding->column_of_line[column] = (uint32_t)column;
    CLQI_TRY(clqi_matrix_create_zeros(context, 1, (int64_t)columns + 1, &rounding->factor, error));
    rounding->factor.stride = 0;
    return CLQ_OK;
}

clq_status clqi_quantize_weighted(clq_context *context, const clq_tensor *values, const clq_quantize_options *options,
                                  const clq_quantized *output, clq_error *error)
{
    clq_rounding rounding = {
        .info.inputs = values->rank ? values->shape[values->rank - 1] : 1,
        .has_positive_scales = options->scale_rule != CLQ_RULE_SIGNED,
        .run_columns = 0,
    };
    clq_quantize_options plain = *options;
    plain.importances = NULL;
    plain.importance_count = 0;
    clq_status status = make_diagonal(context, options, &rounding, error);
    if (status == CLQ_OK)
        status = clq_quantize_rounded(context, &rounding, 0, 0, values, &plain, output, error);
    clqi_matrix_destroy(&rounding.factor);
    free(rounding.column_of_line);
    free(rounding.column_weights);
    return status;
}
