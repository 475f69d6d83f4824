/* A tensor file as a source: safetensors, .npy, headerless, from a cast, or generated. */
#ifndef CLQI_CAST_SOURCE_H
#define CLQI_CAST_SOURCE_H

#include "containers/cast/contents.h"
#include "containers/cast/generate.h"
#include "io/tensor_file.h"
#include "model/source.h"

typedef struct clqi_file_source {
    clqi_source base;
    clqi_tensor_file file; /* of a generated input, only the table */
    clqi_cast_contents contents;
    clqi_generator generator; /* the caller opens it for a generated input */
} clqi_file_source;

/* With a NULL `path`, the input is generated and is what `hints` describe. The model has no tensors yet. Call
 * clqi_source_close() even if this fails. */
clq_status clqi_file_source_open(const char *path, const clqi_tensor_hints *hints, clqi_file_source **source,
                                 clq_error *error);

/* Gives the model the tensors in `names`, which ends with NULL, or all if there are none. With `decodes`, the parts of
 * a cast tensor are the one tensor that they stand for. */
clq_status clqi_file_source_select(clqi_file_source *source, const char *const *names, bool decodes, clq_error *error);

#endif
