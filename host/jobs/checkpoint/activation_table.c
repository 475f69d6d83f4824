/* The largest input of each layer, from a calibration table. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "io/json.h"
#include "io/limits.h"
#include "jobs/checkpoint/job.h"
#include "jobs/checkpoint/knowledge.h"

/* The table has the loaded model's names, which need not be the file's. Where two become one, neither is used. */
static clq_status index_without_wrappers(json_t *tensors, json_t *bare, clq_error *error)
{
    for (void *at = json_object_iter(tensors); at; at = json_object_iter_next(tensors, at)) {
        const char *name = clqi_without_wrappers(json_object_iter_key(at));
        if (json_object_set(bare, name, json_object_get(bare, name) ? json_null() : json_object_iter_value(at)))
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

static clq_status read_layer(const json_t *tensors, const json_t *bare, const char *name, clqi_layer *layer,
                             clq_error *error)
{
    char module[CLQI_MAX_NAME_BYTES + 1];
    (void)snprintf(module, sizeof module, "%.*s", (int)clqi_module_length(name), name);
    const json_t *entry = json_object_get(tensors, module);
    if (!entry)
        entry = json_object_get(bare, clqi_without_wrappers(module));
    if (!entry || json_is_null(entry))
        return CLQ_OK;
    const json_t *low = json_object_get(entry, "low"), *high = json_object_get(entry, "high");
    const double largest = fmax(fabs(json_number_value(low)), fabs(json_number_value(high)));
    if (!json_is_number(low) || !json_is_number(high) || largest > FLT_MAX)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "'%s' has no finite \"low\" and \"high\"", module);
    layer->largest_activation = (float)largest;
    return CLQ_OK;
}

static clq_status read_table(clqi_job *job, const json_t *table, json_t *bare, clq_error *error)
{
    json_t *tensors = json_object_get(table, "tensors");
    if (json_integer_value(json_object_get(table, "version")) != 1 || !json_is_object(tensors))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is not a calibration table of version 1, as `calibrate` writes");
    CLQI_TRY(index_without_wrappers(tensors, bare, error));
    for (size_t i = 0; i < job->model.table.count; i++) {
        if (!job->layers[i].reason)
            CLQI_TRY(read_layer(tensors, bare, job->model.table.tensors[i].name, &job->layers[i], error));
    }
    return CLQ_OK;
}

clq_status clqi_job_read_activations(clqi_job *job, clq_error *error)
{
    json_t *table = NULL;
    CLQI_TRY(clqi_json_load(job->options.activation_table, &table, error));
    json_t *bare = json_object();
    const clq_status status = bare ? read_table(job, table, bare, error) : CLQI_OUT_OF_MEMORY(error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", job->options.activation_table);
    json_decref(bare);
    json_decref(table);
    return status;
}

float clqi_job_input_scale(const clqi_job *job, const clqi_recipe *recipe, size_t tensor)
{
    if (recipe->activations != CLQ_ACTIVATIONS_STATIC)
        return 0;
    float largest = 0;
    for (size_t i = job->layers[tensor].first_fused; i != CLQI_NO_TENSOR; i = job->layers[i].next_fused)
        largest = fmaxf(largest, job->layers[i].largest_activation);
    return clqi_recipe_input_scale(recipe, largest);
}
