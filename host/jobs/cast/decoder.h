/* Reading the values that a tensor file stands for, quantized or not, in pieces. */
#ifndef CLQI_JOBS_CAST_DECODER_H
#define CLQI_JOBS_CAST_DECODER_H

#include "io/tensor_file.h"
#include "jobs/cast/stored.h"

/* The next values of a tensor, valid until the next are read. */
typedef struct clqi_piece {
    const void *data;
    clqi_stored_dtype dtype;
    uint64_t bytes; /* 0 past the end */
} clqi_piece;

typedef struct clqi_decoder {
    clq_context *context;
    clqi_tensor_file file;
    clqi_cast_contents contents;

    size_t index;  /* of the tensor being read */
    uint64_t next; /* tile, or for a plain tensor byte */
    clqi_tiles tiles;
    void *buffer;
} clqi_decoder;

/* `hints` may be NULL. Close it whatever comes. */
clq_status clqi_decoder_open(clq_context *context, const char *path, const clqi_tensor_hints *hints,
                             clqi_decoder *decoder, clq_error *error);
void clqi_decoder_close(clqi_decoder *decoder);

/* Starts on tensor `index` of the contents. A quantized one comes as `dtype`, and a plain one as it is stored. */
clq_status clqi_decoder_start(clqi_decoder *decoder, size_t index, clq_dtype dtype, uint64_t tile_bytes,
                              clq_error *error);
clq_status clqi_decoder_next(clqi_decoder *decoder, clqi_piece *piece, clq_error *error);

#endif
