#include "jobs/sources.h"

#include "base/tensor.h"
#include "clquant/cast.h"
#include "containers/cast/source.h"
#include "containers/compressed_tensors/source.h"
#include "containers/gguf/source.h"
#include "io/path.h"
#include "io/raw_values.h"

enum {
    TILE_BYTES = 4 << 20,
};

bool clqi_has_quantized_layers(const clqi_tensor_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        if (clqi_path_has_suffix(table->tensors[i].name, ".weight_scale") ||
            clqi_path_has_suffix(table->tensors[i].name, ".weight_scale_inv"))
            return !clqi_tensor_table_metadata(table, CLQI_CAST_METADATA);
    return false;
}

bool clq_is_checkpoint(const char *path)
{
    if (!path)
        return false;
    if (clqi_is_gguf(path))
        return true;
    if (!clqi_path_is_file(path))
        return clqi_path_is_folder(path) || !clqi_is_tensor_file_name(path);
    clqi_tensor_file file;
    const bool is_model =
        clqi_tensor_file_open(path, NULL, &file, NULL) == CLQ_OK && clqi_has_quantized_layers(&file.table);
    clqi_tensor_file_close(&file);
    return is_model;
}

clq_status clqi_open_model(const char *path, clqi_source **source, clq_error *error)
{
    return (clqi_is_gguf(path) ? clqi_gguf_source_open : clqi_checkpoint_source_open)(path, source, error);
}

clq_status clqi_open_model_or_file(const char *path, const clqi_tensor_hints *hints, clqi_source **source,
                                   clq_error *error)
{
    if (clq_is_checkpoint(path)) {
        const clq_status status = clqi_open_model(path, source, error);
        /* A lone shard may make no sense without its config, and can still be read as it is stored. */
        if (status == CLQ_OK || status == CLQ_OUT_OF_MEMORY || !clqi_path_is_file(path) || clqi_is_gguf(path))
            return status;
        clqi_source_close(*source);
    }
    clqi_file_source *file = NULL;
    const clq_status status = clqi_file_source_open(path, hints, &file, error);
    *source = (clqi_source *)file;
    return status == CLQ_OK ? clqi_file_source_select(file, NULL, true, error) : status;
}

void clqi_warn_of_wrong_dtype(const clqi_source *source, const clqi_notifier *notifier)
{
    if (source->model.is_headerless)
        clqi_warn_of_raw_f64(&((const clqi_file_source *)source)->file, notifier);
}

clq_status clqi_read_next(const clqi_source *source, clqi_reader *reader, size_t tensor, clq_dtype dtype,
                          uint64_t first, clqi_scratch *scratch, clq_tensor *values, clq_error *error)
{
    const clqi_cut cut = clqi_cut_for_reading(&source->model, tensor, dtype);
    *values = clqi_cut_tile(&cut, first, TILE_BYTES);
    CLQI_TRY(clqi_scratch_reserve(scratch, clq_tensor_bytes(values), error));
    values->data = scratch->data;
    const clq_status status =
        source->read(source, reader, (clqi_tile){tensor, first, clqi_tensor_count(values)}, values, error);
    if (status != CLQ_OK && status != CLQ_IO_ERROR)
        clqi_error_prefix(error, "%s: tensor '%s'", source->model.infos[tensor].path,
                          source->model.table.tensors[tensor].name);
    return status;
}
