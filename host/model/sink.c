#include "model/sink.h"

#include <stdlib.h>

enum {
    EARLY_SYNC_BYTES = 256 << 10,
};

clq_status clqi_sink_create(const clqi_container *container, size_t bytes, const clqi_plan *plan, size_t file_count,
                            clqi_sink **sink, clq_error *error)
{
    clqi_sink *made = *sink = calloc(1, bytes);
    if (!made)
        return CLQI_OUT_OF_MEMORY(error);
    made->container = container;
    made->plan = plan;
    made->files = calloc(file_count + 1, sizeof *made->files);
    made->file_count = made->files ? file_count : 0;
    made->placements = calloc(plan->model->table.count + 1, sizeof *made->placements);
    return made->files && made->placements ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

void clqi_sink_close(clqi_sink *sink)
{
    if (!sink)
        return;
    if (sink->container->release)
        sink->container->release(sink);
    for (size_t i = 0; i < sink->file_count; i++) {
        free(sink->files[i].name);
        free(sink->files[i].header);
    }
    free(sink->files);
    free(sink->placements);
    free(sink->settings);
    free(sink);
}

clq_status clqi_sink_total_bytes(const clqi_sink *sink, uint64_t *total, clq_error *error)
{
    *total = 0;
    for (size_t i = 0; i < sink->file_count; i++)
        *total += sink->files[i].bytes;
    return sink->container->add_other_bytes ? sink->container->add_other_bytes(sink, total, error) : CLQ_OK;
}

clq_status clqi_sink_open_file(const clqi_sink *sink, size_t index, clqi_file *file, clq_error *error)
{
    const char *name = sink->files[index].name;
    return name ? clqi_output_add(sink->output, name, file, error)
                : clqi_file_open_writable(sink->output->staged, sink->output->path, file, error);
}

clq_status clqi_sink_write(clqi_tile_writer *writer, size_t file, uint64_t offset, const void *source, uint64_t bytes,
                           clq_error *error)
{
    if (!writer->file.path || writer->file_index != file) {
        clqi_file_close(&writer->file);
        writer->file_index = file;
        CLQI_TRY(clqi_sink_open_file(writer->sink, file, &writer->file, error));
    }
    CLQI_TRY(clqi_file_write(&writer->file, offset, source, bytes, error));
    if (bytes >= EARLY_SYNC_BYTES)
        clqi_file_start_sync(&writer->file, offset, bytes);
    writer->written_bytes += bytes;
    return CLQ_OK;
}

void clqi_tile_writer_close(clqi_tile_writer *writer)
{
    clqi_file_close(&writer->file);
    free(writer->staging.data);
}
