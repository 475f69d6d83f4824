/* What the files of this folder share. */
#ifndef CLQI_CONTAINERS_COMPRESSED_TENSORS_ENCODINGS_INTERNAL_H
#define CLQI_CONTAINERS_COMPRESSED_TENSORS_ENCODINGS_INTERNAL_H

#include "containers/compressed_tensors/encodings/encoding.h"

/* These complete an encoding whose parts have been found. They leave the layout CLQI_ENCODING_NONE if they know none
 * with such shapes. */
void clqi_describe_floats(const clqi_stated_encoding *stated, clqi_encoding *encoding);
void clqi_describe_stack(clqi_encoding *encoding);
clq_status clqi_describe_packed(const clqi_stated_encoding *stated, clqi_stored_part weight_shape,
                                clqi_encoding *encoding, clq_error *error);
clq_status clqi_describe_gptq_or_awq(const clqi_stated_encoding *stated, clqi_encoding *encoding, clq_error *error);

/* A rectangle of a stored matrix, in bytes. */
typedef struct clqi_window {
    uint64_t row_bytes; /* of the whole matrix */
    uint64_t first_row, rows;
    uint64_t first_byte, bytes;
} clqi_window;

/* Leaves the window's rows one after another in `target`, which must not be the reader's chunk. */
clq_status clqi_read_window(clqi_reader *reader, clqi_stored_part part, clqi_window window, clqi_scratch *target,
                            clq_error *error);

/* Whole rows of a tensor that is taken as a matrix of `total_rows`. */
clq_status clqi_read_part_rows(clqi_reader *reader, clqi_stored_part part, uint64_t total_rows, uint64_t first_row,
                               uint64_t rows, clqi_scratch *target, clq_error *error);

clq_status clqi_decode_integers(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row,
                                const clq_tensor *values, clq_error *error);

#endif
