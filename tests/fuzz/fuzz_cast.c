/* The metadata of a cast file, a zero byte, and bytes to overwrite its data with. What opens is dequantized. */
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "containers/cast/contents.h"
#include "fuzz/support.h"
#include "io/safetensors.h"
#include "jobs/sources.h"

static clqi_tensor_table table;
static char *data;
static size_t data_bytes;

/* One file gets the parts of every format, each under its own name. */
static void add_format(const char *name, const clq_quantize_options *format)
{
    assert_ok(clq_cast(fuzz_context(), NULL, name,
                       CLQ_CAST_OPTIONS(.format = format, .tensors = (const char *[]){name, NULL}, .generate = "normal",
                                        .rank = 2, .shape = (uint64_t[]){3, 35}),
                       NULL, &test_error));
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        const clqi_part_path path = clqi_part_path_of(name, part);
        clqi_stored_dtype dtype;
        if (!has_tensor(name, path.text))
            continue;
        const test_tensor tensor = read_tensor(name, path.text);
        require(clqi_stored_dtype_find(tensor.dtype, &dtype));
        assert_ok(clqi_tensor_table_add(&table, path.text, dtype, tensor.rank, tensor.shape, &test_error));
        data_bytes += tensor.bytes;
    }
}

void fuzz_prepare(void)
{
    const char *const names[] = {"a", "b", "c", "d", "e"};
    add_format("a", CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp4", .grouping = CLQ_GROUPING_BLOCK_AXIS));
    add_format("b", CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp8", .layout = CLQ_LAYOUT_NZ));
    add_format("c", CLQ_QUANTIZE_OPTIONS(.scheme = "nvfp4", .layout = CLQ_LAYOUT_SWIZZLED));
    add_format("d", CLQ_QUANTIZE_OPTIONS(.scheme = "int4", .asymmetric = true, .group_size = 7));
    add_format("e", CLQ_QUANTIZE_OPTIONS(.scheme = "int8", .biased_codes = true, .grouping = CLQ_GROUPING_AXIS,
                                         .axis = 1, .scale_dtype = CLQ_F16));
    data = free_after_test(malloc(data_bytes));
    for (size_t i = 0; i < CLQI_COUNT(names); i++) {
        const char *metadata = read_metadata(names[i], CLQI_CAST_METADATA);
        fuzz_seed(metadata, strlen(metadata));
    }
}

static bool write_input(fuzz_part metadata, fuzz_part changes)
{
    json_decref(table.metadata);
    table.metadata = json_pack("{ss#}", CLQI_CAST_METADATA, metadata.text, (int)metadata.bytes);
    if (!table.metadata)
        return false;
    memset(data, 0x3C, data_bytes);
    memcpy(data, changes.text, clqi_min(changes.bytes, data_bytes));
    clqi_safetensors_plan plan;
    assert_ok(clqi_safetensors_plan_file(&table, &plan, &test_error));
    write_raw_safetensors("input.safetensors", plan.header + sizeof(uint64_t), data, data_bytes);
    free(plan.header);
    return true;
}

static bool decode(const clqi_source *source, size_t tensor, clqi_reader *reader, clqi_scratch *scratch)
{
    const uint64_t count = source->model.infos[tensor].format.scheme ? source->model.table.tensors[tensor].count : 0;
    const clqi_cut cut = clqi_cut_for_reading(&source->model, tensor, CLQ_F32);
    for (clqi_tile tile = {tensor, 0, 0}; tile.first < count; tile.first += tile.count) {
        clq_tensor values = clqi_cut_tile(&cut, tile.first, 128);
        tile.count = clqi_tensor_count(&values);
        require(tile.count > 0 && tile.count <= count - tile.first);
        assert_ok(clqi_scratch_reserve(scratch, clq_tensor_bytes(&values), &test_error));
        values.data = scratch->data;
        if (!succeeds(source->read(source, reader, tile, &values, &test_error)))
            return false;
    }
    return true;
}

bool fuzz_one(const char *text, size_t bytes)
{
    fuzz_part changes = {text, bytes};
    const fuzz_part metadata = fuzz_take(&changes);
    if (!write_input(metadata, changes))
        return false;
    clqi_source *source = NULL;
    clqi_reader reader = {.context = fuzz_context()};
    clqi_scratch scratch = {0};
    bool is_accepted = succeeds(clqi_open_model_or_file("input.safetensors", NULL, &source, &test_error));
    for (size_t i = 0; is_accepted && i < source->model.table.count; i++)
        is_accepted = decode(source, i, &reader, &scratch);
    free(scratch.data);
    clqi_reader_close(&reader);
    clqi_source_close(source);
    return is_accepted;
}
