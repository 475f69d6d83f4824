#include "containers/gguf/families.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

#define NORM CLQI_AXIS_WIDTH, CLQI_AXIS_NONE
#define FROM_WIDTH(axis) CLQI_AXIS_##axis, CLQI_AXIS_WIDTH
#define TO_WIDTH(axis) CLQI_AXIS_WIDTH, CLQI_AXIS_##axis

static const clqi_gguf_module outer[] = {
    {"token_embd", {"embed_tokens"}, FROM_WIDTH(TOKENS)},
    {"output_norm", {"norm"}, NORM},
    {"output", {"lm_head"}, FROM_WIDTH(TOKENS)},
    {0},
};

static const clqi_gguf_module attention[] = {
    {"attn_norm", {"input_layernorm"}, NORM},
    {"attn_q", {"self_attn.q_proj"}, FROM_WIDTH(QUERIES)},
    {"attn_k", {"self_attn.k_proj"}, FROM_WIDTH(KEYS)},
    {"attn_v", {"self_attn.v_proj"}, FROM_WIDTH(KEYS)},
    {"attn_output", {"self_attn.o_proj"}, TO_WIDTH(QUERIES)},
    {0},
};

static const clqi_gguf_module head_norms[] = {
    {"attn_q_norm", {"self_attn.q_norm"}, CLQI_AXIS_HEAD, CLQI_AXIS_NONE},
    {"attn_k_norm", {"self_attn.k_norm"}, CLQI_AXIS_HEAD, CLQI_AXIS_NONE},
    {0},
};

