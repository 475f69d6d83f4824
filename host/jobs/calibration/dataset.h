/* What a dataset holds. */
#ifndef CLQI_JOBS_CALIBRATION_DATASET_H
#define CLQI_JOBS_CALIBRATION_DATASET_H

#include "clquant/calibrate.h"
#include "io/tensor_file.h"

typedef struct clqi_sample {
    size_t path;    /* where its path starts in the dataset's strings */
    size_t name;    /* likewise, the name of its tensor, if the file gives none */
    uint64_t bytes; /* of its float tensors, as stored */
} clqi_sample;

struct clq_dataset {
    clq_dataset_info info;
    clq_dtype raw_dtype;
    clqi_sample *samples;
    char *strings;
    clq_dataset_tensor *tensors;
    json_t *tensor_indices; /* by name; its keys are the tensors' names */
};

static inline const char *clqi_sample_path(const clq_dataset *dataset, const clqi_sample *sample)
{
    return dataset->strings + sample->path;
}

/* The file's values may come in any order. */
clq_status clqi_sample_open(const char *path, const char *name, clq_dtype raw_dtype, clqi_tensor_file *file,
                            clq_error *error);

/* Returns the stored size of the file's float tensors. */
uint64_t clqi_sample_bytes(const clqi_tensor_file *file);

#endif
