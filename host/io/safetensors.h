/* safetensors headers. The data is read and written with io/file.h, at the offsets in the table. */
#ifndef CLQI_IO_SAFETENSORS_H
#define CLQI_IO_SAFETENSORS_H

#include "io/file.h"
#include "io/tensor_table.h"

/* Validates the header against the file's size, and lists the tensors in the order of their data. The table is left
 * empty on failure. */
clq_status clqi_safetensors_read(const clqi_file *file, clqi_tensor_table *table, clq_error *error);

/* Does the same from memory. `start` is the first `bytes` of a file of `file_bytes`, and holds at least its header. */
clq_status clqi_safetensors_parse(const void *start, size_t bytes, uint64_t file_bytes, clqi_tensor_table *table,
                                  clq_error *error);

typedef struct clqi_safetensors_plan {
    char *header; /* goes at offset 0. Release it with free() */
    size_t header_bytes;
    uint64_t file_bytes;
} clqi_safetensors_plan;

/* Sets every tensor's offset, wider dtypes first so that all are aligned, and makes the header. table->tensors keeps
 * its order. The metadata gains "format": "pt" unless it has a format. */
clq_status clqi_safetensors_plan_file(clqi_tensor_table *table, clqi_safetensors_plan *plan, clq_error *error);

/* Plans, writes the header, and sets the file's size. */
clq_status clqi_safetensors_begin(clqi_tensor_table *table, const clqi_file *file, clq_error *error);

#endif
