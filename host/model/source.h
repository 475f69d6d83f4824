/* A source reads a container as a model. A container's own struct starts with a clqi_source. */
#ifndef CLQI_MODEL_SOURCE_H
#define CLQI_MODEL_SOURCE_H

#include "base/memory.h"
#include "model/model.h"
#include "model/tile.h"

/* One thread's state for reading. It starts as {.context = context}. */
typedef struct clqi_reader {
    clq_context *context;    /* decodes */
    const clqi_shard *shard; /* that `file` is */
    clqi_file file;
    clqi_scratch codes, scales, zero_points, staging, chunk, places;
} clqi_reader;

typedef struct clqi_source clqi_source;

struct clqi_source {
    clqi_model model;
    /* Threads call it side by side. `values` has the info's dtype, or any float dtype if the tensor is stored
     * quantized, or u8 for the bytes of a verbatim one. */
    clq_status (*read)(const clqi_source *self, clqi_reader *reader, clqi_tile tile, const clq_tensor *values,
                       clq_error *error);
    /* Appends a quantized model's activation scales to its tensors. NULL if the container has none. */
    clq_status (*list_activation_scales)(clqi_source *self, clq_error *error);
    /* Appends a tensor that has another's values, and takes no bytes of the input. NULL if the container cannot. */
    clq_status (*repeat)(clqi_source *self, size_t tensor, const char *name, clq_error *error);
    /* Releases what the container's own struct points to. */
    void (*release)(clqi_source *self);
};

/* NULL is allowed. */
void clqi_source_close(clqi_source *source);

/* Keeps the shard open for the next read. */
clq_status clqi_reader_read(clqi_reader *reader, const clqi_shard *shard, uint64_t offset, void *target, uint64_t bytes,
                            clq_error *error);
void clqi_reader_close(clqi_reader *reader);

#endif
