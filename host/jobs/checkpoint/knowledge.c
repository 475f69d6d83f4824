#include "jobs/checkpoint/knowledge.h"

#include <string.h>

#include "base/size.h"

#define ANY_PART(names) "re:(?i)(.*\\.)?(" names ")(\\.|$)"
#define LAST_PART(names) "re:(?i)(.*\\.)?(" names ")(\\.\\d+)?$"

/* The first that matches counts. */
const clqi_layer_rule clqi_layer_rules[CLQI_LAYER_RULE_COUNT] = {
    {"embedding",
     LAST_PART("embed|embed_(?!out)\\w+|\\w*embeddings?|\\w*_(embeds?|embs?|embedder|embed_tokens|bias)|emb|wte|wpe|"
               "shared|\\w*position\\w*|codebook"),
     false},
    {"norm", LAST_PART("\\w*norm\\w*|ln(_\\w+|\\d+)?"), false},
    {"multi-token prediction", ANY_PART("mtp|mtp_\\w+|nextn|eh_proj|shared_head"), true},
    {CLQI_REASON_TOWER,
     ANY_PART("visual|vision|vit|vpm|apm|(vision|audio|image|video|speech)_(tower|model|encoder|backbone|embed\\w*)|"
              "embed_(vision|audio)|vqmodel|token2wav|code2wav|codec_model|\\w+_tokenizer\\w*"),
     true},
    {"multimodal projector",
     ANY_PART("\\w*projector\\w*|connector|merger|resampler|mlp1|qformer|\\w*modality_projection|"
              "(vision|visual|audio|image|language)_(proj|projection|adapter|language_adapter)"),
     true},
    {"expert router", ANY_PART("gate|router|shared_expert_gate|\\w+_router|router_\\w+|coefficient"), true},
    {"output head",
     ANY_PART("lm_heads?|embed_out|classifier|pre_classifier|classification_head|score|cls|pooler|qa_outputs|heads?"),
     true},
};

static const char *const fused_sets[][3] = {
    {"q_proj", "k_proj", "v_proj"},
    {"query", "key", "value"},
    {"wq", "wk", "wv"},
    {"gate_proj", "up_proj"},
    {"w1", "w3"},
    {"q_a_proj", "kv_a_proj_with_mqa"},
    {"wq_a", "wkv_a_with_mqa"},
    {"in_proj_qkv", "in_proj_z"},
    {"in_proj_b", "in_proj_a"},
};

/* Each has a test that loads the split experts in transformers. */
static const struct {
    const char *model_type;
    clqi_expert_order order;
} expert_orders[] = {
    {"qwen2_moe", CLQI_EXPERTS_OUT_IN},
    {"qwen3_moe", CLQI_EXPERTS_OUT_IN},
    {"llama4", CLQI_EXPERTS_IN_OUT},
    {"llama4_text", CLQI_EXPERTS_IN_OUT},
};

static const char *const conv1d_types[] = {"gpt2", "openai-gpt", "imagegpt", "decision_transformer",
                                           "clvp", "jukebox",    NULL};

static const char *const types_that_need_weights[] = {"t5",     "falcon", "gpt_bigcode", "mamba",
                                                      "mamba2", "rwkv",   "modernbert",  NULL};

bool clqi_name_is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

bool clqi_loader_needs_weights(const char *model_type)
{
    return clqi_name_is_among(model_type, types_that_need_weights);
}

size_t clqi_unmarked_tower_length(const char *model_type, const char *name)
{
    const char *bare = clqi_without_wrappers(name);
    const bool is_tower = strncmp(model_type, "granite_speech", strlen("granite_speech")) == 0 &&
                          strncmp(bare, "encoder.", strlen("encoder.")) == 0;
    return is_tower ? (size_t)(bare - name) + strlen("encoder") : 0;
}

clqi_expert_order clqi_expert_order_of(const char *model_type)
{
    for (size_t i = 0; i < CLQI_COUNT(expert_orders); i++) {
        if (strcmp(model_type, expert_orders[i].model_type) == 0)
            return expert_orders[i].order;
    }
    return CLQI_EXPERTS_UNKNOWN;
}

bool clqi_name_ends_with(const char *name, const char *suffix)
{
    const size_t length = strlen(name), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(name + length - suffix_length, suffix) == 0;
}

bool clqi_is_conv1d(const char *model_type, const clqi_stored_tensor *tensor)
{
    if (clqi_name_is_among(model_type, conv1d_types))
        return true;
    /* Other families have a c_attn too, but theirs has more rows than columns. */
    return tensor->rank == 2 && tensor->count > 0 && tensor->shape[1] == 3 * tensor->shape[0] &&
           clqi_name_ends_with(tensor->name, ".c_attn.weight");
}

size_t clqi_module_length(const char *name)
{
    return clqi_name_ends_with(name, ".weight") ? strlen(name) - strlen(".weight") : 0;
}

static bool is_number_part(const char *part, const char *end)
{
    const size_t digits = strspn(part, "0123456789");
    return digits > 0 && part + digits < end && part[digits] == '.';
}

const char *clqi_block_number(const char *name, size_t length)
{
    for (const char *part = name; part < name + length; part += strcspn(part, ".") + 1) {
        if (is_number_part(part, name + length))
            return part;
    }
    return NULL;
}

size_t clqi_fused_set(const char *module, size_t length)
{
    const char *dot = memrchr(module, '.', length);
    const char *last = dot ? dot + 1 : module;
    const size_t last_length = (size_t)(module + length - last);
    for (size_t set = 0; set < CLQI_COUNT(fused_sets); set++) {
        for (size_t i = 0; i < CLQI_COUNT(fused_sets[set]) && fused_sets[set][i]; i++) {
            if (strncmp(fused_sets[set][i], last, last_length) == 0 && fused_sets[set][i][last_length] == '\0')
                return set + 1;
        }
    }
    return 0;
}

size_t clqi_experts_length(const char *module, size_t length)
{
    const char *found = strstr(module, ".experts.");
    if (!found)
        return 0;
    const char *number = found + strlen(".experts.");
    if (strncmp(number, "expert_", strlen("expert_")) == 0)
        number += strlen("expert_");
    return is_number_part(number, module + length) ? (size_t)(found - module) + strlen(".experts") : 0;
}

const char *clqi_without_wrappers(const char *name)
{
    for (;;) {
        const size_t length = strcspn(name, ".") + 1;
        if (strncmp(name, "model.", length) != 0 && strncmp(name, "language_model.", length) != 0)
            return name;
        name += length;
    }
}
