/* The config.json that a GGUF model's keys stand for. */
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "containers/gguf/hyperparameters.h"

/* A name is NULL where that kind of config has no such field. */
static const struct {
    const char *key;
    const char *name;
    const char *gpt2_name;
} fields[] = {
    {"block_count", "num_hidden_layers", "n_layer"},
    {"context_length", "max_position_embeddings", "n_positions"},
    {"embedding_length", "hidden_size", "n_embd"},
    {"feed_forward_length", "intermediate_size", "n_inner"},
    {"attention.head_count", "num_attention_heads", "n_head"},
    {"attention.head_count", "num_key_value_heads", NULL},
    {"attention.head_count_kv", "num_key_value_heads", NULL},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps", NULL},
    {"attention.layer_norm_epsilon", NULL, "layer_norm_epsilon"},
    {"attention.sliding_window", "sliding_window", NULL},
    {"rope.freq_base", "rope_theta", NULL},
    {"rope.freq_base_swa", "rope_local_base_freq", NULL},
    {"final_logit_softcapping", "final_logit_softcapping", NULL},
    {"expert_used_count", "num_experts_per_tok", NULL},
    {"expert_feed_forward_length", "moe_intermediate_size", NULL},
};

static const char *const token_ids[][2] = {
    {"tokenizer.ggml.bos_token_id", "bos_token_id"},
    {"tokenizer.ggml.eos_token_id", "eos_token_id"},
    {"tokenizer.ggml.padding_token_id", "pad_token_id"},
};

/* These return whether memory ran out. */
static bool set_count(json_t *object, const char *name, uint64_t count)
{
    return json_object_set_new(object, name, json_integer((json_int_t)count)) != 0;
}

static bool copy_number(const clqi_gguf_keys *keys, const char *key, json_t *object, const char *name)
{
    uint64_t count = 0;
    float real = 0;
    if (clqi_gguf_get_unsigned(keys, key, &count))
        return set_count(object, name, count);
    return clqi_gguf_get_real(keys, key, &real) && isfinite(real) && json_object_set_new(object, name, json_real(real));
}

static bool copy_scaling(const clqi_gguf_keys *keys, const char *type, json_t *config)
{
    json_t *rope = json_pack("{s:s}", "rope_type", type);
    return json_object_set_new(config, "rope_scaling", rope) ||
           copy_number(keys, clqi_gguf_key(keys, "rope.scaling.factor").chars, rope, "factor") ||
           copy_number(keys, clqi_gguf_key(keys, "rope.scaling.original_context_length").chars, rope,
                       "original_max_position_embeddings");
}

static bool set_family_fields(const clqi_gguf_family *family, const clqi_gguf *gguf, json_t *config)
{
    const clqi_gguf_keys *keys = &gguf->keys;
    const uint64_t experts = clqi_gguf_count(keys, "expert_count"), head = clqi_gguf_head_rows(keys);
    bool failed = set_count(config, "head_dim", head);
    if (experts)
        failed |= set_count(config, family->interleaves_heads ? "num_local_experts" : "num_experts", experts);
    if (experts && !family->interleaves_heads)
        failed |= json_object_set_new(config, "norm_topk_prob", json_true()) != 0;
    if (family->interleaves_heads && clqi_gguf_find(gguf, "blk.0.attn_q.bias"))
        failed |= json_object_set_new(config, "attention_bias", json_true()) != 0;
    if (clqi_gguf_find(gguf, "blk.0.ffn_up.bias"))
        failed |= json_object_set_new(config, "mlp_bias", json_true()) != 0;
    if (family->is_gemma) {
        const uint64_t heads = clqi_max(clqi_gguf_count(keys, "attention.head_count"), 1);
        const bool is_27b = clqi_gguf_count(keys, "block_count") == CLQI_GEMMA_27B_LAYERS;
        failed |= set_count(config, "query_pre_attn_scalar",
                            is_27b ? clqi_gguf_count(keys, "embedding_length") / heads : head);
        failed |= set_count(config, "sliding_window_pattern",
                            clqi_gguf_count(keys, "attention.sliding_window") ? CLQI_GEMMA_PERIOD : 1);
    }
    const char *scaling = clqi_gguf_get_string(keys, clqi_gguf_key(keys, "rope.scaling.type").chars);
    if (scaling && (strcmp(scaling, "linear") == 0 || strcmp(scaling, "yarn") == 0))
        failed |= copy_scaling(keys, scaling, config);
    return failed;
}

