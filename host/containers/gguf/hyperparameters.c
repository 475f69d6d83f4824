#include "containers/gguf/hyperparameters.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "io/json.h"

typedef struct conversion {
    const clqi_gguf_family *family;
    const json_t *config; /* the language model's, with the family's defaults */
    const clqi_notifier *notifier;
    clqi_gguf_keys *keys;
    clqi_gguf_shape *shape;
} conversion;

clqi_text clqi_gguf_key(const clqi_gguf_keys *keys, const char *name)
{
    const char *architecture = clqi_gguf_get_string(keys, "general.architecture");
    clqi_text key = {0};
    clqi_text_append(&key, "%s.%s", architecture ? architecture : "", name);
    return key;
}

uint64_t clqi_gguf_count(const clqi_gguf_keys *keys, const char *name)
{
    uint64_t count = 0;
    clqi_gguf_get_unsigned(keys, clqi_gguf_key(keys, name).chars, &count);
    return count;
}

uint64_t clqi_gguf_head_rows(const clqi_gguf_keys *keys)
{
    const uint64_t stated = clqi_gguf_count(keys, "attention.key_length");
    const uint64_t heads = clqi_gguf_count(keys, "attention.head_count");
    return stated || !heads ? stated : clqi_gguf_count(keys, "embedding_length") / heads;
}

void clqi_llama3_rope_divisors(const clqi_llama3_rope *rope, uint64_t head, float *divisors)
{
    for (uint64_t j = 0; j < head / 2; j++) {
        const double turns = rope->original_context / (2 * M_PI * pow(rope->theta, 2.0 * (double)j / (double)head));
        const double ramp =
            (turns - rope->low_frequency_factor) / (rope->high_frequency_factor - rope->low_frequency_factor);
        const double unscaled = fmin(fmax(ramp, 0), 1);
        divisors[j] = (float)(1 / (unscaled + (1 - unscaled) / rope->factor));
    }
}

/* A null counts as absent. */
static const json_t *field(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

/* Gives `fallback`, unless that is 0, if the field is absent. */
static clq_status read_real(const json_t *object, const char *name, double fallback, double *value, clq_error *error)
{
    *value = field(object, name) ? json_number_value(field(object, name)) : fallback;
    if (*value > 0 && *value < 1e38)
        return CLQ_OK;
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "'%s' is missing, or is not a positive number", name);
}

static clq_status put_real(const conversion *job, const char *key, const json_t *object, const char *name,
                           double fallback, clq_error *error)
{
    double value = 0;
    CLQI_TRY(read_real(object, name, fallback, &value, error));
    clqi_gguf_set_real(job->keys, clqi_gguf_key(job->keys, key).chars, (float)value);
    return CLQ_OK;
}

/* `count` may be NULL. */
static clq_status put_count(const conversion *job, const char *key, const json_t *object, const char *name,
                            uint64_t fallback, uint64_t *count, clq_error *error)
{
    double value = 0;
    CLQI_TRY(read_real(object, name, (double)fallback, &value, error));
    if (value > INT32_MAX || value != floor(value))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "'%s' is %g, which is not a count", name, value);
    clqi_gguf_set_integer(job->keys, clqi_gguf_key(job->keys, key).chars, CLQI_GGUF_U32, (uint64_t)value);
    if (count)
        *count = (uint64_t)value;
    return CLQ_OK;
}

static clq_status refuse(const char *name, const json_t *value, clq_error *error)
{
    char *text = NULL;
    CLQI_TRY(clqi_json_format(value, 0, &text, NULL, error));
    clqi_error_set(error, CLQ_UNSUPPORTED,
                   "'%s' is %.200s, which GGUF cannot record, so llama.cpp would compute another model", name, text);
    free(text);
    return CLQ_UNSUPPORTED;
}

static clq_status check_assumed(const json_t *config, json_t *assumed, clq_error *error)
{
    const char *name = NULL;
    json_t *allowed = NULL;
    json_object_foreach(assumed, name, allowed)
    {
        const json_t *value = field(config, name);
        bool is_allowed = !value;
        for (size_t i = 0; i < json_array_size(allowed); i++) {
            const json_t *one = json_array_get(allowed, i);
            is_allowed |=
                json_is_number(one) ? json_number_value(one) == json_number_value(value) : json_equal(one, value) != 0;
        }
        if (!is_allowed)
            return refuse(name, value, error);
    }
    return CLQ_OK;
}

static clq_status check_against(const json_t *config, const char *assumed_text, clq_error *error)
{
    json_t *assumed = NULL;
    CLQI_TRY(clqi_json_parse(assumed_text, strlen(assumed_text), &assumed, error));
    const clq_status status = check_assumed(config, assumed, error);
    json_decref(assumed);
    return status;
}

