/* The amax of the input of each layer, from a calibration table. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "clquant/calibrate.h"
#include "io/limits.h"
#include "jobs/checkpoint/job.h"
#include "model/names.h"

/* The table has the loaded model's names, which need not be the file's. Where two become one, neither is used. */
static clq_status index_without_wrappers(const clq_calibration *table, json_t *rows, clq_error *error)
{
    for (size_t i = 0; clq_calibration_at(table, i); i++) {
        const char *name = clqi_without_wrappers(clq_calibration_at(table, i)->name);
        if (json_object_set_new(rows, name, json_object_get(rows, name) ? json_null() : json_integer((json_int_t)i)))
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

static const clq_range *find_range(const clq_calibration *table, const json_t *rows, const char *name)
{
    char module[CLQI_MAX_NAME_BYTES + 1];
    (void)snprintf(module, sizeof module, "%.*s", (int)clqi_module_length(name), name);
    const clq_range *range = clq_calibration_find(table, module);
    const json_t *row = json_object_get(rows, clqi_without_wrappers(module));
    return range || !json_is_integer(row) ? range : clq_calibration_at(table, (size_t)json_integer_value(row));
}

clq_status clqi_read_activation_table(clqi_checkpoint_job *job, size_t plan_count, clq_error *error)
{
    const clqi_tensor_table *tensors = &job->source->model.table;
    clq_calibration *table = NULL;
    CLQI_TRY(clq_calibration_load(job->options.activation_table, &table, error));
    json_t *rows = json_object();
    const clq_status status = index_without_wrappers(table, rows, error);
    for (clqi_plan *plan = job->plans; plan < job->plans + plan_count; plan++) {
        plan->table = job->options.activation_table;
        for (size_t i = 0; i < tensors->count; i++) {
            const clq_range *range = find_range(table, rows, tensors->tensors[i].name);
            if (range)
                plan->choices[i].input_amax = (float)fmin(fmax(fabs(range->low), fabs(range->high)), FLT_MAX);
        }
    }
    json_decref(rows);
    clq_calibration_destroy(table);
    return status;
}
