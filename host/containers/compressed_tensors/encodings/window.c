/* Reading part of a stored matrix. */
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/encodings/internal.h"

enum {
    CHUNK_BYTES = 256 << 10,
    /* Reading past this many unwanted bytes costs about as much as another system call. */
    SHORT_GAP_BYTES = 4096,
};

clq_status clqi_read_window(clqi_reader *reader, clqi_stored_part part, clqi_window window, clqi_scratch *target,
                            clq_error *error)
{
    const uint64_t start = part.stored->offset + window.first_row * window.row_bytes + window.first_byte;
    const uint64_t gap = window.row_bytes - window.bytes;
    CLQI_TRY(clqi_scratch_reserve(target, window.rows * window.bytes, error));
    if (gap == 0)
        return clqi_reader_read(reader, part.shard, start, target->data, window.rows * window.bytes, error);
    const uint64_t rows_at_once = gap > SHORT_GAP_BYTES ? 1 : clqi_divide_up(CHUNK_BYTES, window.row_bytes);
    CLQI_TRY(clqi_scratch_reserve(&reader->chunk, rows_at_once * window.row_bytes, error));
    for (uint64_t row = 0; row < window.rows; row += rows_at_once) {
        const uint64_t rows = clqi_min(rows_at_once, window.rows - row);
        CLQI_TRY(clqi_reader_read(reader, part.shard, start + row * window.row_bytes, reader->chunk.data,
                                  rows * window.row_bytes - gap, error));
        for (uint64_t i = 0; i < rows; i++)
            memcpy((char *)target->data + (row + i) * window.bytes, (char *)reader->chunk.data + i * window.row_bytes,
                   window.bytes);
    }
    return CLQ_OK;
}

clq_status clqi_read_part_rows(clqi_reader *reader, clqi_stored_part part, uint64_t total_rows, uint64_t first_row,
                               uint64_t rows, clqi_scratch *target, clq_error *error)
{
    const uint64_t row_bytes = part.stored->bytes / total_rows;
    return clqi_read_window(reader, part, (clqi_window){row_bytes, first_row, rows, 0, row_bytes}, target, error);
}
