#include "ops/quantization/importances.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/error.h"
#include "base/memory.h"

static clq_status find_largest(const float *importances, uint64_t count, float *largest, clq_error *error)
{
    *largest = 0;
    for (uint64_t column = 0; column < count; column++) {
        const float importance = importances[column];
        if (!(importance >= 0 && importance <= FLT_MAX))
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                             "the importance of column %" PRIu64 " is %g; it must be finite and not negative", column,
                             isnan(importance) ? NAN : importance);
        *largest = importance > *largest ? importance : *largest;
    }
    return CLQ_OK;
}

clq_status clqi_importances_prepare(const clq_quantize_options *options, uint64_t columns, float **weights,
                                    clq_error *error)
{
    *weights = NULL;
    if (!options->importances)
        return CLQ_OK;
    if (options->importance_count != columns)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there are %" PRIu64 " importances for %" PRIu64 " columns",
                         options->importance_count, columns);
    float largest;
    CLQI_TRY(find_largest(options->importances, columns, &largest, error));
    *weights = clqi_allocate(columns * sizeof **weights);
    if (!*weights)
        return CLQI_OUT_OF_MEMORY(error);
    int exponent;
    frexpf(largest, &exponent);
    const double factor = ldexp(1, -exponent);
    /* Without a floor, a group whose columns were never active could be given any values at all. */
    for (uint64_t column = 0; column < columns; column++) {
        const float scaled = (float)(options->importances[column] * factor);
        (*weights)[column] = largest == 0 ? 0.5F : scaled > CLQI_LEAST_IMPORTANCE ? scaled : CLQI_LEAST_IMPORTANCE;
    }
    return CLQ_OK;
}
