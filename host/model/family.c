#include "model/family.h"

#include <fnmatch.h>

#include "base/size.h"
#include "model/names.h"

#define ANY_PART(names) "re:(?i)(.*\\.)?(" names ")(\\.|$)"
#define LAST_PART(names) "re:(?i)(.*\\.)?(" names ")(\\.\\d+)?$"

static const clqi_role_rule usual_roles[] = {
    {CLQI_ROLE_EMBEDDING,
     LAST_PART("embed|embed_(?!out)\\w+|\\w*embeddings?|\\w*_(embeds?|embs?|embedder|embed_tokens|bias)|emb|wte|wpe|"
               "shared|\\w*position\\w*|codebook")},
    {CLQI_ROLE_NORM, LAST_PART("\\w*norm\\w*|ln(_\\w+|\\d+)?")},
    {CLQI_ROLE_DRAFT, ANY_PART("mtp|mtp_\\w+|nextn|eh_proj|shared_head")},
    {CLQI_ROLE_TOWER,
     ANY_PART("visual|vision|vit|vpm|apm|(vision|audio|image|video|speech)_(tower|model|encoder|backbone|embed\\w*)|"
              "embed_(vision|audio)|vqmodel|token2wav|code2wav|codec_model|\\w+_tokenizer\\w*")},
    {CLQI_ROLE_PROJECTOR, ANY_PART("\\w*projector\\w*|connector|merger|resampler|mlp1|qformer|\\w*modality_projection|"
                                   "(vision|visual|audio|image|language)_(proj|projection|adapter|language_adapter)")},
    {CLQI_ROLE_ROUTER, ANY_PART("gate|router|shared_expert_gate|\\w+_router|router_\\w+|coefficient")},
    {CLQI_ROLE_HEAD,
     ANY_PART("lm_heads?|embed_out|classifier|pre_classifier|classification_head|score|cls|pooler|qa_outputs|heads?")},
    {0},
};

static const char *const usual_fused_sets[] = {
    " q_proj k_proj v_proj ",
    " query key value ",
    " wq wk wv ",
    " gate_proj up_proj ",
    " w1 w3 ",
    " q_a_proj kv_a_proj_with_mqa ",
    " wq_a wkv_a_with_mqa ",
    " in_proj_qkv in_proj_z ",
    " in_proj_b in_proj_a ",
    NULL,
};

const clqi_family clqi_default_family = {.model_type = "*", .roles = usual_roles, .fused_sets = usual_fused_sets};

/* Each row with experts has a test that loads them in transformers. */
static const clqi_family families[] = {
    {"clvp", .is_transposed = true},
    {"decision_transformer", .is_transposed = true},
    {"falcon", .loader_reads_weights = true},
    {"gpt2", .is_transposed = true},
    {"gpt_bigcode", .loader_reads_weights = true},
    {"granite_speech*", .tower = "encoder"},
    {"imagegpt", .is_transposed = true},
    {"jukebox", .is_transposed = true},
    {"llama4", .experts = CLQI_EXPERTS_IN_OUT},
    {"llama4_text", .experts = CLQI_EXPERTS_IN_OUT},
    {"mamba", .loader_reads_weights = true},
    {"mamba2", .loader_reads_weights = true},
    {"modernbert", .loader_reads_weights = true},
    {"openai-gpt", .is_transposed = true},
    {"qwen2_moe", .experts = CLQI_EXPERTS_OUT_IN},
    {"qwen3_moe", .experts = CLQI_EXPERTS_OUT_IN},
    {"rwkv", .loader_reads_weights = true},
    {"t5", .loader_reads_weights = true},
};

const clqi_family *clqi_family_find(const char *model_type)
{
    for (size_t i = 0; i < CLQI_COUNT(families); i++) {
        if (fnmatch(families[i].model_type, model_type, 0) == 0)
            return &families[i];
    }
    return &clqi_default_family;
}

bool clqi_family_transposes(const clqi_family *family, const clqi_stored_tensor *tensor)
{
    /* Other families have a c_attn too, but theirs has more rows than columns. */
    return family->is_transposed ||
           (tensor->rank == 2 && tensor->count > 0 && tensor->shape[1] == 3 * tensor->shape[0] &&
            clqi_name_ends_with(tensor->name, ".c_attn.weight"));
}

const char *clqi_role_name(clqi_role role)
{
    static const char *const names[] = {
        [CLQI_ROLE_LINEAR] = "linear layer",
        [CLQI_ROLE_EMBEDDING] = "embedding",
        [CLQI_ROLE_NORM] = "norm",
        [CLQI_ROLE_DRAFT] = "multi-token prediction",
        [CLQI_ROLE_TOWER] = "vision or audio tower",
        [CLQI_ROLE_PROJECTOR] = "multimodal projector",
        [CLQI_ROLE_ROUTER] = "expert router",
        [CLQI_ROLE_HEAD] = "output head",
        [CLQI_ROLE_OUTSIDE_LAYERS] = "outside the numbered blocks",
        [CLQI_ROLE_EXPERT_STACK] = "experts stored as one tensor",
        [CLQI_ROLE_CONVOLUTION] = "convolution",
        [CLQI_ROLE_VECTOR] = "bias, norm or other vector",
        [CLQI_ROLE_OTHER] = "not a layer's weight",
    };
    return names[role];
}