/* The file has only the divisors. They are recognized if they come from the settings that Llama 3 is published with. */
static clq_status recover_llama3(const clqi_gguf *gguf, const clqi_gguf_tensor *tensor, json_t *config, bool *is_known,
                                 clq_error *error)
{
    const uint64_t head = clqi_gguf_head_rows(&gguf->keys), count = tensor->rows * tensor->columns;
    float stored[CLQI_GGUF_MAX_HEAD / 2] = {0}, expected[CLQI_GGUF_MAX_HEAD / 2];
    *is_known =
        clqi_gguf_type_dtype(tensor->type) == CLQ_F32 && count && count == head / 2 && head <= CLQI_GGUF_MAX_HEAD;
    if (!*is_known)
        return CLQ_OK;
    clqi_file file;
    CLQI_TRY(clqi_shard_open(&gguf->parts[tensor->part], &file, error));
    const clq_status status = clqi_file_read(&file, tensor->offset, stored, count * sizeof *stored, error);
    clqi_file_close(&file);
    CLQI_TRY(status);
    const clqi_llama3_rope rope = {json_number_value(json_object_get(config, "rope_theta")), stored[count - 1], 1, 4,
                                   8192};
    clqi_llama3_rope_divisors(&rope, head, expected);
    for (uint64_t i = 0; i < count; i++)
        *is_known &= fabsf(stored[i] - expected[i]) < 1e-4F * expected[i];
    if (*is_known && json_object_set_new(config, "rope_scaling",
                                         json_pack("{s:s, s:f, s:f, s:f, s:i}", "rope_type", "llama3", "factor",
                                                   rope.factor, "low_freq_factor", rope.low_frequency_factor,
                                                   "high_freq_factor", rope.high_frequency_factor,
                                                   "original_max_position_embeddings", (int)rope.original_context)))
        return CLQI_OUT_OF_MEMORY(error);
    return CLQ_OK;
}

clq_status clqi_gguf_make_config(const clqi_gguf_family *family, const clqi_gguf *gguf, json_t **config,
                                 clq_error *error)
{
    const clqi_gguf_keys *keys = &gguf->keys;
    const clqi_gguf_tensor *embedding = clqi_gguf_find(gguf, "token_embd.weight");
    *config = NULL;
    if (!embedding || !clqi_gguf_head_rows(keys))
        return CLQ_OK;
    json_t *made = json_pack("{s:[s], s:s, s:I, s:b}", "architectures", family->class_name, "model_type",
                             family->model_type, "vocab_size", (json_int_t)embedding->rows, "tie_word_embeddings",
                             !clqi_gguf_find(gguf, "output.weight"));
    bool failed = !made, is_known = true;
    for (size_t i = 0; i < CLQI_COUNT(fields); i++) {
        const char *name = family->is_gpt2 ? fields[i].gpt2_name : fields[i].name;
        failed |= name && copy_number(keys, clqi_gguf_key(keys, fields[i].key).chars, made, name);
    }
    for (size_t i = 0; i < CLQI_COUNT(token_ids); i++)
        failed |= copy_number(keys, token_ids[i][0], made, token_ids[i][1]);
    failed |= !family->is_gpt2 && set_family_fields(family, gguf, made);
    const clqi_gguf_tensor *divisors = clqi_gguf_find(gguf, "rope_freqs.weight");
    clq_status status = failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
    if (status == CLQ_OK && divisors)
        status = recover_llama3(gguf, divisors, made, &is_known, error);
    if (status == CLQ_OK && is_known)
        *config = made;
    else
        json_decref(made);
    return status;
}
