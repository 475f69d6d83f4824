/* Laying out GGUF files, and making their headers. */
#include <stdlib.h>

#include "base/size.h"
#include "io/gguf.h"

enum {
    VERSION = 3,
    /* Upper bounds, for splitting. */
    START_BYTES = 256, /* the magic, the counts and the keys of a split */
    ENTRY_BYTES = 24 + 8 * CLQI_GGUF_MAX_RANK + CLQI_GGUF_MAX_NAME_BYTES,
};

static uint64_t padded_bytes(const clqi_gguf_tensor *tensor, uint64_t alignment)
{
    return clqi_round_up(tensor->rows * tensor->row_bytes, alignment);
}

static void write_entry(clqi_writer *writer, const clqi_gguf_tensor *tensor)
{
    clqi_gguf_write_string(writer, tensor->name, strlen(tensor->name));
    clqi_gguf_write_number(writer, tensor->rank, 4);
    for (uint32_t axis = tensor->rank; axis > 0; axis--)
        clqi_gguf_write_number(writer, tensor->shape[axis - 1], 8);
    clqi_gguf_write_number(writer, tensor->type->id, 4);
    clqi_gguf_write_number(writer, tensor->offset, 8);
}

static clqi_gguf_keys keys_of_part(const clqi_gguf *gguf, size_t part, size_t part_count)
{
    clqi_gguf_keys keys = {0};
    if (part == 0)
        clqi_gguf_keys_merge(&keys, &gguf->keys);
    if (part_count > 1) {
        clqi_gguf_set_integer(&keys, "split.no", CLQI_GGUF_U16, part);
        clqi_gguf_set_integer(&keys, "split.count", CLQI_GGUF_U16, part_count);
        clqi_gguf_set_integer(&keys, "split.tensors.count", CLQI_GGUF_I32, gguf->count);
    }
    return keys;
}

clq_status clqi_gguf_plan_file(clqi_gguf *gguf, size_t part, size_t part_count, clqi_gguf_plan *plan, clq_error *error)
{
    size_t first = 0;
    while (first < gguf->count && gguf->tensors[first].part < part)
        first++;
    size_t end = first;
    while (end < gguf->count && gguf->tensors[end].part == part)
        end++;
    clqi_gguf_keys keys = keys_of_part(gguf, part, part_count);
    const uint64_t alignment = clqi_gguf_alignment(&keys);
    clqi_writer writer = {0};
    clqi_write_text(&writer, "GGUF");
    clqi_gguf_write_number(&writer, VERSION, 4);
    clqi_gguf_write_number(&writer, end - first, 8);
    clqi_gguf_write_number(&writer, json_object_size(keys.values), 8);
    clqi_gguf_keys_write(&keys, &writer);
    clqi_gguf_keys_free(&keys);
    uint64_t data_bytes = 0;
    for (size_t i = first; i < end; i++) {
        gguf->tensors[i].offset = data_bytes;
        write_entry(&writer, &gguf->tensors[i]);
        data_bytes += padded_bytes(&gguf->tensors[i], alignment);
    }
    const uint64_t data_start = clqi_round_up(writer.length, alignment);
    for (size_t i = first; i < end; i++)
        gguf->tensors[i].offset += data_start;
    plan->file_bytes = data_start + data_bytes;
    return clqi_writer_finish(&writer, &plan->header, &plan->header_bytes, error);
}

clq_status clqi_gguf_split(clqi_gguf *gguf, uint64_t max_bytes, uint64_t max_tensors, size_t *part_count,
                           clq_error *error)
{
    clqi_writer keys = {0};
    clqi_gguf_keys_write(&gguf->keys, &keys);
    free(keys.chars);
    if (keys.failed)
        return CLQI_OUT_OF_MEMORY(error);
    const uint64_t alignment = clqi_gguf_alignment(&gguf->keys);
    uint64_t bytes = START_BYTES + alignment + keys.length, tensors = 0;
    size_t part = 0;
    for (size_t i = 0; i < gguf->count; i++) {
        const uint64_t own = ENTRY_BYTES + padded_bytes(&gguf->tensors[i], alignment);
        /* The first part may hold the keys alone. */
        if ((max_bytes && bytes + own > max_bytes) || (max_tensors && tensors == max_tensors)) {
            part++;
            bytes = START_BYTES + alignment;
            tensors = 0;
        }
        gguf->tensors[i].part = part;
        bytes += own;
        tensors++;
    }
    *part_count = part + 1;
    if (*part_count > CLQI_GGUF_MAX_PARTS)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the split would have %zu parts; the limit is %d", *part_count,
                         CLQI_GGUF_MAX_PARTS);
    return CLQ_OK;
}
