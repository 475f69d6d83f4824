#include "containers/compressed_tensors/decode.h"

#include <string.h>

#include "base/transpose.h"
#include "containers/compressed_tensors/packing.h"

uint64_t clqi_format_row_step(const clq_quantize_options *format)
{
    if (strcmp(format->scheme, "fp8-block") == 0)
        return 128;
    /* The zero points of that many rows fill whole words. */
    const clq_scheme_info *scheme = NULL;
    if (!format->asymmetric || clq_scheme_find(format->scheme, &scheme, NULL) != CLQ_OK)
        return 1;
    return 32 % scheme->bits ? 32 : 32 / scheme->bits;
}

static clq_status read_transposed(clqi_reader *reader, const clqi_location *location, uint64_t first_row,
                                  const clq_tensor *tile, clq_error *error)
{
    const uint64_t element = clq_dtype_size(tile->dtype), run = tile->shape[0] * element;
    CLQI_TRY(clqi_scratch_reserve(&reader->staging, clq_tensor_bytes(tile), error));
    for (uint64_t column = 0; column < tile->shape[1]; column++)
        CLQI_TRY(clqi_reader_read(reader, location->values.shard,
                                  location->offset + column * location->column_stride + first_row * element,
                                  (char *)reader->staging.data + column * run, run, error));
    clqi_transpose(reader->staging.data, tile->shape[1], tile->shape[0], element, tile->data);
    return CLQ_OK;
}

clq_status clqi_read_location(clqi_reader *reader, const clqi_location *location, uint64_t first,
                              const clq_tensor *values, clq_error *error)
{
    if (location->encoding.layout)
        return clqi_decode_rows(reader, &location->encoding, first / values->shape[1], values, error);
    if (location->column_stride)
        return read_transposed(reader, location, first / values->shape[1], values, error);
    return clqi_reader_read(reader, location->values.shard, location->offset + first * clq_dtype_size(values->dtype),
                            values->data, clq_tensor_bytes(values), error);
}
