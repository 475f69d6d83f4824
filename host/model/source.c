#include "model/source.h"

#include <stdlib.h>

void clqi_source_close(clqi_source *source)
{
    if (!source)
        return;
    source->release(source);
    clqi_model_free(&source->model);
    free(source);
}

clq_status clqi_reader_read(clqi_reader *reader, const clqi_shard *shard, uint64_t offset, void *target, uint64_t bytes,
                            clq_error *error)
{
    if (reader->shard != shard) {
        clqi_file_close(&reader->file);
        reader->shard = NULL;
        CLQI_TRY(clqi_shard_open(shard, &reader->file, error));
        reader->shard = shard;
    }
    return clqi_file_read(&reader->file, offset, target, bytes, error);
}

void clqi_reader_close(clqi_reader *reader)
{
    clqi_file_close(&reader->file);
    free(reader->codes.data);
    free(reader->scales.data);
    free(reader->zero_points.data);
    free(reader->staging.data);
    free(reader->chunk.data);
    free(reader->places.data);
}