static const clqi_gguf_module dense[] = {
    {"ffn_norm", {"post_attention_layernorm"}, NORM},
    {"ffn_gate", {"mlp.gate_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_up", {"mlp.up_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_down", {"mlp.down_proj"}, TO_WIDTH(FEED_FORWARD)},
    {0},
};

static const clqi_gguf_module gemma_dense[] = {
    {"post_attention_norm", {"post_attention_layernorm"}, NORM},
    {"ffn_norm", {"pre_feedforward_layernorm"}, NORM},
    {"ffn_gate", {"mlp.gate_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_up", {"mlp.up_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_down", {"mlp.down_proj"}, TO_WIDTH(FEED_FORWARD)},
    {"post_ffw_norm", {"post_feedforward_layernorm"}, NORM},
    {0},
};

static const clqi_gguf_module mixtral_experts[] = {
    {"ffn_norm", {"post_attention_layernorm"}, NORM},
    {"ffn_gate_inp", {"block_sparse_moe.gate", "mlp.gate"}, FROM_WIDTH(EXPERTS)},
    {"ffn_gate_exps", {"block_sparse_moe.experts.#.w1", "mlp.experts.#.gate_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_up_exps", {"block_sparse_moe.experts.#.w3", "mlp.experts.#.up_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_down_exps", {"block_sparse_moe.experts.#.w2", "mlp.experts.#.down_proj"}, TO_WIDTH(FEED_FORWARD)},
    {0},
};

static const clqi_gguf_module qwen_experts[] = {
    {"ffn_norm", {"post_attention_layernorm"}, NORM},
    {"ffn_gate_inp", {"mlp.gate"}, FROM_WIDTH(EXPERTS)},
    {"ffn_gate_exps", {"mlp.experts.#.gate_proj"}, FROM_WIDTH(EXPERT_FEED_FORWARD)},
    {"ffn_up_exps", {"mlp.experts.#.up_proj"}, FROM_WIDTH(EXPERT_FEED_FORWARD)},
    {"ffn_down_exps", {"mlp.experts.#.down_proj"}, TO_WIDTH(EXPERT_FEED_FORWARD)},
    {0},
};

static const clqi_gguf_module gpt2_outer[] = {
    {"token_embd", {"wte"}, FROM_WIDTH(TOKENS)},
    {"position_embd", {"wpe"}, FROM_WIDTH(POSITIONS)},
    {"output_norm", {"ln_f"}, NORM},
    {"output", {"lm_head"}, FROM_WIDTH(TOKENS)},
    {0},
};

static const clqi_gguf_module gpt2_layer[] = {
    {"attn_norm", {"ln_1"}, NORM},
    {"attn_qkv", {"attn.c_attn"}, FROM_WIDTH(FUSED_QKV)},
    {"attn_output", {"attn.c_proj"}, TO_WIDTH(WIDTH)},
    {"ffn_norm", {"ln_2"}, NORM},
    {"ffn_up", {"mlp.c_fc"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_down", {"mlp.c_proj"}, TO_WIDTH(FEED_FORWARD)},
    {0},
};

static const clqi_gguf_module other_linear_layers[] = {
    {"attn_qkv", {"self_attn.qkv_proj"}, FROM_WIDTH(FUSED_QKV)},
    {"ffn_gate", {"mlp.gate_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_up", {"mlp.up_proj", "mlp.gate_up_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_down", {"mlp.down_proj"}, TO_WIDTH(FEED_FORWARD)},
    {"ffn_gate_shexp", {"mlp.shared_expert.gate_proj", "mlp.shared_experts.gate_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_up_shexp", {"mlp.shared_expert.up_proj", "mlp.shared_experts.up_proj"}, FROM_WIDTH(FEED_FORWARD)},
    {"ffn_down_shexp", {"mlp.shared_expert.down_proj", "mlp.shared_experts.down_proj"}, TO_WIDTH(FEED_FORWARD)},
    {0},
};

const clqi_gguf_family clqi_gguf_usual_names = {
    .outer = outer,
    .layers = {attention, other_linear_layers, mixtral_experts},
    .biases = "",
};

#define LLAMA_BIASES " attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down "
#define USUAL_DEFAULTS "\"rms_norm_eps\": 1e-6, \"rope_theta\": 1e4"
#define USUAL_ASSUMED "\"hidden_act\": [\"silu\", \"swish\"], \"partial_rotary_factor\": [1]"

/* Of rows with one architecture, the first is the one that a GGUF file is read as. */
static const clqi_gguf_family families[] = {
    {"llama", "LlamaForCausalLM", "llama", outer, .layers = {attention, dense}, LLAMA_BIASES,
     "{" USUAL_DEFAULTS ", \"max_position_embeddings\": 2048}", "{" USUAL_ASSUMED "}", .interleaves_heads = true},
    {"mistral", "MistralForCausalLM", "llama", outer, .layers = {attention, dense}, "",
     "{" USUAL_DEFAULTS ", \"max_position_embeddings\": 131072, \"num_key_value_heads\": 8}", "{" USUAL_ASSUMED "}",
     .interleaves_heads = true},
    {"mixtral", "MixtralForCausalLM", "llama", outer, .layers = {attention, mixtral_experts}, "",
     "{\"rms_norm_eps\": 1e-5, \"rope_theta\": 1e6, \"num_key_value_heads\": 8, \"num_experts_per_tok\": 2}",
     "{" USUAL_ASSUMED "}", .interleaves_heads = true},
    {"qwen2", "Qwen2ForCausalLM", "qwen2", outer, .layers = {attention, dense}, " attn_q attn_k attn_v ",
     "{" USUAL_DEFAULTS ", \"max_position_embeddings\": 32768}", "{" USUAL_ASSUMED "}"},
    {"qwen3", "Qwen3ForCausalLM", "qwen3", outer, .layers = {attention, head_norms, dense}, "",
     "{" USUAL_DEFAULTS ", \"max_position_embeddings\": 32768, \"head_dim\": 128}", "{" USUAL_ASSUMED "}"},
    {"qwen3_moe", "Qwen3MoeForCausalLM", "qwen3moe", outer, .layers = {attention, head_norms, qwen_experts}, "",
     "{" USUAL_DEFAULTS ", \"max_position_embeddings\": 32768, \"norm_topk_prob\": false}",
     "{" USUAL_ASSUMED ", \"norm_topk_prob\": [true], \"decoder_sparse_step\": [1], \"mlp_only_layers\": [[]]}"},
    {"gemma3_text", "Gemma3ForCausalLM", "gemma3", outer, .layers = {attention, head_norms, gemma_dense}, "",
     "{\"rms_norm_eps\": 1e-6, \"rope_theta\": 1e6, \"rope_local_base_freq\": 1e4, \"num_attention_heads\": 8, "
     "\"num_key_value_heads\": 4, \"head_dim\": 256, \"max_position_embeddings\": 131072, \"sliding_window\": 4096, "
     "\"query_pre_attn_scalar\": 256, \"tie_word_embeddings\": true}",
     "{\"hidden_activation\": [\"gelu_pytorch_tanh\", \"gelu_new\"], \"use_bidirectional_attention\": [false]}",
     .is_gemma = true},
    {"gpt2", "GPT2LMHeadModel", "gpt2", gpt2_outer, .layers = {gpt2_layer},
     " output_norm attn_norm attn_qkv attn_output ffn_norm ffn_up ffn_down ",
     "{\"layer_norm_epsilon\": 1e-5, \"n_positions\": 1024, \"tie_word_embeddings\": true}",
     "{\"activation_function\": [\"gelu_new\", \"gelu_pytorch_tanh\", \"gelu_fast\"], \"scale_attn_weights\": [true], "
     "\"scale_attn_by_inverse_layer_idx\": [false]}",
     .is_gpt2 = true},
};

const clqi_gguf_family *clqi_gguf_family_of_config(const json_t *config)
{
    const char *type = json_string_value(json_object_get(json_object_get(config, "text_config"), "model_type"));
    if (!type)
        type = json_string_value(json_object_get(config, "model_type"));
    for (size_t i = 0; type && i < CLQI_COUNT(families); i++) {
        if (strcmp(type, families[i].model_type) == 0 || (families[i].is_gemma && strcmp(type, "gemma3") == 0))
            return &families[i];
    }
    return NULL;
}

const clqi_gguf_family *clqi_gguf_family_of_architecture(const char *architecture, bool has_experts)
{
    for (size_t i = 0; architecture && i < CLQI_COUNT(families); i++) {
        clqi_gguf_slot slot;
        if (strcmp(architecture, families[i].architecture) == 0 &&
            clqi_gguf_slot_of_name(&families[i], "blk.0.ffn_gate_inp.weight", &slot) == has_experts)
            return &families[i];
    }
    return NULL;
}

void clqi_gguf_list_families(clqi_text *text)
{
    for (size_t i = 0; i < CLQI_COUNT(families); i++)
        clqi_text_append(text, "%s%s", i ? ", " : "", families[i].is_gemma ? "gemma3" : families[i].model_type);
}

bool clqi_gguf_is_stacked(const clqi_gguf_module *module)
{
    return strchr(module->hub_names[0], '#') != NULL;
}

/* What follows the start of `name` that fits `pattern`, in which '#' takes a number; NULL if it does not fit. */
static const char *after(const char *name, const char *pattern, uint64_t *number)
{
    for (; *pattern; pattern++) {
        const size_t length = *pattern == '#' ? strspn(name, "0123456789") : *name == *pattern;
        if (length == 0 || length > 9)
            return NULL;
        if (*pattern == '#')
            *number = strtoull(name, NULL, 10);
        name += length;
    }
    return name;
}

static bool fits(const char *name, const char *pattern, clqi_gguf_slot *slot)
{
    const char *ending = pattern ? after(name, pattern, &slot->expert) : NULL;
    slot->is_bias = ending && strcmp(ending, ".bias") == 0;
    return slot->is_bias || (ending && strcmp(ending, ".weight") == 0);
}

static bool find_slot(const clqi_gguf_family *family, const char *name, bool is_hub_name, clqi_gguf_slot *slot)
{
    *slot = (clqi_gguf_slot){0};
    const char *inner = after(name, !is_hub_name ? "blk.#." : family->is_gpt2 ? "h.#." : "layers.#.", &slot->layer);
    slot->is_in_layer = inner != NULL;
    name = inner ? inner : name;
    const clqi_gguf_module *const only_outer[] = {family->outer, NULL};
    for (const clqi_gguf_module *const *list = inner ? family->layers : only_outer; *list; list++) {
        for (const clqi_gguf_module *module = *list; module->name; module++) {
            slot->module = module;
            if (is_hub_name ? fits(name, module->hub_names[0], slot) || fits(name, module->hub_names[1], slot)
                            : fits(name, module->name, slot))
                return true;
        }
    }
    return false;
}

bool clqi_gguf_slot_of_hub_name(const clqi_gguf_family *family, const char *name, clqi_gguf_slot *slot)
{
    static const char *const wrappers[] = {"model.", "language_model.", "model.", "text_model.", "transformer."};
    for (size_t i = 0; i < CLQI_COUNT(wrappers); i++)
        name += strncmp(name, wrappers[i], strlen(wrappers[i])) == 0 ? strlen(wrappers[i]) : 0;
    return find_slot(family, name, true, slot);
}

bool clqi_gguf_slot_of_name(const clqi_gguf_family *family, const char *name, clqi_gguf_slot *slot)
{
    return find_slot(family, name, false, slot);
}

clqi_text clqi_gguf_name(const clqi_gguf_slot *slot)
{
    clqi_text name = {0};
    if (slot->is_in_layer)
        clqi_text_append(&name, "blk.%" PRIu64 ".", slot->layer);
    clqi_text_append(&name, "%s.%s", slot->module->name, slot->is_bias ? "bias" : "weight");
    return name;
}

clqi_text clqi_gguf_hub_name(const clqi_gguf_family *family, const clqi_gguf_slot *slot)
{
    const char *module = slot->module->hub_names[0], *number = strchr(module, '#');
    clqi_text name = {0};
    if (strcmp(module, "lm_head") != 0)
        clqi_text_append(&name, family->is_gpt2 ? "transformer." : "model.");
    if (slot->is_in_layer)
        clqi_text_append(&name, "%s.%" PRIu64 ".", family->is_gpt2 ? "h" : "layers", slot->layer);
    if (number)
        clqi_text_append(&name, "%.*s%" PRIu64, (int)(number - module), module, slot->expert);
    clqi_text_append(&name, "%s.%s", number ? number + 1 : module, slot->is_bias ? "bias" : "weight");
    return name;
}
