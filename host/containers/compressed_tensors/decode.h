/* Where a tensor lies in a checkpoint, and reading its values from there. */
#ifndef CLQI_COMPRESSED_TENSORS_DECODE_H
#define CLQI_COMPRESSED_TENSORS_DECODE_H

#include "model/source.h"

/* A stored tensor, which is NULL where there is none. A NULL shard is the file that the reader has open. */
typedef struct clqi_stored_part {
    const clqi_shard *shard;
    const clqi_stored_tensor *stored;
} clqi_stored_part;

typedef struct clqi_location {
    clqi_stored_part values; /* or the codes */
    clqi_stored_part scales;
    clqi_stored_part zero_points;
    clqi_stored_part global_scale;
    clq_quantize_options format; /* the scheme is NULL unless it is quantized */
    uint64_t offset;             /* of its first value in the file */
    uint64_t column_stride;      /* if it is stored transposed, the bytes from one column to the next; else 0 */
    uint64_t stored_bytes;
} clqi_location;

/* How many rows share a scale, or a word of packed zero points. */
uint64_t clqi_format_row_step(const clq_quantize_options *format);

/* Reads the values from the index `first`. Those of a quantized or transposed tensor are whole rows. */
clq_status clqi_read_location(clqi_reader *reader, const clqi_location *location, uint64_t first,
                              const clq_tensor *values, clq_error *error);

#endif
