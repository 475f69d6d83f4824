#include "jobs/compare/side.h"

#include <stdlib.h>

#include "base/size.h"
#include "clquant/cast.h"
#include "io/path.h"

enum {
    PIECE_BYTES = 4 << 20,
};

clq_status clqi_side_open(clq_context *context, const char *path, const clqi_tensor_hints *hints, clqi_side *side,
                          clq_error *error)
{
    *side = (clqi_side){.path = path, .is_model = clq_is_checkpoint(path)};
    if (side->is_model) {
        side->table = &side->model.table;
        side->reader = (clqi_model_reader){.model = &side->model, .context = context};
        const clq_status status = clqi_model_open(path, &side->model, error);
        /* A lone shard may make no sense without its config, and can still be compared as it is stored. */
        if (status == CLQ_OK || status == CLQ_OUT_OF_MEMORY || !clqi_path_is_file(path))
            return status;
        clqi_model_close(&side->model);
        side->is_model = false;
    }
    side->table = &side->decoder.contents.table;
    return clqi_decoder_open(context, path, hints, &side->decoder, error);
}

void clqi_side_close(clqi_side *side)
{
    if (side->is_model) {
        clqi_model_reader_close(&side->reader);
        clqi_model_close(&side->model);
    }
    clqi_decoder_close(&side->decoder);
    free(side->scratch.data);
}

bool clqi_side_is_nameless(const clqi_side *side)
{
    return !side->is_model && side->decoder.file.format != CLQI_FORMAT_SAFETENSORS;
}

const char *clqi_side_scheme(const clqi_side *side, const clqi_stored_tensor *tensor)
{
    const ptrdiff_t index = tensor - side->table->tensors;
    return side->is_model ? side->model.sources[index].format.scheme
                          : side->decoder.contents.entries[index].format.scheme;
}

clq_status clqi_side_start(clqi_side *side, const clqi_stored_tensor *tensor, clq_error *error)
{
    side->index = (size_t)(tensor - side->table->tensors);
    side->next = 0;
    return side->is_model ? CLQ_OK : clqi_decoder_start(&side->decoder, side->index, CLQ_F32, PIECE_BYTES, error);
}

static clq_status next_rows(clqi_side *side, clqi_piece *piece, clq_error *error)
{
    const clqi_model *model = &side->model;
    const clq_dtype dtype = clqi_model_exact_dtype(model, side->index);
    const uint64_t row_bytes = clqi_model_columns(model, side->index) * clq_dtype_size(dtype);
    const uint64_t first = side->next;
    const uint64_t wanted =
        clqi_round_up(clqi_divide_up(PIECE_BYTES, row_bytes), clqi_model_row_step(model, side->index));
    const uint64_t rows = clqi_min(wanted, clqi_model_rows(model, side->index) - first);
    CLQI_TRY(clqi_scratch_reserve(&side->scratch, rows * row_bytes, error));
    *piece = (clqi_piece){side->scratch.data, clqi_stored_dtype_of(dtype), rows * row_bytes};
    side->next += rows;
    return clqi_model_read_rows(&side->reader, side->index, first, rows, dtype, side->scratch.data, error);
}

clq_status clqi_side_next(clqi_side *side, clqi_piece *piece, clq_error *error)
{
    if (!side->is_model)
        return clqi_decoder_next(&side->decoder, piece, error);
    const clqi_model_source *source = &side->model.sources[side->index];
    if (source->format.scheme || source->column_stride)
        return next_rows(side, piece, error);
    const clqi_stored_tensor *tensor = &side->table->tensors[side->index];
    const uint64_t offset = side->next;
    CLQI_TRY(clqi_scratch_reserve(&side->scratch, PIECE_BYTES, error));
    *piece = (clqi_piece){side->scratch.data, tensor->dtype, clqi_min(tensor->bytes - offset, PIECE_BYTES)};
    side->next += piece->bytes;
    return clqi_model_read_bytes(&side->reader, side->index, offset, side->scratch.data, piece->bytes, error);
}
