#include "io/imatrix.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "io/limits.h"
#include "io/path.h"

#define SUMS ".in_sum2"
#define COUNTS ".counts"

clq_status clqi_imatrix_add(clqi_imatrix *imatrix, const char *name, uint64_t experts, uint64_t columns,
                            clqi_imatrix_entry **entry, clq_error *error)
{
    if (clqi_imatrix_find(imatrix, name))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "two entries are named '%s'", name);
    if (!imatrix->entries || imatrix->count == imatrix->capacity) {
        clqi_imatrix_entry *grown = realloc(imatrix->entries, (2 * imatrix->capacity + 8) * sizeof *grown);
        if (!grown)
            return CLQI_OUT_OF_MEMORY(error);
        imatrix->entries = grown;
        imatrix->capacity = 2 * imatrix->capacity + 8;
    }
    if (!imatrix->indices)
        imatrix->indices = json_object();
    float *values = calloc(experts * (columns + 1), sizeof *values);
    if (!values || json_object_set_new_nocheck(imatrix->indices, name, json_integer((json_int_t)imatrix->count))) {
        free(values);
        return CLQI_OUT_OF_MEMORY(error);
    }
    *entry = &imatrix->entries[imatrix->count++];
    **entry = (clqi_imatrix_entry){
        .name = json_object_iter_key(json_object_iter_at(imatrix->indices, name)),
        .experts = experts,
        .columns = columns,
        .mean_squares = values,
        .tokens = values + experts * columns,
    };
    return CLQ_OK;
}

clqi_imatrix_entry *clqi_imatrix_find(const clqi_imatrix *imatrix, const char *name)
{
    const json_t *index = json_object_get(imatrix->indices, name);
    return index ? &imatrix->entries[json_integer_value(index)] : NULL;
}

void clqi_imatrix_free(clqi_imatrix *imatrix)
{
    for (size_t i = 0; i < imatrix->count; i++)
        free(imatrix->entries[i].mean_squares);
    free(imatrix->entries);
    json_decref(imatrix->indices);
    *imatrix = (clqi_imatrix){0};
}

/* Turns the sums that were read into means. */
static clq_status divide_sums(const clqi_imatrix_entry *entry, clq_error *error)
{
    for (uint64_t i = 0; i < entry->experts * entry->columns; i++) {
        const float sum = entry->mean_squares[i], tokens = entry->tokens[i / entry->columns];
        if (!isfinite(tokens) || tokens < 0)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "entry '%s': its count of tokens is %g", entry->name, tokens);
        if (!isfinite(sum) || sum < 0)
            return CLQI_FAIL(error, isfinite(sum) ? CLQ_BAD_INPUT : CLQ_NOT_FINITE,
                             "entry '%s': importance %" PRIu64 " is %g; make the file again, from a model in f32 or "
                             "bf16",
                             entry->name, i, sum);
        entry->mean_squares[i] = tokens > 0 ? sum / fmaxf(tokens, 1) : 0;
    }
    return CLQ_OK;
}

static clq_status read_pair(const char *file, const clqi_gguf *gguf, const clqi_gguf_tensor *tensor,
                            clqi_imatrix *imatrix, clq_error *error)
{
    const bool is_sums = clqi_path_has_suffix(tensor->name, SUMS);
    if (!is_sums && !clqi_path_has_suffix(tensor->name, COUNTS))
        return CLQ_OK;
    clqi_text name = {0};
    clqi_text_append(&name, "%.*s", (int)(strlen(tensor->name) - strlen(is_sums ? SUMS : COUNTS)), tensor->name);
    clqi_text other_name = name;
    clqi_text_append(&other_name, is_sums ? COUNTS : SUMS);
    const clqi_gguf_tensor *counts = clqi_gguf_find(gguf, other_name.chars);
    if (!counts)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has the tensor '%s', but not '%s'", tensor->name, other_name.chars);
    if (!is_sums)
        return CLQ_OK;
    const uint64_t count_count = counts->rows * counts->columns;
    if (clqi_gguf_type_dtype(tensor->type) != CLQ_F32 || clqi_gguf_type_dtype(counts->type) != CLQ_F32 ||
        !tensor->rows || !tensor->columns || (count_count != tensor->rows && count_count != 1))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "entry '%s': it needs F32 sums, and an F32 count for each row of them",
                         name.chars);
    clqi_imatrix_entry *entry = NULL;
    CLQI_TRY(clqi_imatrix_add(imatrix, name.chars, tensor->rows, tensor->columns, &entry, error));
    memcpy(entry->mean_squares, file + tensor->offset, tensor->rows * tensor->row_bytes);
    for (uint64_t i = 0; i < entry->experts; i++)
        memcpy(&entry->tokens[i], file + counts->offset + i % count_count * sizeof(float), sizeof(float));
    return divide_sums(entry, error);
}

