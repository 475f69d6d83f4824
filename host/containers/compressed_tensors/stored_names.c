#include "containers/compressed_tensors/stored_names.h"

#include <stdio.h>
#include <string.h>

#include "base/tensor.h"
#include "io/limits.h"

static clq_status add_shard(clqi_stored_names *names, size_t index, json_t *number, clq_error *error)
{
    const clqi_shard *shard = &names->folder->shards[index];
    for (size_t i = 0; i < shard->table.count; i++) {
        const char *name = shard->table.tensors[i].name;
        const json_t *other = json_object_get(names->shards, name);
        if (other)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: the tensor '%s' is also in %s", shard->path, name,
                             names->folder->shards[json_integer_value(other)].name);
        if (json_object_set_nocheck(names->shards, name, number))
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

clq_status clqi_stored_names_make(const clqi_model_folder *folder, clqi_stored_names *names, clq_error *error)
{
    *names = (clqi_stored_names){.folder = folder, .shards = json_object()};
    clq_status status = names->shards ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < folder->shard_count && status == CLQ_OK; i++) {
        json_t *number = json_integer((json_int_t)i);
        status = number ? add_shard(names, i, number, error) : CLQI_OUT_OF_MEMORY(error);
        json_decref(number);
    }
    return status;
}

void clqi_stored_names_free(clqi_stored_names *names)
{
    json_decref(names->shards);
}

const char *clqi_last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

clqi_stored_part clqi_find_sibling(const clqi_stored_names *names, const char *name, const char *part)
{
    char sibling[CLQI_MAX_NAME_BYTES + 64];
    (void)snprintf(sibling, sizeof sibling, "%.*s%s", (int)(clqi_last_part(name) - name), name, part);
    const json_t *index = json_object_get(names->shards, sibling);
    if (!index)
        return (clqi_stored_part){0};
    const clqi_shard *shard = &names->folder->shards[json_integer_value(index)];
    return (clqi_stored_part){shard, clqi_tensor_table_find(&shard->table, sibling)};
}

clq_status clqi_part_read(clqi_stored_part part, void *target, uint64_t bytes, clq_error *error)
{
    clqi_file file = {0};
    CLQI_TRY(clqi_shard_open(part.shard, &file, error));
    const clq_status status = clqi_file_read(&file, part.stored->offset, target, bytes, error);
    clqi_file_close(&file);
    return status;
}

clq_status clqi_read_weight_shape(clqi_stored_part part, uint64_t shape[2], clq_error *error)
{
    const bool is_pair = part.stored && part.stored->count == 2;
    if (is_pair && part.stored->dtype == CLQI_STORED_I64)
        return clqi_part_read(part, shape, 2 * sizeof *shape, error);
    if (!is_pair || part.stored->dtype != CLQI_STORED_I32)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has no weight_shape of two integers");
    uint32_t narrow[2] = {0};
    CLQI_TRY(clqi_part_read(part, narrow, sizeof narrow, error));
    shape[0] = narrow[0];
    shape[1] = narrow[1];
    return CLQ_OK;
}

bool clqi_has_shape(const clqi_stored_tensor *tensor, uint64_t rows, uint64_t columns)
{
    return tensor->rank == 2 && tensor->shape[0] == rows && tensor->shape[1] == columns;
}

bool clqi_holds_floats(const clqi_stored_tensor *tensor)
{
    return clqi_dtype_is_float(clqi_stored_dtype_native(tensor->dtype));
}

void clqi_text_append_tensor(clqi_text *text, const clqi_stored_tensor *tensor)
{
    clqi_text_append(text, "%s ", clqi_stored_dtype_name(tensor->dtype));
    clqi_text_append_list(text, tensor->shape, tensor->rank);
}
