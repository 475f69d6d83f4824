#include "containers/gguf/check.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "containers/gguf/hyperparameters.h"
#include "model/names.h"
#include "reference/floats.h"
#include "reference/gguf/types.h"

enum {
    LLAMA_CPP = 1,
    BLOCKS_IN_A_READ = 16384,
};

const char *const clqi_gguf_loaders[] = {"llama.cpp", NULL};

static void check_special_tokens(const clqi_gguf_keys *keys, uint64_t tokens, clqi_findings *findings)
{
    static const char *const names[] = {"tokenizer.ggml.bos_token_id", "tokenizer.ggml.eos_token_id",
                                        "tokenizer.ggml.unknown_token_id", "tokenizer.ggml.padding_token_id"};
    for (size_t i = 0; i < CLQI_COUNT(names); i++) {
        uint64_t id = 0;
        if (clqi_gguf_get_unsigned(keys, names[i], &id) && id >= tokens)
            clqi_found(findings, CLQI_WARNING_RULE("special-token"), LLAMA_CPP, names[i],
                       "it is %" PRIu64 ", but there are %" PRIu64 " tokens, so llama.cpp takes its default", id,
                       tokens);
    }
}

static void check_tokenizer(const clqi_gguf *gguf, clqi_findings *findings)
{
    const char *model = clqi_gguf_get_string(&gguf->keys, "tokenizer.ggml.model");
    const clqi_gguf_tensor *embedding = clqi_gguf_find(gguf, "token_embd.weight");
    uint64_t tokens = 0, count = 0;
    clqi_cursor elements;
    if (!embedding || (model && (strcmp(model, "none") == 0 || strcmp(model, "no_vocab") == 0)))
        return;
    if (!model || !clqi_gguf_get_array(&gguf->keys, "tokenizer.ggml.tokens", CLQI_GGUF_STRING, &tokens, &elements)) {
        clqi_found(findings, CLQI_ERROR_RULE("missing-key"), LLAMA_CPP,
                   model ? "tokenizer.ggml.tokens" : "tokenizer.ggml.model", "the file has no tokenizer");
        return;
    }
    if (tokens != embedding->rows)
        clqi_found(findings, CLQI_ERROR_RULE("tensor-shape"), LLAMA_CPP, embedding->name,
                   "it has %" PRIu64 " rows, but there are %" PRIu64 " tokens", embedding->rows, tokens);
    const bool has_merges =
        clqi_gguf_get_array(&gguf->keys, "tokenizer.ggml.merges", CLQI_GGUF_STRING, &count, &elements);
    if (strcmp(model, "gpt2") == 0 && !has_merges)
        clqi_found(findings, CLQI_ERROR_RULE("missing-key"), LLAMA_CPP, "tokenizer.ggml.merges",
                   "a byte-level tokenizer needs its merges");
    if (strcmp(model, "gpt2") == 0 && !clqi_gguf_get_string(&gguf->keys, "tokenizer.ggml.pre"))
        clqi_found(findings, CLQI_WARNING_RULE("splitter"), LLAMA_CPP, "tokenizer.ggml.pre",
                   "it is missing, so llama.cpp guesses how to split text and tokenizes worse; set it with --scheme "
                   "COPY --override-kv tokenizer.ggml.pre=str:NAME");
    check_special_tokens(&gguf->keys, tokens, findings);
}

static bool check_keys(const clqi_gguf_family *family, const clqi_gguf_keys *keys, clqi_findings *findings)
{
    const char *const names[] = {"block_count",         "context_length",       "embedding_length",
                                 "feed_forward_length", "attention.head_count", "attention.layer_norm_rms_epsilon"};
    bool are_sound = true;
    for (size_t i = 0; i < CLQI_COUNT(names); i++) {
        const bool is_real = i + 1 == CLQI_COUNT(names);
        const clqi_text key =
            clqi_gguf_key(keys, is_real && family->is_gpt2 ? "attention.layer_norm_epsilon" : names[i]);
        clqi_gguf_value_type type;
        if (clqi_gguf_get_type(keys, key.chars, &type) &&
            (is_real ? type == CLQI_GGUF_F32 : type == CLQI_GGUF_U32 || type == CLQI_GGUF_ARRAY))
            continue;
        are_sound = false;
        clqi_found(findings, CLQI_ERROR_RULE("missing-key"), LLAMA_CPP, key.chars, "llama.cpp needs it, as %s",
                   is_real ? "an f32" : "a u32");
    }
    return are_sound;
}