static clq_status put_llama3(const conversion *job, const json_t *rope, double theta, clq_error *error)
{
    clqi_llama3_rope *own = &job->shape->llama3;
    own->theta = theta;
    CLQI_TRY(read_real(rope, "factor", 0, &own->factor, error));
    CLQI_TRY(read_real(rope, "low_freq_factor", 1, &own->low_frequency_factor, error));
    CLQI_TRY(read_real(rope, "high_freq_factor", 4, &own->high_frequency_factor, error));
    return read_real(rope, "original_max_position_embeddings", 8192, &own->original_context, error);
}

static const char *rope_type(const json_t *rope)
{
    const char *type = json_string_value(field(rope, field(rope, "rope_type") ? "rope_type" : "type"));
    return type ? type : "default";
}

static clq_status put_rope(const conversion *job, clq_error *error)
{
    const char *name = field(job->config, "rope_parameters") ? "rope_parameters" : "rope_scaling";
    const json_t *all = field(job->config, name), *sliding = field(all, "sliding_attention");
    const json_t *rope = field(all, "full_attention") ? field(all, "full_attention") : all;
    const char *type = rope_type(rope);
    double theta = 0;
    CLQI_TRY(read_real(field(rope, "rope_theta") ? rope : job->config, "rope_theta", 0, &theta, error));
    clqi_gguf_set_real(job->keys, clqi_gguf_key(job->keys, "rope.freq_base").chars, (float)theta);
    if (job->family->is_gemma)
        CLQI_TRY(put_real(job, "rope.freq_base_swa", sliding, "rope_theta",
                          json_number_value(field(job->config, "rope_local_base_freq")), error));
    CLQI_TRY(check_against(rope,
                           "{\"partial_rotary_factor\": [1], \"beta_fast\": [32], \"beta_slow\": [1], \"mscale\": [], "
                           "\"attention_factor\": [], \"truncate\": [true], \"llama_4_scaling_beta\": [0]}",
                           error));
    const bool is_yarn = strcmp(type, "yarn") == 0;
    if (strcmp(rope_type(sliding), "default") != 0)
        return refuse(name, all, error);
    if (strcmp(type, "llama3") == 0 && job->family->interleaves_heads)
        return put_llama3(job, rope, theta, error);
    if (!is_yarn && strcmp(type, "linear") != 0)
        return strcmp(type, "default") == 0 ? CLQ_OK : refuse(name, all, error);
    clqi_gguf_set_string(job->keys, clqi_gguf_key(job->keys, "rope.scaling.type").chars, type);
    CLQI_TRY(put_real(job, "rope.scaling.factor", rope, "factor", 0, error));
    return is_yarn ? put_count(job, "rope.scaling.original_context_length", rope, "original_max_position_embeddings",
                               job->shape->axes[CLQI_AXIS_POSITIONS], NULL, error)
                   : CLQ_OK;
}

static clq_status put_gemma(const conversion *job, uint64_t heads, clq_error *error)
{
    const uint64_t *axes = job->shape->axes, layers = job->shape->layers;
    const json_t *scalar = field(job->config, "query_pre_attn_scalar");
    const uint64_t assumed = layers == CLQI_GEMMA_27B_LAYERS ? axes[CLQI_AXIS_WIDTH] / heads : axes[CLQI_AXIS_HEAD];
    if (scalar && json_number_value(scalar) != (double)assumed)
        return refuse("query_pre_attn_scalar", scalar, error);
    if (field(job->config, "final_logit_softcapping"))
        CLQI_TRY(put_real(job, "final_logit_softcapping", job->config, "final_logit_softcapping", 0, error));
    const json_t *types = field(job->config, "layer_types"), *period = field(job->config, "sliding_window_pattern");
    bool is_usual = types || !period || json_number_value(period) == CLQI_GEMMA_PERIOD;
    bool has_window = !types && json_number_value(period) != 1;
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        const bool slides = type && strcmp(type, "sliding_attention") == 0;
        is_usual &= slides == ((i + 1) % CLQI_GEMMA_PERIOD != 0);
        has_window |= slides;
    }
    if (has_window && !is_usual)
        return refuse(types ? "layer_types" : "sliding_window_pattern", types ? types : period, error);
    return has_window ? put_count(job, "attention.sliding_window", job->config, "sliding_window", 0, NULL, error)
                      : CLQ_OK;
}

static clq_status put_experts(const conversion *job, clq_error *error)
{
    const json_t *config = job->config;
    uint64_t *axes = job->shape->axes;
    CLQI_TRY(put_count(job, "expert_count", config, field(config, "num_experts") ? "num_experts" : "num_local_experts",
                       0, &axes[CLQI_AXIS_EXPERTS], error));
    CLQI_TRY(put_count(job, "expert_used_count", config, "num_experts_per_tok", 0, NULL, error));
    if (job->family->interleaves_heads)
        return CLQ_OK;
    return put_count(job, "expert_feed_forward_length", config, "moe_intermediate_size", 0,
                     &axes[CLQI_AXIS_EXPERT_FEED_FORWARD], error);
}

