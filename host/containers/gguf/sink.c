#include "containers/gguf/sink.h"

#include <stdlib.h>

#include "base/tensor.h"

typedef struct gguf_sink {
    clqi_sink base;
    const clqi_gguf_source *source;
    clqi_gguf output; /* its tensors have the indices of the source's GGUF model */
} gguf_sink;

static uint64_t bytes_of(const clq_gguf_type *type, uint64_t values)
{
    return values / type->block_values * type->block_bytes;
}

/* The tile was decoded for another output, but this one keeps the blocks as they are. */
static clq_status read_blocks(const gguf_sink *sink, size_t index, uint64_t offset, uint64_t bytes, void *target,
                              clq_error *error)
{
    const clqi_gguf_tensor *stored = &sink->source->gguf.tensors[index];
    clqi_reader reader = {0};
    const clq_status status = clqi_reader_read(&reader, &sink->source->gguf.parts[stored->part],
                                               stored->offset + offset, target, bytes, error);
    clqi_reader_close(&reader);
    return status;
}

static clq_status write_tile(clqi_tile_writer *writer, clqi_tile tile, const clq_tensor *values,
                             const clq_quantized *quantized, clq_error *error)
{
    const gguf_sink *sink = (const gguf_sink *)writer->sink;
    const clqi_gguf_place *place = &sink->source->places[tile.tensor];
    const clqi_gguf_tensor *tensor = &sink->output.tensors[place->stored];
    const uint64_t start = place->first_row * tensor->row_bytes;
    if (values->dtype == CLQ_U8)
        return clqi_sink_write(writer, tensor->part, tensor->offset + start + tile.first, values->data, tile.count,
                               error);
    const uint64_t offset = start + bytes_of(tensor->type, tile.first), bytes = bytes_of(tensor->type, tile.count);
    const void *data = quantized ? quantized->codes.data : values->data;
    const bool keeps_blocks = tensor->type->scheme && !quantized;
    if (!keeps_blocks && !place->head_rows && !place->has_one_added)
        return clqi_sink_write(writer, tensor->part, tensor->offset + offset, data, bytes, error);
    CLQI_TRY(clqi_scratch_reserve(&writer->staging, bytes, error));
    if (keeps_blocks) {
        CLQI_TRY(read_blocks(sink, place->stored, offset, bytes, writer->staging.data, error));
    } else if (place->head_rows) {
        clqi_gguf_reorder_heads(data, bytes, tensor->rank == 1 ? sizeof(float) : tensor->row_bytes, place->head_rows,
                                true, writer->staging.data);
    } else {
        for (uint64_t i = 0; i < tile.count; i++)
            ((float *)writer->staging.data)[i] = ((const float *)data)[i] + 1;
    }
    return clqi_sink_write(writer, tensor->part, tensor->offset + offset, writer->staging.data, bytes, error);
}

static clq_status read_back(const clqi_sink *base, clqi_reader *reader, size_t index, const clq_tensor *values,
                            clq_error *error)
{
    const gguf_sink *sink = (const gguf_sink *)base;
    const clqi_gguf_place *place = &sink->source->places[index];
    const clqi_gguf_tensor *tensor = &sink->output.tensors[place->stored];
    const uint64_t bytes = base->placements[index].bytes;
    clq_quantized blocks;
    CLQI_TRY(clq_quantized_describe(values, &base->plan->choices[index].format->options, &blocks, error));
    CLQI_TRY(clqi_scratch_reserve(&reader->codes, bytes, error));
    CLQI_TRY(clqi_file_read(&reader->file, tensor->offset + place->first_row * tensor->row_bytes, reader->codes.data,
                            bytes, error));
    blocks.codes.data = reader->codes.data;
    if (place->head_rows) {
        CLQI_TRY(clqi_scratch_reserve(&reader->staging, bytes, error));
        blocks.codes.data = reader->staging.data;
        clqi_gguf_reorder_heads(reader->codes.data, bytes, tensor->row_bytes, place->head_rows, false,
                                blocks.codes.data);
    }
    return clq_dequantize(reader->context, &blocks, values, error);
}

static clq_status finish(clqi_tile_writer *writer, clq_error *error)
{
    const gguf_sink *sink = (const gguf_sink *)writer->sink;
    if (sink->source->llama3.factor == 0)
        return CLQ_OK;
    const clqi_gguf_tensor *tensor = clqi_gguf_find(&sink->output, "rope_freqs.weight");
    float divisors[CLQI_GGUF_MAX_HEAD / 2];
    clqi_llama3_rope_divisors(&sink->source->llama3, 2 * tensor->columns, divisors);
    return clqi_sink_write(writer, tensor->part, tensor->offset, divisors, tensor->row_bytes, error);
}

static void release(clqi_sink *sink)
{
    clqi_gguf_free(&((gguf_sink *)sink)->output);
}

static const clqi_container container = {
    .write = write_tile, .read_back = read_back, .finish = finish, .release = release};

static clq_status plan_file(gguf_sink *sink, size_t part, const char *stem, clq_error *error)
{
    clqi_sink_file *file = &sink->base.files[part];
    clqi_gguf_plan plan = {0};
    CLQI_TRY(clqi_gguf_plan_file(&sink->output, part, sink->base.file_count, &plan, error));
    *file = (clqi_sink_file){.header = plan.header, .header_bytes = plan.header_bytes, .bytes = plan.file_bytes};
    if (!stem)
        return CLQ_OK;
    clqi_writer name = {0};
    clqi_write_text(&name, stem);
    clqi_gguf_append_suffix(&name, part, sink->base.file_count);
    return clqi_writer_finish(&name, &file->name, NULL, error);
}

clq_status clqi_gguf_sink_open(const clqi_gguf_source *source, const clqi_plan *plan, clqi_gguf *output,
                               size_t part_count, const char *stem, clqi_sink **sink, clq_error *error)
{
    CLQI_TRY(clqi_sink_create(&container, sizeof(gguf_sink), plan, part_count, sink, error));
    gguf_sink *own = (gguf_sink *)*sink;
    own->source = source;
    own->output = *output;
    *output = (clqi_gguf){0};
    for (size_t part = 0; part < part_count; part++)
        CLQI_TRY(plan_file(own, part, stem, error));
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const clqi_gguf_place *place = &source->places[i];
        const clqi_gguf_tensor *tensor = &own->output.tensors[place->stored];
        own->base.placements[i] = (clqi_placement){
            .file = tensor->part,
            .bytes = bytes_of(tensor->type, plan->model->table.tensors[i].count),
            .row_step = place->head_rows ? place->head_rows : place->has_one_added,
            .stored_name = tensor->name,
            .stored_type = tensor->type->name,
        };
    }
    return CLQ_OK;
}