static void check_slot(const clqi_gguf *gguf, const clqi_gguf_slot *slot, const uint64_t *axes, clqi_findings *findings)
{
    const clqi_text name = clqi_gguf_name(slot);
    const clqi_gguf_tensor *tensor = clqi_gguf_find(gguf, name.chars);
    const clqi_gguf_module *module = slot->module;
    if (!tensor) {
        /* llama.cpp also takes q, k and v as one tensor, and the experts' gate and up. */
        clqi_text fused = {0};
        clqi_text_append(&fused, "blk.%" PRIu64 ".%s.weight", slot->layer,
                         clqi_gguf_is_stacked(module) ? "ffn_gate_up_exps" : "attn_qkv");
        const bool may_be_fused = clqi_name_is_among(
            module->name, (const char *const[]){"attn_q", "attn_k", "attn_v", "ffn_gate_exps", "ffn_up_exps", NULL});
        if (strcmp(module->name, "output") != 0 && !(may_be_fused && clqi_gguf_find(gguf, fused.chars)))
            clqi_found(findings, CLQI_ERROR_RULE("missing-tensor"), LLAMA_CPP, name.chars, "the architecture needs it");
        return;
    }
    const uint64_t experts = clqi_gguf_is_stacked(module) ? axes[CLQI_AXIS_EXPERTS] : 1;
    const uint64_t rows = module->columns ? experts * axes[module->rows] : 1;
    const uint64_t columns = axes[module->columns ? module->columns : module->rows];
    if (tensor->rows != rows || tensor->columns != columns)
        clqi_found(findings, CLQI_ERROR_RULE("tensor-shape"), LLAMA_CPP, name.chars,
                   "it has %" PRIu64 " rows of %" PRIu64 ", but the keys make it %" PRIu64 " of %" PRIu64, tensor->rows,
                   tensor->columns, rows, columns);
    if (!module->columns && clqi_gguf_type_dtype(tensor->type) != CLQ_F32)
        clqi_found(findings, CLQI_ERROR_RULE("tensor-type"), LLAMA_CPP, name.chars, "it is %s, but a norm must be F32",
                   tensor->type->name);
}

static void check_tensors(const clqi_gguf_family *family, const clqi_gguf *gguf, clqi_findings *findings)
{
    const clqi_gguf_keys *keys = &gguf->keys;
    const clqi_gguf_tensor *embedding = clqi_gguf_find(gguf, "token_embd.weight");
    const uint64_t head = clqi_gguf_head_rows(keys), heads = clqi_gguf_count(keys, "attention.head_count");
    const uint64_t key_heads = clqi_gguf_count(keys, "attention.head_count_kv");
    const uint64_t width = clqi_gguf_count(keys, "embedding_length"), layers = clqi_gguf_count(keys, "block_count");
    const uint64_t axes[CLQI_AXIS_COUNT] = {
        [CLQI_AXIS_WIDTH] = width,
        [CLQI_AXIS_TOKENS] = embedding ? embedding->rows : 0,
        [CLQI_AXIS_POSITIONS] = clqi_gguf_count(keys, "context_length"),
        [CLQI_AXIS_HEAD] = head,
        [CLQI_AXIS_QUERIES] = head * heads,
        [CLQI_AXIS_KEYS] = head * (key_heads ? key_heads : heads),
        [CLQI_AXIS_FUSED_QKV] = 3 * width,
        [CLQI_AXIS_FEED_FORWARD] = clqi_gguf_count(keys, "feed_forward_length"),
        [CLQI_AXIS_EXPERT_FEED_FORWARD] = clqi_gguf_count(keys, "expert_feed_forward_length"),
        [CLQI_AXIS_EXPERTS] = clqi_gguf_count(keys, "expert_count"),
    };
    for (clqi_gguf_slot slot = {.module = family->outer}; slot.module->name; slot.module++)
        check_slot(gguf, &slot, axes, findings);
    for (clqi_gguf_slot slot = {.is_in_layer = true}; slot.layer < clqi_min(layers, gguf->count); slot.layer++) {
        for (const clqi_gguf_module *const *list = family->layers; *list; list++) {
            for (slot.module = *list; slot.module->name; slot.module++)
                check_slot(gguf, &slot, axes, findings);
        }
    }
    for (size_t i = 0; i < gguf->count; i++) {
        const char *name = gguf->tensors[i].name;
        clqi_gguf_slot slot;
        const bool is_known = clqi_gguf_slot_of_name(family, name, &slot);
        if (is_known && slot.is_in_layer && slot.layer >= layers)
            clqi_found(findings, CLQI_ERROR_RULE("extra-tensor"), LLAMA_CPP, name,
                       "the keys give the model only %" PRIu64 " layers", layers);
        else if (!is_known && strncmp(name, "rope_f", strlen("rope_f")) != 0 && !clqi_name_ends_with(name, "scale"))
            clqi_found(findings, CLQI_WARNING_RULE("unknown-tensor"), LLAMA_CPP, name,
                       "it is not usual in a %s model, and llama.cpp refuses a tensor that it does not use",
                       family->architecture);
    }
}

static const clqi_gguf_type *layout_of(const clq_gguf_type *type)
{
    size_t index = 0;
    while (clqi_gguf_type_at(index) && clqi_gguf_type_at(index)->info.id != type->id)
        index++;
    return clqi_gguf_type_at(index);
}