static clq_status parse_gguf(const char *file, uint64_t bytes, clqi_gguf *gguf, clqi_imatrix *imatrix, clq_error *error)
{
    CLQI_TRY(clqi_gguf_parse(file, bytes, 0, &gguf->keys, gguf, error));
    const char *type = clqi_gguf_get_string(&gguf->keys, "general.type");
    if (type && strcmp(type, "imatrix") != 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is not an importance matrix: its general.type is '%s'", type);
    clqi_gguf_get_unsigned(&gguf->keys, "imatrix.chunk_count", &imatrix->chunk_count);
    clqi_gguf_get_unsigned(&gguf->keys, "imatrix.chunk_size", &imatrix->chunk_size);
    clqi_cursor datasets;
    uint64_t count = 0, length = 0;
    if (clqi_gguf_get_array(&gguf->keys, "imatrix.datasets", CLQI_GGUF_STRING, &count, &datasets) && count) {
        const char *text = clqi_gguf_take_string(&datasets, &length);
        clqi_text_append(&imatrix->dataset, "%.*s", (int)length, text);
    }
    for (size_t i = 0; i < gguf->count; i++)
        CLQI_TRY(read_pair(file, gguf, &gguf->tensors[i], imatrix, error));
    return CLQ_OK;
}

static clq_status parse_legacy_entry(clqi_cursor *cursor, uint64_t index, clqi_imatrix *imatrix, clq_error *error)
{
    const uint64_t length = clqi_cursor_number(cursor, 4);
    const char *text = clqi_cursor_take(cursor, length);
    if (!text || length == 0 || length > CLQI_GGUF_MAX_NAME_BYTES || memchr(text, 0, length))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated or no importance matrix: entry %" PRIu64 " has no name",
                         index);
    char name[CLQI_GGUF_MAX_NAME_BYTES + 1] = "";
    memcpy(name, text, length);
    const uint64_t calls = clqi_cursor_number(cursor, 4);
    const uint64_t count = clqi_cursor_number(cursor, 4);
    const char *sums = clqi_cursor_take(cursor, count * sizeof(float));
    if (!sums)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated within entry '%s', of %" PRIu64 " values", name, count);
    if (count == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "entry '%s' has no values", name);
    clqi_imatrix_entry *entry = NULL;
    CLQI_TRY(clqi_imatrix_add(imatrix, name, 1, count, &entry, error));
    memcpy(entry->mean_squares, sums, count * sizeof(float));
    entry->tokens[0] = calls > 0 && calls <= INT32_MAX ? (float)calls : 1;
    return divide_sums(entry, error);
}

static clq_status parse_legacy(clqi_cursor *cursor, clqi_imatrix *imatrix, clq_error *error)
{
    const uint64_t count = clqi_cursor_number(cursor, 4);
    if (count > CLQI_MAX_TENSORS)
        return CLQI_FAIL(
            error, CLQ_BAD_INPUT,
            "it is no importance matrix: it is not GGUF, and as a legacy file it claims %" PRIu64 " entries", count);
    for (uint64_t i = 0; i < count; i++)
        CLQI_TRY(parse_legacy_entry(cursor, i, imatrix, error));
    imatrix->chunk_count = clqi_cursor_number(cursor, 4);
    const uint64_t length = clqi_cursor_number(cursor, 4);
    const char *dataset = clqi_cursor_take(cursor, length);
    if (dataset)
        clqi_text_append(&imatrix->dataset, "%.*s", (int)clqi_min(length, sizeof imatrix->dataset.chars), dataset);
    return CLQ_OK;
}

clq_status clqi_imatrix_parse(const char *file, uint64_t bytes, clqi_imatrix *imatrix, clq_error *error)
{
    *imatrix = (clqi_imatrix){0};
    clqi_gguf gguf = {0};
    const clq_status status = bytes >= 4 && memcmp(file, "GGUF", 4) == 0
                                  ? parse_gguf(file, bytes, &gguf, imatrix, error)
                                  : parse_legacy(&(clqi_cursor){.at = file, .left = bytes}, imatrix, error);
    clqi_gguf_free(&gguf);
    clq_make_printable(imatrix->dataset.chars);
    CLQI_TRY(status);
    return imatrix->count ? CLQ_OK : CLQI_FAIL(error, CLQ_BAD_INPUT, "it holds no importances");
}

clq_status clqi_imatrix_load(const char *path, clqi_imatrix *imatrix, clq_error *error)
{
    *imatrix = (clqi_imatrix){0};
    clqi_file file;
    CLQI_TRY(clqi_file_open(path, &file, error));
    clq_status status = clqi_file_map(&file, error);
    if (status == CLQ_OK) {
        status = clqi_imatrix_parse(file.mapping, file.size, imatrix, error);
        if (status != CLQ_OK)
            clqi_error_prefix(error, "%s", path);
    }
    clqi_file_close(&file);
    return status;
}
