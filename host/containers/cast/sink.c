#include "containers/cast/sink.h"

#include <stdlib.h>
#include <string.h>

#include "containers/cast/contents.h"
#include "io/npy.h"
#include "io/safetensors.h"

typedef struct place {
    bool is_written;
    size_t file;
    uint64_t offset;
} place;

typedef struct file_sink {
    clqi_sink base;
    place (*places)[CLQI_ARRAY_COUNT]; /* for each tensor */
} file_sink;

static clq_status write_part(clqi_tile_writer *writer, clqi_tile tile, const clq_quantized *quantized, clqi_part part,
                             place at, clq_error *error)
{
    const clqi_plan *plan = writer->sink->plan;
    const clqi_strips strips =
        clqi_locate_part(&plan->model->table.tensors[tile.tensor], &plan->choices[tile.tensor].format->options,
                         tile.first, quantized, part);
    if (part == CLQI_PART_MULTIPLIERS) {
        CLQI_TRY(clqi_scratch_reserve(&writer->staging, strips.bytes, error));
        clqi_compute_multipliers(quantized, writer->staging.data);
    }
    const char *data = part == CLQI_PART_MULTIPLIERS ? writer->staging.data : clqi_part_of(quantized, part)->data;
    for (uint64_t i = 0; i < strips.count; i++)
        CLQI_TRY(clqi_sink_write(writer, at.file, at.offset + strips.offset + i * strips.stride,
                                 data + i * strips.bytes, strips.bytes, error));
    return CLQ_OK;
}

static clq_status write_tile(clqi_tile_writer *writer, clqi_tile tile, const clq_tensor *values,
                             const clq_quantized *quantized, clq_error *error)
{
    const place *places = ((const file_sink *)writer->sink)->places[tile.tensor];
    for (clqi_part part = 0; quantized && part < CLQI_PART_INPUT; part++) {
        if (places[part].is_written)
            CLQI_TRY(write_part(writer, tile, quantized, part, places[part], error));
    }
    const place input = places[CLQI_PART_INPUT];
    const uint64_t offset = input.offset + tile.first * clq_dtype_size(values->dtype);
    return input.is_written ? clqi_sink_write(writer, input.file, offset, values->data, clq_tensor_bytes(values), error)
                            : CLQ_OK;
}

static void release(clqi_sink *sink)
{
    free(((file_sink *)sink)->places);
}

static clq_status create(const clqi_plan *plan, size_t file_count, clqi_sink **sink, clq_error *error)
{
    static const clqi_container tensor_files = {.write = write_tile, .release = release};
    CLQI_TRY(clqi_sink_create(&tensor_files, sizeof(file_sink), plan, file_count, sink, error));
    file_sink *made = (file_sink *)*sink;
    made->places = calloc(plan->model->table.count + 1, sizeof *made->places);
    return made->places ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

clq_quantized clqi_describe_whole(const clqi_plan *plan, size_t tensor)
{
    clq_tensor view = clqi_stored_tensor_view(&plan->model->table.tensors[tensor]);
    view.dtype = CLQ_F32;
    clq_quantized whole = {0};
    /* Planning has described it once, so this cannot fail. */
    clq_quantized_describe(&view, &plan->choices[tensor].format->options, &whole, NULL);
    return whole;
}

static clq_status list_arrays(const clqi_plan *plan, bool keeps_input, clqi_tensor_table *table, json_t *entries,
                              clq_error *error)
{
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const clqi_stored_tensor *tensor = &plan->model->table.tensors[i];
        const clqi_choice *choice = &plan->choices[i];
        if (!choice->format || keeps_input)
            CLQI_TRY(clqi_tensor_table_add(table, tensor->name, choice->dtype, tensor->rank, tensor->shape, error));
        if (choice->format) {
            const clq_quantized whole = clqi_describe_whole(plan, i);
            CLQI_TRY(clqi_cast_store(table, entries, tensor->name, plan->model->infos[i].dtype, &whole, error));
        }
    }
    return CLQ_OK;
}