static bool has_finite_scales(const clqi_gguf_type *layout, const uint8_t *block)
{
    if (layout->scaling == CLQI_GGUF_E4M3)
        return true;
    if (layout->scaling == CLQI_GGUF_E8M0)
        return block[layout->scales.low.offset] != UINT8_MAX;
    /* The high byte of an f16 holds its exponent. */
    return (block[layout->d_offset + 1] & 0x7C) != 0x7C &&
           (!layout->has_minimum || (block[layout->m_offset + 1] & 0x7C) != 0x7C);
}

/* The first block that has a value that is not finite; `count` if there is none. */
static uint64_t first_bad_block(const clq_gguf_type *type, const uint8_t *blocks, uint64_t count)
{
    const clqi_gguf_type *layout = layout_of(type);
    if (!layout)
        return clqi_first_not_finite(blocks, clqi_gguf_type_dtype(type), count);
    uint64_t index = 0;
    while (index < count && has_finite_scales(layout, blocks + index * type->block_bytes))
        index++;
    return index;
}

static clq_status check_values(const clqi_gguf *gguf, const clqi_gguf_tensor *tensor, uint8_t *buffer,
                               clqi_findings *findings, clq_error *error)
{
    const clq_gguf_type *type = tensor->type;
    if (!type->scheme && !clqi_gguf_type_dtype(type))
        return CLQ_OK;
    const uint64_t blocks = tensor->rows * tensor->columns / type->block_values;
    const uint64_t step = BLOCKS_IN_A_READ * (CLQI_GGUF_MAX_BLOCK_BYTES / type->block_bytes);
    clqi_file file;
    clq_status status = clqi_shard_open(&gguf->parts[tensor->part], &file, error);
    for (uint64_t first = 0; first < blocks && status == CLQ_OK; first += step) {
        const uint64_t count = clqi_min(step, blocks - first);
        status =
            clqi_file_read(&file, tensor->offset + first * type->block_bytes, buffer, count * type->block_bytes, error);
        const uint64_t bad = status == CLQ_OK ? first_bad_block(type, buffer, count) : count;
        if (bad < count) {
            clqi_found(findings, CLQI_ERROR_RULE("not-finite"), LLAMA_CPP, tensor->name,
                       "row %" PRIu64 " has a %s that is NaN or infinite",
                       (first + bad) * type->block_values / tensor->columns, type->scheme ? "scale" : "value");
            break;
        }
    }
    clqi_file_close(&file);
    return status;
}

static clq_status check_all_values(const clqi_gguf *gguf, const clqi_notifier *notifier, clqi_findings *findings,
                                   clq_error *error)
{
    uint64_t done = 0, total = 0;
    for (size_t i = 0; i < gguf->count; i++)
        total += gguf->tensors[i].rows * gguf->tensors[i].row_bytes;
    uint8_t *buffer = malloc((size_t)BLOCKS_IN_A_READ * CLQI_GGUF_MAX_BLOCK_BYTES);
    clq_status status = buffer ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < gguf->count && status == CLQ_OK; i++) {
        status = check_values(gguf, &gguf->tensors[i], buffer, findings, error);
        done += gguf->tensors[i].rows * gguf->tensors[i].row_bytes;
        if (status == CLQ_OK)
            status = clqi_report_progress(notifier, gguf->tensors[i].name, done, total, error);
    }
    free(buffer);
    return status;
}

static void check_header(const clqi_gguf *gguf, clqi_findings *findings)
{
    const char *architecture = clqi_gguf_get_string(&gguf->keys, "general.architecture");
    const clqi_gguf_family *family =
        clqi_gguf_family_of_architecture(architecture, clqi_gguf_count(&gguf->keys, "expert_count") > 0);
    if (!architecture)
        clqi_found(findings, CLQI_ERROR_RULE("missing-key"), LLAMA_CPP, "general.architecture",
                   "without it the file is not a model");
    else if (!family)
        clqi_found(findings, CLQI_NOTE_RULE("unknown-architecture"), LLAMA_CPP, architecture,
                   "clquant does not know which keys and tensors it needs, so those were not checked");
    else if (check_keys(family, &gguf->keys, findings))
        check_tensors(family, gguf, findings);
    check_tokenizer(gguf, findings);
}

clq_status clqi_gguf_check(const char *path, bool headers_only, const clqi_notifier *notifier, clqi_findings *findings,
                           clq_error *error)
{
    clqi_gguf gguf;
    clq_status status = clqi_gguf_open(path, &gguf, error);
    if (status == CLQ_OK)
        check_header(&gguf, findings);
    if (status == CLQ_OK && !headers_only)
        status = check_all_values(&gguf, notifier, findings, error);
    clqi_gguf_free(&gguf);
    return status;
}
