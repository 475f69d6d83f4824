#include "containers/cast/source.h"

#include <stdlib.h>

static const struct clqi_cast_entry *entry_of(const clqi_file_source *source, const char *name)
{
    const clqi_tensor_table *table = &source->contents.table;
    return &source->contents.entries[clqi_tensor_table_find(table, name) - table->tensors];
}

static clq_status decode(const clqi_file_source *source, clqi_reader *reader, clqi_tile tile, const clq_tensor *values,
                         clq_error *error)
{
    const clqi_stored_tensor *tensor = &source->base.model.table.tensors[tile.tensor];
    const struct clqi_cast_entry *entry = entry_of(source, tensor->name);
    clq_quantize_options options = entry->format;
    clqi_tile_view(tensor, &options);
    clq_quantized quantized;
    CLQI_TRY(clq_quantized_describe(values, &options, &quantized, error));
    clq_tensor *parts[] = {&quantized.codes, &quantized.scales, &quantized.zero_points, &quantized.global_scale};
    clqi_scratch *memory[] = {&reader->codes, &reader->scales, &reader->zero_points, &reader->staging};
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        if (!entry->parts[part])
            continue;
        CLQI_TRY(clqi_scratch_reserve(memory[part], clq_tensor_bytes(parts[part]), error));
        parts[part]->data = memory[part]->data;
        CLQI_TRY(clqi_read_strips(&source->file.file, entry->parts[part]->offset,
                                  clqi_locate_part(tensor, &entry->format, tile.first, &quantized, part),
                                  parts[part]->data, error));
    }
    const clq_status status = clq_dequantize(reader->context, &quantized, values, error);
    /* The arguments came from the file. */
    if (status == CLQ_INVALID_ARGUMENT && error)
        error->status = CLQ_BAD_INPUT;
    return status == CLQ_INVALID_ARGUMENT ? CLQ_BAD_INPUT : status;
}

static clq_status read_tile(const clqi_source *self, clqi_reader *reader, clqi_tile tile, const clq_tensor *values,
                            clq_error *error)
{
    const clqi_file_source *source = (const clqi_file_source *)self;
    if (self->model.infos[tile.tensor].format.scheme)
        return decode(source, reader, tile, values, error);
    if (!source->file.file.path) {
        clqi_generate(&source->generator, tile.first, tile.count, values->data);
        return CLQ_OK;
    }
    const clqi_stored_tensor *stored = entry_of(source, self->model.table.tensors[tile.tensor].name)->parts[0];
    return (values->dtype == CLQ_U8 ? clqi_tensor_file_read : clqi_tensor_file_read_floats)(
        &source->file, stored, tile.first, values->data, tile.count, error);
}

static void release(clqi_source *self)
{
    clqi_cast_contents_free(&((clqi_file_source *)self)->contents);
    clqi_tensor_file_close(&((clqi_file_source *)self)->file);
}

clq_status clqi_file_source_open(const char *path, const clqi_tensor_hints *hints, clqi_file_source **opened,
                                 clq_error *error)
{
    clqi_file_source *source = *opened = calloc(1, sizeof *source);
    if (!source)
        return CLQI_OUT_OF_MEMORY(error);
    source->base = (clqi_source){.read = read_tile, .release = release};
    clqi_model *model = &source->base.model;
    *model = (clqi_model){.path = path ? path : "the generated input", .type = ""};
    if (!path)
        return clqi_tensor_table_add(&source->file.table, hints->name, clqi_stored_dtype_of(hints->dtype), hints->rank,
                                     hints->shape, error);
    CLQI_TRY(clqi_tensor_file_open(path, hints, &source->file, error));
    model->is_nameless = source->file.format != CLQI_FORMAT_SAFETENSORS;
    model->is_headerless = source->file.format == CLQI_FORMAT_RAW;
    return CLQ_OK;
}

static clq_status add_tensor(clqi_file_source *source, const clqi_stored_tensor *tensor, clq_error *error)
{
    const struct clqi_cast_entry *entry = entry_of(source, tensor->name);
    clqi_tensor_info info = {
        .path = source->base.model.path,
        .stored_name = tensor->name,
        .format = entry->format,
        .dtype = entry->format.scheme ? CLQ_F32 : clqi_stored_float_dtype(tensor),
        .is_verbatim = !entry->format.scheme,
    };
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        info.stored_bytes += entry->parts[part] ? entry->parts[part]->bytes : 0;
    return clqi_model_add(&source->base.model, tensor->name, tensor->dtype, tensor->rank, tensor->shape, &info, error);
}

clq_status clqi_file_source_select(clqi_file_source *source, const char *const *names, bool decodes, clq_error *error)
{
    const clqi_model *model = &source->base.model;
    const clq_status status = clqi_cast_contents_read(&source->file.table, decodes, &source->contents, error);
    if (status != CLQ_OK) {
        clqi_error_prefix(error, "%s", model->path);
        return status;
    }
    const clqi_tensor_table *all = &source->contents.table;
    const bool takes_all = !names || !names[0];
    for (size_t i = 0; takes_all ? i < all->count : names[i] != NULL; i++) {
        const char *name = takes_all ? all->tensors[i].name : names[i];
        const clqi_stored_tensor *tensor = clqi_tensor_table_find(all, name);
        if (!tensor)
            return clqi_no_such_tensor(all, name, model->path, error);
        if (clqi_model_find(model, name) == CLQI_NO_TENSOR)
            CLQI_TRY(add_tensor(source, tensor, error));
    }
    return CLQ_OK;
}
