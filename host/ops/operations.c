#include "ops/operations.h"

#include <string.h>

#include "base/size.h"
#include "clquant/bench.h"
#include "ops/copy.h"
#include "ops/peak.h"

const clqi_operation *clqi_operation_at(size_t index)
{
    static const clqi_operation *const baselines[] = {&clqi_copy_operation, &clqi_peak_operation, NULL};
    static const clqi_operation *const *const families[] = {
        baselines,
        clqi_quantization_operations,
        clqi_calibration_operations,
        clqi_convolution_operations,
        clqi_gguf_operations,
        clqi_rounding_operations,
    };
    for (size_t family = 0; family < CLQI_COUNT(families); family++)
        for (const clqi_operation *const *row = families[family]; *row; row++)
            if (index-- == 0)
                return *row;
    return NULL;
}

const char *clq_operation_name(size_t index)
{
    return clqi_operation_at(index) ? clqi_operation_at(index)->name : NULL;
}

const char *clq_variant_name(size_t index)
{
    for (size_t row = 0; clqi_operation_at(row); row++) {
        const clqi_operation *operation = clqi_operation_at(row);
        if (index < operation->variant_count)
            return operation->variants[index].name;
        index -= operation->variant_count;
    }
    return NULL;
}

clq_status clqi_operation_find(const char *name, const clqi_operation **operation, clq_error *error)
{
    const char *names[CLQI_MAX_OPERATIONS];
    size_t count = 0;
    for (; count < CLQI_MAX_OPERATIONS && clq_operation_name(count); count++)
        names[count] = clq_operation_name(count);
    size_t index;
    CLQI_TRY(clqi_parse_name("operation", name, names, count, &index, error));
    *operation = clqi_operation_at(index);
    return CLQ_OK;
}

clq_status clqi_variant_find(const clqi_operation *operation, const char *name, const clqi_variant **variant,
                             clq_error *error)
{
    clqi_text names = {0};
    for (size_t i = 0; i < operation->variant_count; i++) {
        *variant = &operation->variants[i];
        if (strcmp(name, (*variant)->name) == 0)
            return CLQ_OK;
        clqi_text_append(&names, "%s%s", i ? ", " : "", (*variant)->name);
    }
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown variant '%s'; choose from %s", name, names.chars);
}
