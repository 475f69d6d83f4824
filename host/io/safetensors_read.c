#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "io/json.h"
#include "io/limits.h"
#include "io/safetensors.h"

enum {
    LENGTH_BYTES = 8,
};

/* Names what people most often have in place of a safetensors file. */
static const char *mistaken_for(const uint8_t *start)
{
    if (memcmp(start, "version ", LENGTH_BYTES) == 0)
        return "a Git LFS pointer (run 'git lfs pull')";
    if (memcmp(start, "PK\3\4", 4) == 0)
        return "a zip archive, such as a PyTorch pickle or an .npz";
    if (memcmp(start, "GGUF", 4) == 0)
        return "a GGUF file";
    if (memcmp(start, "\x93NUMPY", 6) == 0)
        return "a .npy file";
    return NULL;
}

static clq_status read_length(const uint8_t *start, uint64_t file_bytes, uint64_t *length, clq_error *error)
{
    if (file_bytes < LENGTH_BYTES)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated: %" PRIu64 " bytes are too few for a safetensors file",
                         file_bytes);
    *length = 0;
    for (int i = LENGTH_BYTES; i-- > 0;)
        *length = *length << 8 | start[i];
    if (*length <= CLQI_MAX_JSON_BYTES && *length <= file_bytes - LENGTH_BYTES)
        return CLQ_OK;
    if (mistaken_for(start))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is not a safetensors file but %s", mistaken_for(start));
    if (*length > CLQI_MAX_JSON_BYTES)
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "it is corrupt or not a safetensors file: its header claims %" PRIu64
                         " bytes, and the limit is %d",
                         *length, CLQI_MAX_JSON_BYTES);
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated: its header needs %" PRIu64 " bytes, and it has %" PRIu64,
                     *length + LENGTH_BYTES, file_bytes);
}

static clq_status read_metadata(json_t *metadata, clqi_tensor_table *table, clq_error *error)
{
    if (json_is_null(metadata))
        return CLQ_OK;
    if (!json_is_object(metadata))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its __metadata__ is not an object");
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at))
        if (!json_is_string(json_object_iter_value(at)))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "its metadata '%s' is not a string", json_object_iter_key(at));
    table->metadata = json_incref(metadata);
    return CLQ_OK;
}

/* Reads up to `capacity` of them. */
static bool read_numbers(const json_t *array, uint64_t *numbers, size_t capacity)
{
    bool is_valid = json_is_array(array);
    for (size_t i = 0; i < clqi_min(json_array_size(array), capacity); i++)
        is_valid &= clqi_json_get_unsigned(json_array_get(array, i), &numbers[i]);
    return is_valid;
}

static clq_status read_tensor(const char *name, const json_t *entry, uint64_t data_offset, clqi_tensor_table *table,
                              clq_error *error)
{
    const char *dtype_name = json_string_value(json_object_get(entry, "dtype"));
    const json_t *sizes = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    clqi_stored_dtype dtype;
    uint64_t shape[CLQ_MAX_RANK] = {0};
    uint64_t range[2] = {0};
    if (!dtype_name)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' has no dtype", name);
    if (!clqi_stored_dtype_find(dtype_name, &dtype))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' has the dtype '%s', which safetensors does not define",
                         name, dtype_name);
    if (!read_numbers(sizes, shape, CLQ_MAX_RANK))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the shape of tensor '%s' is not a list of sizes", name);
    if (json_array_size(offsets) != 2 || !read_numbers(offsets, range, 2) || range[0] > range[1])
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the data_offsets of tensor '%s' are not a start and an end", name);
    CLQI_TRY(clqi_tensor_table_add(table, name, dtype, (uint32_t)json_array_size(sizes), shape, error));
    clqi_stored_tensor *tensor = &table->tensors[table->count - 1];
    tensor->offset = data_offset + range[0];
    if (tensor->bytes != range[1] - range[0])
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "tensor '%s' has %" PRIu64 " bytes of data, but its shape and dtype need %" PRIu64, name,
                         range[1] - range[0], tensor->bytes);
    return CLQ_OK;
}

