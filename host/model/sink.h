/* A sink writes one output in a container. The container's function that opens it takes a plan and fixes every offset,
 * so tiles can be written in any order. A container's own struct starts with a clqi_sink. */
#ifndef CLQI_MODEL_SINK_H
#define CLQI_MODEL_SINK_H

#include "base/text.h"
#include "model/plan.h"
#include "model/source.h"

typedef struct clqi_sink clqi_sink;

/* One thread's state for writing to one sink. It starts as {.sink = sink}. */
typedef struct clqi_tile_writer {
    const clqi_sink *sink;
    size_t file_index; /* of `file` */
    clqi_file file;
    clqi_scratch staging;
    uint64_t written_bytes;
} clqi_tile_writer;

typedef struct clqi_container {
    /* For planning: why loaders cannot take the matrix in any format, or in this one. Both give NULL if they can. */
    const char *(*why_kept)(const clqi_model *model, size_t tensor);
    const char *(*misfit)(const clqi_model *model, size_t tensor, const clqi_format *format);

    /* Threads call it side by side. `quantized` is NULL for a kept tensor, whose values have its choice's dtype. */
    clq_status (*write)(clqi_tile_writer *writer, clqi_tile tile, const clq_tensor *values,
                        const clq_quantized *quantized, clq_error *error);
    /* Decodes a whole quantized tensor that has been written. The reader has the tensor's file open. */
    clq_status (*read_back)(const clqi_sink *sink, clqi_reader *reader, size_t tensor, const clq_tensor *values,
                            clq_error *error);
    /* Writes what is neither a tile nor a header, after both. NULL if there is nothing. */
    clq_status (*finish)(clqi_tile_writer *writer, clq_error *error);
    /* Adds the bytes of the files that `finish` makes. NULL if it makes none. */
    clq_status (*add_other_bytes)(const clqi_sink *sink, uint64_t *total, clq_error *error);
    /* Releases what the container's own struct points to. */
    void (*release)(clqi_sink *sink);
} clqi_container;

typedef struct clqi_sink_file {
    char *name;   /* within the output; NULL if the output is this one file */
    char *header; /* is written last, so that nothing loads before it is complete */
    size_t header_bytes;
    uint64_t bytes;
} clqi_sink_file;

typedef struct clqi_placement {
    size_t file;
    uint64_t bytes;
    uint64_t row_step;       /* if not 0, tiles are whole rows and start at a multiple of this */
    const char *stored_name; /* if the container renames tensors; else NULL */
    const char *stored_type; /* static */
} clqi_placement;

struct clqi_sink {
    const clqi_container *container;
    const clqi_plan *plan;
    clqi_sink_file *files; /* their names and headers identify the job in its journal */
    size_t file_count;
    clqi_placement *placements; /* one for each of the model's tensors */
    uint64_t other_bytes;       /* that `finish` writes */
    char *settings;             /* shown to a user who resumes with other options; may be NULL */
    clqi_text notes;            /* for the summary: what a user needs to know to load it, a line each */
    const clqi_output *output;  /* the runner sets it */
};

/* Allocates a container's struct of `bytes`, zeroed. Call clqi_sink_close() even if this fails. */
clq_status clqi_sink_create(const clqi_container *container, size_t bytes, const clqi_plan *plan, size_t file_count,
                            clqi_sink **sink, clq_error *error);

/* NULL is allowed. */
void clqi_sink_close(clqi_sink *sink);

/* Of every file that the output will have. */
clq_status clqi_sink_total_bytes(const clqi_sink *sink, uint64_t *total, clq_error *error);

clq_status clqi_sink_open_file(const clqi_sink *sink, size_t index, clqi_file *file, clq_error *error);

/* Keeps the file open for the next write. */
clq_status clqi_sink_write(clqi_tile_writer *writer, size_t file, uint64_t offset, const void *source, uint64_t bytes,
                           clq_error *error);
void clqi_tile_writer_close(clqi_tile_writer *writer);

#endif
