/* Where a tensor lies in a checkpoint, and reading its values from there. */
#ifndef CLQI_COMPRESSED_TENSORS_DECODE_H
#define CLQI_COMPRESSED_TENSORS_DECODE_H

#include "containers/compressed_tensors/encodings/encoding.h"

typedef struct clqi_location {
    clqi_stored_part values; /* or the codes */
    clqi_encoding encoding;  /* its layout is CLQI_ENCODING_NONE unless it is quantized */
    uint64_t offset;         /* of its first value in the file */
    uint64_t column_stride;  /* if it is stored transposed, the bytes from one column to the next; else 0 */
    uint64_t stored_bytes;
} clqi_location;

/* How many rows share a scale, or a word of packed zero points. */
uint64_t clqi_format_row_step(const clq_quantize_options *format);

/* Reads the values from the index `first`. Those of a quantized or transposed tensor are whole rows. */
clq_status clqi_read_location(clqi_reader *reader, const clqi_location *location, uint64_t first,
                              const clq_tensor *values, clq_error *error);

#endif