static int compare_places(const void *first, const void *second)
{
    const clqi_stored_tensor *a = first;
    const clqi_stored_tensor *b = second;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void sort_by_place(clqi_tensor_table *table)
{
    if (table->count > 1)
        qsort(table->tensors, table->count, sizeof *table->tensors, compare_places);
    for (size_t i = 0; i < table->count; i++)
        json_integer_set(json_object_get(table->indices, table->tensors[i].name), (json_int_t)i);
}

static clq_status check_coverage(const clqi_tensor_table *table, uint64_t data_offset, uint64_t file_bytes,
                                 clq_error *error)
{
    uint64_t end = data_offset;
    for (size_t i = 0; i < table->count; i++) {
        const clqi_stored_tensor *tensor = &table->tensors[i];
        if (tensor->offset < end)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensors '%s' and '%s' overlap", table->tensors[i - 1].name,
                             tensor->name);
        if (tensor->offset > end)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%" PRIu64 " bytes before tensor '%s' belong to no tensor",
                             tensor->offset - end, tensor->name);
        end += tensor->bytes;
        if (end > file_bytes)
            return CLQI_FAIL(error, CLQ_BAD_INPUT,
                             "it is truncated: tensor '%s' ends at byte %" PRIu64 ", and the file at %" PRIu64,
                             tensor->name, end, file_bytes);
    }
    if (end < file_bytes)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its last %" PRIu64 " bytes belong to no tensor", file_bytes - end);
    return CLQ_OK;
}

static clq_status read_entries(json_t *header, uint64_t data_offset, uint64_t file_bytes, clqi_tensor_table *table,
                               clq_error *error)
{
    if (!json_is_object(header))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its header is not a JSON object");
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        json_t *entry = json_object_iter_value(at);
        CLQI_TRY(strcmp(name, "__metadata__") == 0 ? read_metadata(entry, table, error)
                                                   : read_tensor(name, entry, data_offset, table, error));
    }
    sort_by_place(table);
    return check_coverage(table, data_offset, file_bytes, error);
}

clq_status clqi_safetensors_parse(const void *start, size_t bytes, uint64_t file_bytes, clqi_tensor_table *table,
                                  clq_error *error)
{
    *table = (clqi_tensor_table){0};
    uint64_t length = 0;
    CLQI_TRY(read_length(start, clqi_min(bytes, file_bytes), &length, error));
    json_t *header = NULL;
    clq_status status = clqi_json_parse_strict((const char *)start + LENGTH_BYTES, length, &header, error);
    if (status == CLQ_BAD_INPUT)
        clqi_error_prefix(error, "its header is corrupt");
    if (status == CLQ_OK)
        status = read_entries(header, LENGTH_BYTES + length, file_bytes, table, error);
    json_decref(header);
    if (status != CLQ_OK)
        clqi_tensor_table_free(table);
    return status;
}

static clq_status name_file(const clqi_file *file, clq_status status, clq_error *error)
{
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", file->path);
    return status;
}

clq_status clqi_safetensors_read(const clqi_file *file, clqi_tensor_table *table, clq_error *error)
{
    *table = (clqi_tensor_table){0};
    uint8_t first[LENGTH_BYTES] = {0};
    uint64_t length = 0;
    CLQI_TRY(clqi_file_read(file, 0, first, clqi_min(sizeof first, file->size), error));
    CLQI_TRY(name_file(file, read_length(first, file->size, &length, error), error));
    const size_t bytes = LENGTH_BYTES + length;
    char *start = malloc(bytes);
    if (!start)
        return CLQI_OUT_OF_MEMORY(error);
    clq_status status = clqi_file_read(file, 0, start, bytes, error);
    if (status == CLQ_OK)
        status = name_file(file, clqi_safetensors_parse(start, bytes, file->size, table, error), error);
    free(start);
    return status;
}
