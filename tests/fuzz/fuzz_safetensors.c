/* A file; or, if the input starts with a brace, a header, a zero byte and the data, so that the length stays right. */
#include <string.h>

#include "fuzz/support.h"
#include "io/safetensors.h"

void fuzz_prepare(void)
{
    fuzz_seed_text("{\"__metadata__\":{\"k\":\"v\"},\"b\":{\"dtype\":\"F32\",\"shape\":[2,1],\"data_offsets\":[3,11]},"
                   "\"a\":{\"dtype\":\"F4\",\"shape\":[6],\"data_offsets\":[0,3]}}\0abcdefghijk");
    fuzz_seed_text("{\"__metadata__\":null,\"e\":{\"dtype\":\"I64\",\"shape\":[0,99999],\"data_offsets\":[0,0]}}");
    write_safetensors("seed", (test_tensor[]){{"w", "BF16", 2, .shape = {2, 3}}, {"s", "BOOL", .rank = 0}}, 2);
    fuzz_seed_file("seed");
}

static void check_rewrite(clqi_tensor_table *table)
{
    clqi_safetensors_plan plan;
    clqi_tensor_table again;
    require(succeeds(clqi_safetensors_plan_file(table, &plan, &test_error)));
    require(succeeds(clqi_safetensors_parse(plan.header, plan.header_bytes, plan.file_bytes, &again, &test_error)));
    require(again.count == table->count);
    for (size_t i = 0; i < table->count; i++) {
        const clqi_stored_tensor *tensor = &table->tensors[i];
        const clqi_stored_tensor *same = clqi_tensor_table_find(&again, tensor->name);
        require(same && same->offset == tensor->offset && same->dtype == tensor->dtype);
        require(memcmp(same->shape, tensor->shape, sizeof same->shape) == 0);
    }
    clqi_tensor_table_free(&again);
    free(plan.header);
}

static bool check_file(const char *file, size_t bytes)
{
    clqi_tensor_table table;
    if (!succeeds(clqi_safetensors_parse(file, bytes, bytes, &table, &test_error)))
        return false;
    for (size_t i = 0; i < table.count; i++) {
        const clqi_stored_tensor *tensor = &table.tensors[i];
        require(tensor->offset <= bytes && tensor->bytes <= bytes - tensor->offset);
        require(clqi_tensor_table_find(&table, tensor->name) == tensor);
    }
    check_rewrite(&table);
    clqi_tensor_table_free(&table);
    return true;
}

bool fuzz_one(const char *text, size_t bytes)
{
    if (bytes == 0 || text[0] != '{')
        return check_file(text, bytes);
    fuzz_part data = {text, bytes};
    const uint64_t length = fuzz_take(&data).bytes;
    char *file = malloc(sizeof length + length + data.bytes);
    require(file);
    memcpy(file, &length, sizeof length);
    memcpy(file + sizeof length, text, length);
    memcpy(file + sizeof length + length, data.text, data.bytes);
    const bool is_accepted = check_file(file, sizeof length + length + data.bytes);
    free(file);
    return is_accepted;
}
