/* The public view of a source. */
#ifndef CLQI_JOBS_MODEL_H
#define CLQI_JOBS_MODEL_H

#include "clquant/model.h"
#include "model/source.h"

struct clq_model {
    clqi_source *source;
    clqi_reader reader;
    clqi_scratch tile;
    clq_model_tensor *tensors;
};

/* `view` starts as {0}, and does not take over `source`. Call clqi_model_view_close() even if this fails. */
clq_status clqi_model_view_open(clq_model *view, clqi_source *source, clq_context *context, clq_error *error);
void clqi_model_view_close(clq_model *view);

/* Fails unless the model has a tensor of that name. */
clq_status clqi_model_view_find(const clq_model *view, const char *name, size_t *tensor, clq_error *error);

/* Also fails unless the tensor is of floats, and `values` is host memory for all of them. */
clq_status clqi_model_view_check_read(const clq_model *view, const char *name, const clq_tensor *values, size_t *tensor,
                                      clq_error *error);

#endif
