#include "ops/operations.h"

#include "base/size.h"
#include "ops/copy.h"

const clqi_operation *clqi_operation_at(size_t index)
{
    static const clqi_operation *const baselines[] = {&clqi_copy_operation, NULL};
    static const clqi_operation *const *const families[] = {
        baselines,
        clqi_quantization_operations,
        clqi_calibration_operations,
        clqi_convolution_operations,
    };
    for (size_t family = 0; family < CLQI_COUNT(families); family++)
        for (const clqi_operation *const *row = families[family]; *row; row++)
            if (index-- == 0)
                return *row;
    return NULL;
}
