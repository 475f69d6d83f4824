#include "jobs/calibration/dataset.h"

#include <stdlib.h>

#include "io/output.h"
#include "io/path.h"
#include "io/same_file.h"

clq_status clqi_sample_open(const char *path, const char *name, clq_dtype raw_dtype, clqi_tensor_file *file,
                            clq_error *error)
{
    CLQI_TRY(clqi_tensor_file_open(path, &(clqi_tensor_hints){.name = name, .dtype = raw_dtype}, file, error));
    file->fortran_order = false; /* so that it is read straight through */
    return CLQ_OK;
}

uint64_t clqi_sample_bytes(const clqi_tensor_file *file)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < file->table.count; i++)
        bytes += clqi_stored_float_dtype(&file->table.tensors[i]) ? file->table.tensors[i].bytes : 0;
    return bytes;
}

void clq_dataset_close(clq_dataset *dataset)
{
    if (!dataset)
        return;
    json_decref(dataset->tensor_indices);
    free(dataset->tensors);
    free(dataset->strings);
    free(dataset->samples);
    free(dataset);
}

const clq_dataset_info *clq_dataset_describe(const clq_dataset *dataset)
{
    return &dataset->info;
}

const clq_dataset_tensor *clq_dataset_find(const clq_dataset *dataset, const char *name)
{
    const json_t *index = dataset && name ? json_object_get(dataset->tensor_indices, name) : NULL;
    return index ? &dataset->tensors[json_integer_value(index)] : NULL;
}

clq_status clq_dataset_check_output(const clq_dataset *dataset, const char *path, bool force, clq_error *error)
{
    if (!path)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output path is NULL");
    const uint64_t samples = dataset && clqi_path_is_file(path) ? dataset->info.samples : 0;
    for (uint64_t i = 0; i < samples; i++)
        if (clqi_path_is_same(path, clqi_sample_path(dataset, &dataset->samples[i])))
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the output would replace a sample", path);
    return clqi_output_check(path, false, &(clqi_output_options){.force = force}, error);
}
