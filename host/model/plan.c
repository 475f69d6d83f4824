#include "model/plan.h"

#include <stdlib.h>

clq_status clqi_plan_start(clqi_plan *plan, const clqi_model *model, size_t format_count, clq_error *error)
{
    *plan = (clqi_plan){
        .model = model,
        .formats = calloc(format_count + 1, sizeof *plan->formats),
        .format_count = format_count,
        .choices = calloc(model->table.count + 1, sizeof *plan->choices),
    };
    if (!plan->formats || !plan->choices)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < model->table.count; i++)
        plan->choices[i] = (clqi_choice){.dtype = model->table.tensors[i].dtype, .input_amax = -1, .cache_amax = -1};
    return CLQ_OK;
}

void clqi_plan_free(clqi_plan *plan)
{
    free(plan->formats);
    free(plan->choices);
}

size_t clqi_plan_used_formats(const clqi_plan *plan)
{
    size_t used = 0;
    for (size_t i = 0; i < plan->format_count; i++)
        used += plan->formats[i].tensor_count > 0;
    return used;
}
