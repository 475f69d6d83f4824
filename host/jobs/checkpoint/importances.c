#include "jobs/checkpoint/importances.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/tensor.h"
#include "containers/gguf/importances.h"
#include "io/json.h"
#include "io/path.h"
#include "reference/floats.h"

static const clqi_gguf_source *gguf_source_of(const clqi_checkpoint_job *job)
{
    return job->writes_gguf ? (const clqi_gguf_source *)job->source : NULL;
}

static clqi_output_options saving_options(const clqi_checkpoint_job *job)
{
    return (clqi_output_options){.force = job->options.force, .inputs = &job->options.imatrix, .input_count = 1};
}

/* A job is opened again to be finished, when the file exists. So only the plan that comes first looks for it. */
static clq_status check_saving(const clqi_checkpoint_job *job, clq_error *error)
{
    const char *path = job->options.save_imatrix;
    if (!job->is_stepwise)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "--save-imatrix needs --calibration, which measures it");
    if (job->path && clqi_path_is_within(path, job->path))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: --save-imatrix needs another path than the model's, and outside it", path);
    const clqi_model *model = &job->source->model;
    bool has_names = false;
    for (size_t i = 0; i < model->table.count && !has_names; i++)
        has_names =
            job->plans[0].choices[i].format && clqi_imatrix_address_of(model, gguf_source_of(job), i).name.length;
    if (!has_names)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: --save-imatrix needs GGUF names, and none of its matrices has one", model->path);
    const clqi_output_options options = saving_options(job);
    if (!job->options.dry_run)
        return CLQ_OK;
    CLQI_TRY(clqi_output_check(path, false, &options, error));
    /* A mistyped path must not cost the user a shard or the calibration data. */
    clqi_imatrix earlier = {0};
    const bool is_other_file = clqi_path_is_file(path) && clqi_imatrix_load(path, &earlier, NULL) != CLQ_OK;
    clqi_imatrix_free(&earlier);
    if (is_other_file)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS,
                         "%s: it already exists, and is not an importance matrix, so even --force leaves it", path);
    return CLQ_OK;
}

clq_status clqi_read_importances(clqi_checkpoint_job *job, size_t plan_count, clq_error *error)
{
    const char *path = job->options.imatrix;
    if (job->options.save_imatrix)
        CLQI_TRY(check_saving(job, error));
    if (!path)
        return CLQ_OK;
    if (job->is_stepwise)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "--calibration measures its own importances; leave out --imatrix");
    CLQI_TRY(clqi_imatrix_load(path, &job->imatrix, error));
    return clqi_imatrix_assign(&job->imatrix, path, gguf_source_of(job), job->plans, plan_count, &job->runner.notifier,
                               error);
}

static uint64_t count_experts(const clqi_model *model, const clqi_imatrix_address *address)
{
    uint64_t count = address->experts;
    for (size_t i = 0; i < model->table.count && !address->experts; i++) {
        const clqi_imatrix_address other = clqi_imatrix_address_of(model, NULL, i);
        if (strcmp(other.name.chars, address->name.chars) == 0)
            count = clqi_max(count, other.expert + 1);
    }
    return count;
}

clq_status clqi_set_importances(clqi_checkpoint_job *job, size_t tensor, const clq_tensor *mean_squares,
                                uint64_t tokens, clq_error *error)
{
    const clqi_model *model = &job->source->model;
    const clqi_stored_tensor *matrix = &model->table.tensors[tensor];
    CLQI_TRY(clqi_tensor_check_floats(mean_squares, "the importances", error));
    const uint64_t columns = clqi_tensor_count(mean_squares);
    if (matrix->rank != 2 || columns != matrix->shape[1] || !columns || mean_squares->buffer)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' needs an importance in host memory for each of its columns",
                         matrix->name);
    const clqi_imatrix_address address = clqi_imatrix_address_of(model, gguf_source_of(job), tensor);
    if (!address.name.length)
        return CLQ_OK;
    clqi_imatrix_entry *entry = clqi_imatrix_find(&job->imatrix, address.name.chars);
    if (!entry)
        CLQI_TRY(clqi_imatrix_add(&job->imatrix, address.name.chars, count_experts(model, &address), columns, &entry,
                                  error));
    if (entry->columns != columns)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "'%s' has other columns than the rest of %s", matrix->name, entry->name);
    for (uint64_t i = 0; i < columns; i++) {
        const float value = clqi_load_float(mean_squares->data, mean_squares->dtype, i);
        if (!isfinite(value * (float)tokens) || value < 0)
            return CLQI_FAIL(error, CLQ_NOT_FINITE, "an importance for '%s' is %g", matrix->name, value);
        entry->mean_squares[address.expert * columns + i] = value;
    }
    entry->tokens[address.expert] = (float)tokens;
    return CLQ_OK;
}

clq_status clqi_save_importances(clqi_checkpoint_job *job, clq_error *error)
{
    clqi_imatrix *imatrix = &job->imatrix;
    const char *path = job->options.save_imatrix, *data = json_string_value(json_object_get(job->calibration, "data"));
    if (!path || imatrix->count == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the job has no importances, or no path to save them to");
    imatrix->dataset = (clqi_text){0};
    clqi_text_append(&imatrix->dataset, "%s", data ? data : "");
    clqi_json_get_unsigned(json_object_get(job->calibration, "samples"), &imatrix->chunk_count);
    clqi_json_get_unsigned(json_object_get(job->calibration, "sample_length"), &imatrix->chunk_size);
    char *file = NULL;
    size_t bytes = 0;
    CLQI_TRY(clqi_imatrix_format(imatrix, clqi_path_has_suffix(path, ".dat"), &file, &bytes, error));
    const clqi_output_options options = saving_options(job);
    const clq_status status = clqi_output_save(path, &options, file, bytes, error);
    free(file);
    return status;
}
