#include "jobs/cast/decoder.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "clquant/cast.h"
#include "io/path.h"

enum {
    PLAIN_PIECE_BYTES = 1 << 20,
};

bool clq_is_checkpoint(const char *path)
{
    if (!path)
        return false;
    if (!clqi_path_is_file(path))
        return clqi_path_is_folder(path) || !clqi_is_tensor_file_name(path);
    clqi_tensor_file file;
    const bool is_model =
        clqi_tensor_file_open(path, NULL, &file, NULL) == CLQ_OK && clqi_has_quantized_layers(&file.table);
    clqi_tensor_file_close(&file);
    return is_model;
}

clq_status clqi_decoder_open(clq_context *context, const char *path, const clqi_tensor_hints *hints,
                             clqi_decoder *decoder, clq_error *error)
{
    *decoder = (clqi_decoder){.context = context, .buffer = clqi_allocate(PLAIN_PIECE_BYTES)};
    if (!decoder->buffer)
        return CLQI_OUT_OF_MEMORY(error);
    CLQI_TRY(clqi_tensor_file_open(path, hints, &decoder->file, error));
    const clq_status status = clqi_cast_contents_read(&decoder->file.table, &decoder->contents, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", path);
    return status;
}

void clqi_decoder_close(clqi_decoder *decoder)
{
    clqi_tiles_close(&decoder->tiles);
    clqi_cast_contents_free(&decoder->contents);
    clqi_tensor_file_close(&decoder->file);
    free(decoder->buffer);
    decoder->buffer = NULL;
}

clq_status clqi_decoder_start(clqi_decoder *decoder, size_t index, clq_dtype dtype, uint64_t tile_bytes,
                              clq_error *error)
{
    const clq_quantize_options *format = &decoder->contents.entries[index].format;
    clqi_tiles_close(&decoder->tiles);
    decoder->index = index;
    decoder->next = 0;
    if (!format->scheme)
        return CLQ_OK;
    const clq_tensor original = clqi_stored_tensor_view(&decoder->contents.table.tensors[index]);
    clq_quantized whole;
    CLQI_TRY(clq_quantized_describe(&original, format, &whole, error));
    return clqi_tiles_open(&decoder->tiles, &whole, dtype, true, tile_bytes, error);
}

static clq_status decode_tile(clqi_decoder *decoder, clqi_piece *piece, clq_error *error)
{
    const clqi_stored_tensor *const *parts = decoder->contents.entries[decoder->index].parts;
    clqi_tiles *tiles = &decoder->tiles;
    clqi_tiles_select(tiles, decoder->next++);
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        if (parts[part])
            CLQI_TRY(clqi_tiles_read(tiles, part, (clqi_place){&decoder->file.file, parts[part]->offset},
                                     tiles->memory[part], error));
    *piece =
        (clqi_piece){tiles->values.data, clqi_stored_dtype_of(tiles->values.dtype), clq_tensor_bytes(&tiles->values)};
    const clq_status status = clq_dequantize(decoder->context, &tiles->tile, &tiles->values, error);
    if (status == CLQ_OK)
        return CLQ_OK;
    clqi_error_prefix(error, "%s: tensor '%s'", decoder->file.file.path,
                      decoder->contents.table.tensors[decoder->index].name);
    /* The arguments came from the file. */
    if (status == CLQ_INVALID_ARGUMENT && error)
        error->status = CLQ_BAD_INPUT;
    return status == CLQ_INVALID_ARGUMENT ? CLQ_BAD_INPUT : status;
}

clq_status clqi_decoder_next(clqi_decoder *decoder, clqi_piece *piece, clq_error *error)
{
    const struct clqi_cast_entry *entry = &decoder->contents.entries[decoder->index];
    *piece = (clqi_piece){0};
    if (entry->format.scheme)
        return decoder->next < decoder->tiles.count ? decode_tile(decoder, piece, error) : CLQ_OK;
    const clqi_stored_tensor *stored = entry->parts[0];
    const uint64_t offset = decoder->next;
    *piece = (clqi_piece){decoder->buffer, stored->dtype, clqi_min(stored->bytes - offset, PLAIN_PIECE_BYTES)};
    decoder->next += piece->bytes;
    return clqi_tensor_file_read(&decoder->file, stored, offset, decoder->buffer, piece->bytes, error);
}