/* The table has each tensor's arrays in the order in which list_arrays() added them. */
static void place_arrays(file_sink *sink, bool keeps_input, const clqi_stored_tensor *stored)
{
    const clqi_plan *plan = sink->base.plan;
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const bool is_quantized = plan->choices[i].format;
        if (!is_quantized || keeps_input) {
            sink->base.placements[i].bytes = is_quantized ? 0 : stored->bytes;
            sink->places[i][CLQI_PART_INPUT] = (place){true, 0, stored++->offset};
        }
        const clq_quantized whole = is_quantized ? clqi_describe_whole(plan, i) : (clq_quantized){0};
        for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
            sink->base.placements[i].bytes += clqi_part_bytes(&whole, part);
            if (clqi_part_of(&whole, part))
                sink->places[i][part] = (place){true, 0, stored++->offset};
        }
    }
}

clq_status clqi_cast_sink_open(const clqi_plan *plan, json_t *metadata, bool keeps_input, clqi_sink **sink,
                               clq_error *error)
{
    CLQI_TRY(create(plan, 1, sink, error));
    clqi_tensor_table table = {0};
    clqi_safetensors_plan file;
    json_t *entries = json_object();
    clq_status status = entries ? list_arrays(plan, keeps_input, &table, entries, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = clqi_cast_set_metadata(&table, metadata, json_object_size(entries) ? entries : NULL, error);
    if (status == CLQ_OK)
        status = clqi_safetensors_plan_file(&table, &file, error);
    if (status == CLQ_OK) {
        (*sink)->files[0] = (clqi_sink_file){NULL, file.header, file.header_bytes, file.file_bytes};
        place_arrays((file_sink *)*sink, keeps_input, table.tensors);
    }
    json_decref(entries);
    clqi_tensor_table_free(&table);
    return status;
}

clq_status clqi_raw_sink_open(const clqi_plan *plan, clqi_sink **opened, clq_error *error)
{
    CLQI_TRY(create(plan, CLQI_ARRAY_COUNT, opened, error));
    file_sink *sink = (file_sink *)*opened;
    const clq_quantized whole = clqi_describe_whole(plan, 0);
    const uint64_t input_bytes = plan->model->table.tensors[0].count * clq_dtype_size(plan->model->infos[0].dtype);
    sink->base.file_count = 0;
    for (clqi_part part = 0; part < CLQI_ARRAY_COUNT; part++) {
        if (part < CLQI_PART_COUNT && !clqi_part_of(&whole, part))
            continue;
        clqi_text name = {0};
        clqi_text_append(&name, "%s.bin", clqi_part_name(part));
        sink->places[0][part] = (place){true, sink->base.file_count, 0};
        clqi_sink_file *file = &sink->base.files[sink->base.file_count++];
        file->bytes = part == CLQI_PART_INPUT ? input_bytes : clqi_part_bytes(&whole, part);
        sink->base.placements[0].bytes += part < CLQI_PART_COUNT ? file->bytes : 0;
        file->name = strdup(name.chars);
        if (!file->name)
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

clq_status clqi_array_sink_open(const clqi_plan *plan, bool is_npy, clqi_sink **opened, clq_error *error)
{
    CLQI_TRY(create(plan, 1, opened, error));
    file_sink *sink = (file_sink *)*opened;
    clqi_sink_file *file = &sink->base.files[0];
    clq_tensor view = clqi_stored_tensor_view(&plan->model->table.tensors[0]);
    view.dtype = clqi_stored_dtype_native(plan->choices[0].dtype);
    if (is_npy)
        CLQI_TRY(clqi_npy_format(&view, &file->header, &file->header_bytes, error));
    sink->places[0][CLQI_PART_INPUT] = (place){true, 0, file->header_bytes};
    sink->base.placements[0].bytes = clq_tensor_bytes(&view);
    file->bytes = file->header_bytes + clq_tensor_bytes(&view);
    return CLQ_OK;
}
