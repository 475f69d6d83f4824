/* A model folder as five texts with zero bytes between: its tensors, config.json, the index, an activation table, and
 * the data. A tensor is a line "NAME DTYPE SIZE...", so that the shard stays valid whatever its shapes become. */
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "fuzz/support.h"
#include "io/safetensors.h"
#include "jobs/sources.h"

enum {
    LARGEST_SHARD = 1 << 16,
};

void fuzz_prepare(void)
{
    fuzz_seed_text(
        "model.layers.0.mlp.up_proj.weight BF16 8 32\nmodel.embed_tokens.weight F32 4 32\0"
        "{\"model_type\":\"llama\",\"torch_dtype\":\"bfloat16\",\"tie_word_embeddings\":true}\0"
        "{\"metadata\":{\"total_size\":1},\"weight_map\":{\"model.embed_tokens.weight\":\"model.safetensors\","
        "\"model.layers.0.mlp.up_proj.weight\":\"model.safetensors\"}}\0"
        "{\"version\":1,\"tensors\":{\"model.layers.0.mlp.up_proj\":{\"low\":-1.5,\"high\":2}}}");
    fuzz_seed_text("h.0.a.weight F8_E4M3 130 32\nh.0.a.weight_scale_inv F32 2 1\0"
                   "{\"quantization_config\":{\"quant_method\":\"fp8\",\"weight_block_size\":[128,128]}}");
    fuzz_seed_text("h.0.a.weight_shape I64 2\nh.0.a.weight_packed I32 8 4\nh.0.a.weight_scale F16 8 1\n"
                   "h.0.a.weight_zero_point I32 1 1\nh.0.b.weight_packed U8 2 16\nh.0.b.weight_scale U8 2 1\n"
                   "h.0.c.weight_packed U8 2 16\nh.0.c.weight_scale F8_E4M3 2 2\nh.0.c.weight_global_scale F32 1\0"
                   "{\"quantization_config\":{\"quant_method\":\"compressed-tensors\",\"config_groups\":{\"g\":"
                   "{\"weights\":{\"num_bits\":4}}}}}\0\0\0\x08\0\0\0\0\0\0\0\x20\0\0\0\0\0\0\0");
    fuzz_seed_text("h.0.a.qweight I32 4 8\nh.0.a.qzeros I32 1 1\nh.0.a.scales F16 1 8\0"
                   "{\"quantization_config\":{\"quant_method\":\"gptq\",\"bits\":4,\"group_size\":32}}");
    fuzz_seed_text("h.0.a.qweight I32 32 1\nh.0.a.qzeros I32 1 1\nh.0.a.scales F16 1 8\0"
                   "{\"quantization_config\":{\"quant_method\":\"awq\",\"bits\":4,\"group_size\":32}}");
    fuzz_seed_text("h.0.experts.down_proj_blocks U8 2 3 1 16\nh.0.experts.down_proj_scales U8 2 3 1\n"
                   "h.0.a.weight U8 2 16\nh.0.a.weight_scale F8_E4M3 2 2\nh.0.a.weight_scale_2 F32");
    fuzz_seed_text("h.0.a.weight F8_E4M3 8 32\nh.0.a.weight_scale F32 8 1\0"
                   "{\"quantization_config\":{\"quant_method\":\"compressed-tensors\",\"ignore\":[\"re:.*b$\"],"
                   "\"format\":\"float-quantized\",\"config_groups\":{\"g\":{\"targets\":[\"Linear\"],"
                   "\"weights\":{\"num_bits\":8,\"type\":\"float\",\"strategy\":\"channel\"}}}}}");
    fuzz_seed_text(
        "model.layers.0.mlp.experts.gate_up_proj BF16 2 32 64\nmodel.layers.0.mlp.experts.down_proj BF16 2 32 32\0"
        "{\"model_type\":\"qwen3_vl_moe\",\"text_config\":{\"model_type\":\"qwen3_vl_moe_text\"}}");
}

static void add_tensor(char *line, clqi_tensor_table *table)
{
    const char *name = strsep(&line, " ");
    const char *dtype_name = strsep(&line, " ");
    clqi_stored_dtype dtype;
    uint64_t shape[CLQ_MAX_RANK];
    uint32_t rank = 0;
    while (line && rank < CLQ_MAX_RANK)
        shape[rank++] = strtoull(strsep(&line, " "), NULL, 10);
    if (dtype_name && clqi_stored_dtype_find(dtype_name, &dtype))
        clqi_tensor_table_add(table, name, dtype, rank, shape, NULL);
}

static bool write_shard(fuzz_part lines, fuzz_part changes)
{
    static char data[LARGEST_SHARD];
    char *copy = strndup(lines.text, lines.bytes);
    clqi_tensor_table table = {0};
    clqi_safetensors_plan plan;
    for (char *rest = copy; rest;)
        add_tensor(strsep(&rest, "\n"), &table);
    const bool fits = clqi_safetensors_plan_file(&table, &plan, NULL) == CLQ_OK && plan.file_bytes <= LARGEST_SHARD;
    if (fits) {
        memset(data, 0x3C, plan.file_bytes);
        memcpy(data, changes.text, clqi_min(changes.bytes, sizeof data));
        write_raw_safetensors("model/model.safetensors", plan.header + sizeof(uint64_t), data,
                              plan.file_bytes - plan.header_bytes);
    }
    clqi_tensor_table_free(&table);
    free(plan.header);
    free(copy);
    return fits;
}

static bool write_unless_empty(const char *path, fuzz_part contents)
{
    if (contents.bytes)
        write_file(path, contents.text, contents.bytes);
    else
        (void)remove(path);
    return contents.bytes > 0;
}

static bool read_every_tensor(void)
{
    clqi_source *source = NULL;
    clqi_reader reader = {.context = fuzz_context()};
    clqi_scratch scratch = {0};
    bool is_accepted = succeeds(clqi_open_model("model", &source, &test_error));
    for (size_t i = 0; is_accepted && i < source->model.table.count; i++) {
        const clqi_tensor_info *info = &source->model.infos[i];
        clq_tensor values;
        if (source->model.table.tensors[i].count)
            is_accepted = succeeds(clqi_read_next(source, &reader, i, info->is_verbatim ? CLQ_U8 : info->dtype, 0,
                                                  &scratch, &values, &test_error));
    }
    free(scratch.data);
    clqi_reader_close(&reader);
    clqi_source_close(source);
    return is_accepted;
}

bool fuzz_one(const char *text, size_t bytes)
{
    fuzz_part rest = {text, bytes};
    const fuzz_part lines = fuzz_take(&rest);
    write_unless_empty("model/config.json", fuzz_take(&rest));
    write_unless_empty("model/model.safetensors.index.json", fuzz_take(&rest));
    const bool has_table = write_unless_empty("table.json", fuzz_take(&rest));
    if (!write_shard(lines, rest))
        return false;
    clq_check_report *report = NULL;
    succeeds(clq_check("model", NULL, &report, &test_error));
    clq_check_report_destroy(report);
    if (!read_every_tensor())
        return false;
    succeeds(clq_quantize_checkpoint(fuzz_context(), "model", NULL,
                                     CLQ_CHECKPOINT_OPTIONS(.scheme = has_table ? "fp8" : "int4,nvfp4", .dry_run = true,
                                                            .activation_table = has_table ? "table.json" : NULL),
                                     NULL, &test_error));
    return true;
}
