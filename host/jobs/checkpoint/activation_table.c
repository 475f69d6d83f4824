/* The amax of the input of each layer, from a calibration table. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "clquant/calibrate.h"
#include "io/limits.h"
#include "jobs/checkpoint/job.h"
#include "model/loader_names.h"
#include "model/names.h"

/* Normal values keep 39 dB in int8, and the inputs of a small language model's worst layers under 20. */
static const double least_sqnr_db = 22, db_per_bit = 6.02;
static const double most_over_range = 8, most_over_median = 30;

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

static const clq_range *find_module(const clq_calibration *table, const json_t *rows, const char *module)
{
    const clq_range *range = clq_calibration_find(table, module);
    const json_t *row = json_object_get(rows, clqi_without_wrappers(module));
    return range || !json_is_integer(row) ? range : clq_calibration_at(table, (size_t)json_integer_value(row));
}

static const clq_range *find_range(const clq_calibration *table, const json_t *rows, const clqi_family *family,
                                   const char *name)
{
    char module[CLQI_MAX_NAME_BYTES + 1];
    (void)snprintf(module, sizeof module, "%.*s", (int)clqi_module_length(name), name);
    const clq_range *range = find_module(table, rows, module);
    if (range || !module[0])
        return range;
    clqi_names loaded;
    clqi_loader_names(family, CLQI_TRANSFORMERS_5, name, clqi_module_length(name), &loaded);
    return loaded.count ? find_module(table, rows, loaded.names[0]) : NULL;
}

static double amax_of(const clq_range *range)
{
    return fmin(fmax(fabs(range->low), fabs(range->high)), FLT_MAX);
}

static int compare_doubles(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static clq_status find_median_amax(const clq_calibration *table, double *median, clq_error *error)
{
    size_t count = 0;
    while (clq_calibration_at(table, count))
        count++;
    double *amaxes = calloc(count + 1, sizeof *amaxes);
    if (!amaxes)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        amaxes[i] = amax_of(clq_calibration_at(table, i));
    qsort(amaxes, count, sizeof *amaxes, compare_doubles);
    *median = amaxes[count / 2];
    free(amaxes);
    return CLQ_OK;
}

/* Outliers either stretch the range, so that most values round to zero, or are cut off by it. */
static bool shows_outliers(const clq_range *range, double median_amax)
{
    return range->sqnr_db + db_per_bit * (8 - (double)range->bits) < least_sqnr_db ||
           fmaxf(fabsf(range->min), fabsf(range->max)) > most_over_range * amax_of(range) ||
           amax_of(range) > most_over_median * median_amax;
}

clq_status clqi_read_activation_table(clqi_checkpoint_job *job, size_t plan_count, clq_error *error)
{
    const clqi_tensor_table *tensors = &job->source->model.table;
    clq_calibration *table = NULL;
    CLQI_TRY(clq_calibration_load(job->options.activation_table, &table, error));
    json_t *rows = json_object();
    double median_amax = 0;
    clq_status status = index_without_wrappers(table, rows, error);
    if (status == CLQ_OK)
        status = find_median_amax(table, &median_amax, error);
    for (clqi_plan *plan = job->plans; plan < job->plans + plan_count; plan++) {
        plan->table = job->options.activation_table;
        for (size_t i = 0; i < tensors->count; i++) {
            const clq_range *range = find_range(table, rows, &plan->model->family, tensors->tensors[i].name);
            if (!range)
                continue;
            plan->choices[i].input_amax = (float)amax_of(range);
            plan->choices[i].has_input_outliers = shows_outliers(range, median_amax);
        }
    }
    json_decref(rows);
    clq_calibration_destroy(table);
    return status;
}
