#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "io/limits.h"
#include "io/safetensors.h"
#include "io/writer.h"

enum {
    LENGTH_BYTES = 8,
    DATA_ALIGNMENT = 8,
};

static void write_metadata(clqi_writer *writer, json_t *metadata)
{
    const bool has_format = json_object_get(metadata, "format");
    clqi_write_text(writer, has_format ? "\"__metadata__\":{" : "\"__metadata__\":{\"format\":\"pt\"");
    const char *separator = has_format ? "" : ",";
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at), separator = ",") {
        clqi_write_text(writer, separator);
        clqi_write_json_string(writer, json_object_iter_key(at));
        clqi_write_text(writer, ":");
        clqi_write_json_string(writer, json_string_value(json_object_iter_value(at)));
    }
    clqi_write_text(writer, "}");
}

static void write_entry(clqi_writer *writer, const clqi_stored_tensor *tensor)
{
    clqi_write_text(writer, ",");
    clqi_write_json_string(writer, tensor->name);
    clqi_write_format(writer, ":{\"dtype\":\"%s\",\"shape\":[", clqi_stored_dtype_name(tensor->dtype));
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        clqi_write_format(writer, "%s%" PRIu64, axis ? "," : "", tensor->shape[axis]);
    clqi_write_format(writer, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", tensor->offset,
                      tensor->offset + tensor->bytes);
}

/* Returns the size of the data. The offsets count from its start. */
static uint64_t place_tensors(clqi_tensor_table *table, clqi_writer *writer)
{
    uint64_t end = 0;
    for (uint32_t width = DATA_ALIGNMENT; width > 0; width /= 2) {
        for (size_t i = 0; i < table->count; i++) {
            clqi_stored_tensor *tensor = &table->tensors[i];
            if (clqi_divide_up(clqi_stored_dtype_bits(tensor->dtype), 8) != width)
                continue;
            tensor->offset = end;
            end = clqi_add(end, tensor->bytes);
            write_entry(writer, tensor);
        }
    }
    return end;
}

clq_status clqi_safetensors_plan_file(clqi_tensor_table *table, clqi_safetensors_plan *plan, clq_error *error)
{
    *plan = (clqi_safetensors_plan){0};
    if (clqi_tensor_table_find(table, "__metadata__"))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "safetensors cannot hold a tensor named '__metadata__'");
    clqi_writer writer = {0};
    clqi_write_format(&writer, "%*s{", LENGTH_BYTES, "");
    write_metadata(&writer, table->metadata);
    const uint64_t data_bytes = place_tensors(table, &writer);
    clqi_write_text(&writer, "}");
    clqi_write_format(&writer, "%*s", (int)(clqi_round_up(writer.length, DATA_ALIGNMENT) - writer.length), "");
    CLQI_TRY(clqi_writer_finish(&writer, &plan->header, &plan->header_bytes, error));

    const uint64_t length = plan->header_bytes - LENGTH_BYTES;
    plan->file_bytes = clqi_add(plan->header_bytes, data_bytes);
    if (length > CLQI_MAX_JSON_BYTES || plan->file_bytes > INT64_MAX) {
        free(plan->header);
        *plan = (clqi_safetensors_plan){0};
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%zu tensors of these sizes do not fit in one safetensors file",
                         table->count);
    }
    for (int i = 0; i < LENGTH_BYTES; i++)
        plan->header[i] = (char)(length >> 8 * i);
    for (size_t i = 0; i < table->count; i++)
        table->tensors[i].offset += plan->header_bytes;
    return CLQ_OK;
}

clq_status clqi_safetensors_begin(clqi_tensor_table *table, const clqi_file *file, clq_error *error)
{
    clqi_safetensors_plan plan;
    CLQI_TRY(clqi_safetensors_plan_file(table, &plan, error));
    const clq_status status = clqi_file_write(file, 0, plan.header, plan.header_bytes, error);
    free(plan.header);
    return status == CLQ_OK ? clqi_file_resize(file, plan.file_bytes, error) : status;
}
