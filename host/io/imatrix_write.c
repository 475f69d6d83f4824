/* Importance matrices, as llama-quantize reads them. */
#include <stdlib.h>

#include "io/imatrix.h"

static clq_status format_legacy(const clqi_imatrix *imatrix, char **file, size_t *bytes, clq_error *error)
{
    clqi_writer writer = {0};
    clqi_gguf_write_number(&writer, imatrix->count, 4);
    for (size_t i = 0; i < imatrix->count; i++) {
        const clqi_imatrix_entry *entry = &imatrix->entries[i];
        clqi_gguf_write_number(&writer, strlen(entry->name), 4);
        clqi_write_text(&writer, entry->name);
        clqi_gguf_write_number(&writer, 1, 4); /* calls, by which a reader divides */
        clqi_gguf_write_number(&writer, entry->experts * entry->columns, 4);
        /* The format cannot say that an expert saw no token, so all its columns count alike. */
        for (uint64_t j = 0; j < entry->experts * entry->columns; j++) {
            const float value = entry->tokens[j / entry->columns] > 0 ? entry->mean_squares[j] : 1;
            clqi_write_bytes(&writer, &value, sizeof value);
        }
    }
    clqi_gguf_write_number(&writer, imatrix->chunk_count, 4);
    clqi_gguf_write_number(&writer, imatrix->dataset.length, 4);
    clqi_write_text(&writer, imatrix->dataset.chars);
    return clqi_writer_finish(&writer, file, bytes, error);
}

/* Entry i has the tensors 2i, of sums, and 2i + 1, of counts. */
static clq_status describe(const clqi_imatrix *imatrix, clqi_gguf *gguf, clq_error *error)
{
    clqi_writer datasets = {0};
    clqi_gguf_write_string(&datasets, imatrix->dataset.chars, imatrix->dataset.length);
    clqi_gguf_set_string(&gguf->keys, "general.type", "imatrix");
    clqi_gguf_set_array(&gguf->keys, "imatrix.datasets", CLQI_GGUF_STRING, 1, &datasets);
    clqi_gguf_set_integer(&gguf->keys, "imatrix.chunk_count", CLQI_GGUF_U32, imatrix->chunk_count);
    clqi_gguf_set_integer(&gguf->keys, "imatrix.chunk_size", CLQI_GGUF_U32, imatrix->chunk_size);
    for (size_t i = 0; i < 2 * imatrix->count; i++) {
        const clqi_imatrix_entry *entry = &imatrix->entries[i / 2];
        const uint64_t shape[] = {entry->experts, i % 2 ? 1 : entry->columns};
        clqi_text name = {0};
        clqi_text_append(&name, "%s.%s", entry->name, i % 2 ? "counts" : "in_sum2");
        CLQI_TRY(clqi_gguf_add(gguf, name.chars, clqi_gguf_type_of_dtype(CLQ_F32), 2, shape, error));
    }
    return CLQ_OK;
}

static void write_values(const clqi_imatrix_entry *entry, const clqi_gguf_tensor *pair, char *file)
{
    for (uint64_t i = 0; i < entry->experts * entry->columns; i++) {
        const float sum = entry->mean_squares[i] * entry->tokens[i / entry->columns];
        memcpy(file + pair[0].offset + i * sizeof sum, &sum, sizeof sum);
    }
    memcpy(file + pair[1].offset, entry->tokens, entry->experts * sizeof(float));
}

clq_status clqi_imatrix_format(const clqi_imatrix *imatrix, bool is_legacy, char **file, size_t *bytes,
                               clq_error *error)
{
    *file = NULL;
    if (is_legacy)
        return format_legacy(imatrix, file, bytes, error);
    clqi_gguf gguf = {0};
    clqi_gguf_plan plan = {0};
    clq_status status = describe(imatrix, &gguf, error);
    if (status == CLQ_OK)
        status = clqi_gguf_plan_file(&gguf, 0, 1, &plan, error);
    if (status == CLQ_OK) {
        *bytes = plan.file_bytes;
        *file = calloc(plan.file_bytes, 1);
        status = *file ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    }
    if (status == CLQ_OK) {
        memcpy(*file, plan.header, plan.header_bytes);
        for (size_t i = 0; i < gguf.count; i += 2)
            write_values(&imatrix->entries[i / 2], &gguf.tensors[i], *file);
    }
    free(plan.header);
    clqi_gguf_free(&gguf);
    return status;
}