static void warn_of_window(const conversion *job)
{
    const double window = json_number_value(field(job->config, "sliding_window"));
    const bool is_used = job->family->interleaves_heads || json_is_true(field(job->config, "use_sliding_window"));
    if (is_used && window > 0 && window < (double)job->shape->axes[CLQI_AXIS_POSITIONS])
        clqi_warn(job->notifier,
                  "llama.cpp has no sliding window for this family, so past %.0f tokens of context its results differ "
                  "from transformers'",
                  window);
}

static clq_status put_decoder(const conversion *job, clq_error *error)
{
    const json_t *config = job->config;
    uint64_t *axes = job->shape->axes, heads = 0, key_heads = 0;
    CLQI_TRY(put_count(job, "block_count", config, "num_hidden_layers", 0, &job->shape->layers, error));
    CLQI_TRY(put_count(job, "context_length", config, "max_position_embeddings", 0, &axes[CLQI_AXIS_POSITIONS], error));
    CLQI_TRY(put_count(job, "embedding_length", config, "hidden_size", 0, &axes[CLQI_AXIS_WIDTH], error));
    CLQI_TRY(
        put_count(job, "feed_forward_length", config, "intermediate_size", 0, &axes[CLQI_AXIS_FEED_FORWARD], error));
    CLQI_TRY(put_count(job, "attention.head_count", config, "num_attention_heads", 0, &heads, error));
    CLQI_TRY(put_count(job, "attention.head_count_kv", config, "num_key_value_heads", heads, &key_heads, error));
    CLQI_TRY(put_real(job, "attention.layer_norm_rms_epsilon", config, "rms_norm_eps", 0, error));
    uint64_t head = axes[CLQI_AXIS_WIDTH] / heads;
    CLQI_TRY(put_count(job, "attention.key_length", config, "head_dim", head, &head, error));
    CLQI_TRY(put_count(job, "attention.value_length", config, "head_dim", head, NULL, error));
    if (job->family->interleaves_heads)
        CLQI_TRY(put_count(job, "rope.dimension_count", config, "head_dim", head, NULL, error));
    if (head % 2 || head > CLQI_GGUF_MAX_HEAD)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "a head has %" PRIu64 " values; it must be even, and at most %d", head,
                         CLQI_GGUF_MAX_HEAD);
    axes[CLQI_AXIS_HEAD] = head;
    axes[CLQI_AXIS_QUERIES] = head * heads;
    axes[CLQI_AXIS_KEYS] = head * key_heads;
    if (strcmp(job->family->architecture, "qwen2") == 0 && head * heads != axes[CLQI_AXIS_WIDTH])
        return refuse("head_dim", field(config, "head_dim"), error);
    if (clqi_gguf_slot_of_name(job->family, "blk.0.ffn_gate_inp.weight", &(clqi_gguf_slot){0}))
        CLQI_TRY(put_experts(job, error));
    CLQI_TRY(put_rope(job, error));
    warn_of_window(job);
    return job->family->is_gemma ? put_gemma(job, heads, error) : CLQ_OK;
}

static clq_status put_gpt2(const conversion *job, clq_error *error)
{
    const json_t *config = job->config;
    uint64_t *axes = job->shape->axes;
    CLQI_TRY(put_count(job, "block_count", config, "n_layer", 0, &job->shape->layers, error));
    CLQI_TRY(put_count(job, "context_length", config, "n_positions", 0, &axes[CLQI_AXIS_POSITIONS], error));
    CLQI_TRY(put_count(job, "embedding_length", config, "n_embd", 0, &axes[CLQI_AXIS_WIDTH], error));
    CLQI_TRY(put_count(job, "feed_forward_length", config, "n_inner", 4 * axes[CLQI_AXIS_WIDTH],
                       &axes[CLQI_AXIS_FEED_FORWARD], error));
    axes[CLQI_AXIS_FUSED_QKV] = 3 * axes[CLQI_AXIS_WIDTH];
    CLQI_TRY(put_count(job, "attention.head_count", config, "n_head", 0, NULL, error));
    return put_real(job, "attention.layer_norm_epsilon", config, "layer_norm_epsilon", 0, error);
}

clq_status clqi_gguf_read_config(const clqi_gguf_family *family, const json_t *config, const clqi_notifier *notifier,
                                 clqi_gguf_keys *keys, clqi_gguf_shape *shape, clq_error *error)
{
    json_t *merged = NULL;
    CLQI_TRY(clqi_json_parse(family->defaults, strlen(family->defaults), &merged, error));
    json_t *text_config = json_object_get(config, "text_config");
    const bool failed = json_object_update(merged, (json_t *)config) != 0 ||
                        (json_is_object(text_config) && json_object_update(merged, text_config) != 0);
    *shape = (clqi_gguf_shape){.is_tied = json_is_true(json_object_get(merged, "tie_word_embeddings"))};
    const conversion job = {family, merged, notifier, keys, shape};
    clq_status status = failed ? CLQI_OUT_OF_MEMORY(error) : check_against(merged, family->assumed, error);
    if (status == CLQ_OK)
        status = family->is_gpt2 ? put_gpt2(&job, error) : put_decoder(&job, error);
    json_decref(merged);
    return status;
}
