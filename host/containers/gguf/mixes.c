#include "containers/gguf/mixes.h"

#include <stdlib.h>
#include <strings.h>

#include "base/size.h"
#include "containers/gguf/hyperparameters.h"
#include "model/names.h"

typedef enum role {
    NO_ROLE,
    VALUES,
    KEYS,
    ATTENTION_OUTPUT,
    DOWN,
} role;

typedef enum condition {
    ALWAYS,
    FIRST_TWO,
    FIRST_FOUR,
    FIRST_SIXTEENTH,
    EARLY, /* the first eighth */
    EARLY_WITH_IMPORTANCES,
    EARLY_WITHOUT_IMPORTANCES,
    FAVOURED, /* the first and the last eighth, and every third layer between */
    GROUPED,  /* four or more query heads share each key head */
} condition;

/* The first that holds counts. */
struct clqi_mix_rule {
    role role;
    condition condition;
    const char *type;
};

#define RULES(...) .rules = ((const clqi_mix_rule[]){__VA_ARGS__, {NO_ROLE, ALWAYS, NULL}})
#define FAVOURED_RULES RULES({VALUES, FAVOURED, "Q6_K"}, {DOWN, FAVOURED, "Q6_K"})
#define IQ4_RULES RULES({VALUES, GROUPED, "Q5_K"}, {DOWN, EARLY_WITHOUT_IMPORTANCES, "Q5_K"})

static const clqi_mix mixes[] = {
    {"Q2_K", 10, "Q2_K",
     RULES({VALUES, GROUPED, "Q4_K"}, {VALUES, ALWAYS, "Q3_K"}, {DOWN, ALWAYS, "Q3_K"},
           {ATTENTION_OUTPUT, ALWAYS, "Q3_K"}),
     true},
    {"Q3_K_S", 11, "Q3_K", .raises_output_of_eight = true},
    {"Q3_K_M", 12, "Q3_K",
     RULES({VALUES, FIRST_TWO, "Q5_K"}, {VALUES, ALWAYS, "Q4_K"}, {DOWN, FIRST_SIXTEENTH, "Q5_K"},
           {DOWN, ALWAYS, "Q4_K"}, {ATTENTION_OUTPUT, ALWAYS, "Q4_K"}),
     true},
    {"Q3_K_L", 13, "Q3_K", RULES({VALUES, ALWAYS, "Q5_K"}, {DOWN, ALWAYS, "Q5_K"}, {ATTENTION_OUTPUT, ALWAYS, "Q5_K"})},
    {"IQ4_XS", 30, "IQ4_XS", IQ4_RULES, true},
    {"IQ4_NL", 25, "IQ4_NL", IQ4_RULES, true},
    {"Q4_0", 2, "Q4_0", RULES({DOWN, EARLY_WITH_IMPORTANCES, "Q4_1"})},
    {"Q4_1", 3, .base = "Q4_1"},
    {"Q4_K_S", 14, "Q4_K", RULES({VALUES, FIRST_FOUR, "Q5_K"}, {DOWN, EARLY, "Q5_K"}), true},
    {"Q4_K_M", 15, "Q4_K", FAVOURED_RULES, true},
    {"Q5_0", 8, "Q5_0", RULES({DOWN, EARLY_WITH_IMPORTANCES, "Q5_1"})},
    {"Q5_1", 9, .base = "Q5_1"},
    {"Q5_K_S", 16, .base = "Q5_K"},
    {"Q5_K_M", 17, "Q5_K", FAVOURED_RULES},
    {"Q6_K", 18, .base = "Q6_K"},
    {"Q8_0", 7, .base = "Q8_0"},
    {"MXFP4_MOE", 38, .base = "MXFP4"},
    {"NVFP4", 39, .base = "NVFP4"},
    {"F16", 1, .base = "F16"},
    {"BF16", 32, .base = "BF16"},
    {"F32", 0, .base = "F32"},
    {"COPY", 0, .base = NULL},
};

static const char *const fallbacks[][2] = {
    {"Q2_K", "Q4_0"}, {"Q3_K", "Q4_0"},     {"Q4_K", "Q5_0"},  {"Q5_K", "Q5_1"},
    {"Q6_K", "Q8_0"}, {"IQ4_XS", "IQ4_NL"}, {"NVFP4", "Q4_0"},
};

const clqi_mix *clqi_mix_at(size_t index)
{
    return index < CLQI_COUNT(mixes) ? &mixes[index] : NULL;
}

static clq_status refuse_lattice(const char *name, clq_error *error)
{
    static const char *const starts[] = {"IQ1_", "IQ2_", "IQ3_", "TQ1_", "TQ2_", "Q1_0", "Q2_0", "Q2_K_S"};
    for (size_t i = 0; i < CLQI_COUNT(starts); i++) {
        if (strncasecmp(name, starts[i], strlen(starts[i])) == 0)
            return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                             "clquant does not write %s. The smallest that it writes is Q2_K; for this one, write "
                             "F16 and give that file to llama-quantize",
                             name);
    }
    return CLQ_OK;
}

clq_status clqi_mix_find(const char *name, size_t length, const clqi_mix **mix, clq_error *error)
{
    clqi_text wanted = {0};
    clqi_text_append(&wanted, "%.*s", (int)length, name);
    CLQI_TRY(refuse_lattice(wanted.chars, error));
    if (length == strlen("Q4_K") && strchr("345", name[1]) && strncasecmp(name + 2, "_K", 2) == 0)
        clqi_text_append(&wanted, "_M");
    const char *names[CLQI_COUNT(mixes)];
    for (size_t i = 0; i < CLQI_COUNT(mixes); i++)
        names[i] = mixes[i].name;
    size_t index = 0;
    CLQI_TRY(clqi_parse_name("GGUF mix", wanted.chars, names, CLQI_COUNT(names), &index, error));
    *mix = &mixes[index];
    return CLQ_OK;
}

clq_status clqi_gguf_type_parse(const char *name, const clq_gguf_type **type, clq_error *error)
{
    CLQI_TRY(refuse_lattice(name, error));
    *type = clqi_gguf_type_named(name);
    if (*type && ((*type)->scheme || clqi_gguf_type_dtype(*type)))
        return CLQ_OK;
    clqi_text names = {0};
    for (size_t i = 0; clq_gguf_type_at(i); i++)
        clqi_text_append(&names, "%s, ", clq_gguf_type_at(i)->name);
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown tensor type '%s'; choose from %sF16, BF16, F32", name,
                     names.chars);
}

const char *clqi_gguf_why_kept(const clqi_gguf_tensor *tensor)
{
    /* llama.cpp uses these outside matrix products, or they are small and steer the rest. */
    static const char *const parts[][2] = {
        {"_norm.weight", "norm"},
        {"ffn_gate_inp.weight", "expert router"},
        {"ffn_gate_tid2eid.weight", "expert router"},
        {"position_embd", "position embedding"},
        {"pos_embd", "position embedding"},
        {"token_types.weight", "token type embedding"},
        {"attn_rel_b.weight", "position bias"},
        {".rel_pos", "position bias"},
        {"ssm_conv1d", "convolution"},
        {"shortconv.conv.weight", "convolution"},
        {"conv_dw", "convolution"},
        {".patch_embd", "convolution"},
        {".patch_merger", "small matrix"},
        {"altup", "small matrix"},
        {"laurel", "small matrix"},
        {"per_layer_model_proj", "small matrix"},
        {"time_mix_first", "small matrix"},
        {"time_mix_lerp_fused", "small matrix"},
        {"time_mix_decay_w", "small matrix"},
    };
    if (tensor->rows < 2 || tensor->columns == 0)
        return "bias, norm or other vector";
    if (!clqi_name_ends_with(tensor->name, "weight"))
        return "not a layer's weight";
    if (tensor->type->block_values == 1 && !clqi_gguf_type_dtype(tensor->type))
        return "not f32, f16 or bf16";
    for (size_t i = 0; i < CLQI_COUNT(parts); i++) {
        if (strstr(tensor->name, parts[i][0]))
            return parts[i][1];
    }
    /* RWKV's low-rank factors are time_mix_w1, time_mix_a2 and so on. */
    const char *mixer = strstr(tensor->name, "time_mix_");
    return mixer && strcspn(mixer, "012") == strlen("time_mix_w") ? "small matrix" : NULL;
}

bool clqi_gguf_is_embedding(const char *name)
{
    return strcmp(name, "token_embd.weight") == 0 || strcmp(name, "per_layer_token_embd.weight") == 0;
}

bool clqi_gguf_is_head(const clqi_gguf *gguf, const char *name)
{
    return clqi_gguf_find(gguf, "output.weight") ? strcmp(name, "output.weight") == 0 : clqi_gguf_is_embedding(name);
}

const clq_gguf_type *clqi_gguf_type_for_row(const clq_gguf_type *type, uint64_t columns)
{
    for (size_t i = 0; i < CLQI_COUNT(fallbacks) && columns % type->block_values; i++) {
        if (strcmp(type->name, fallbacks[i][0]) == 0)
            type = clqi_gguf_type_named(fallbacks[i][1]);
    }
    return columns % type->block_values ? clqi_gguf_type_of_dtype(CLQ_F16) : type;
}

static role role_of(const char *name)
{
    if (strstr(name, "attn_v.weight") || strstr(name, "attn_qkv.weight") || strstr(name, "attn_kv_b.weight"))
        return VALUES;
    if (strstr(name, "attn_k.weight"))
        return KEYS;
    if (strstr(name, "attn_output.weight"))
        return ATTENTION_OUTPUT;
    return strstr(name, "ffn_down") ? DOWN : NO_ROLE;
}

/* What the rules look at. */
typedef struct situation {
    const clqi_gguf *gguf;
    bool has_importances;
    uint64_t layers;
    uint64_t group; /* query heads for each key head */
    uint64_t experts;
    bool is_70b;
    uint64_t position; /* of the tensor, among `count` of its kind */
    uint64_t count;
} situation;

static bool holds(condition test, const situation *at)
{
    const uint64_t i = at->position, eighth = at->count / 8;
    const bool outcomes[] = {
        [ALWAYS] = true,
        [FIRST_TWO] = i < 2,
        [FIRST_FOUR] = i < 4,
        [FIRST_SIXTEENTH] = i < at->count / 16,
        [EARLY] = i < eighth,
        [EARLY_WITH_IMPORTANCES] = i < eighth && at->has_importances,
        [EARLY_WITHOUT_IMPORTANCES] = i < eighth && !at->has_importances,
        [FAVOURED] = i < eighth || i >= 7 * at->count / 8 || (i - eighth) % 3 == 2,
        [GROUPED] = at->group >= 4,
    };
    return outcomes[test];
}

static const char *type_name(const clqi_mix *mix, const char *name, const situation *at)
{
    const role own = role_of(name);
    if (!clqi_gguf_type_named(mix->base)->scheme)
        return mix->base;
    if (strcmp(mix->base, "MXFP4") == 0)
        return strstr(name, "exps.") ? mix->base : "Q8_0";
    if (clqi_gguf_is_head(at->gguf, name))
        return strcmp(mix->base, "Q8_0") == 0 ? "Q8_0" : "Q6_K";
    if (at->experts == 8 && (own == VALUES || own == KEYS))
        return "Q8_0";
    if (at->experts == 8 && own == ATTENTION_OUTPUT)
        return mix->raises_output_of_eight ? "Q5_K" : mix->base;
    const clqi_mix_rule *rule = mix->rules;
    while (rule && rule->type && (rule->role != own || !holds(rule->condition, at)))
        rule++;
    const char *type = rule && rule->type ? rule->type : mix->base;
    return at->is_70b && own == VALUES && (strcmp(type, "Q3_K") == 0 || strcmp(type, "Q4_K") == 0) ? "Q5_K" : type;
}

static situation situation_of(const clqi_gguf *gguf, bool has_importances)
{
    const char *architecture = clqi_gguf_get_string(&gguf->keys, "general.architecture");
    const uint64_t key_heads = clqi_gguf_count(&gguf->keys, "attention.head_count_kv");
    situation at = {
        .gguf = gguf,
        .has_importances = has_importances,
        .layers = clqi_gguf_count(&gguf->keys, "block_count"),
        .group = key_heads ? clqi_gguf_count(&gguf->keys, "attention.head_count") / key_heads : 1,
        .experts = clqi_gguf_count(&gguf->keys, "expert_count"),
    };
    at.is_70b = at.layers == 80 && architecture &&
                (strcmp(architecture, "qwen2") == 0 || (strcmp(architecture, "llama") == 0 && at.group > 1));
    return at;
}

typedef struct layer_tensor {
    uint64_t layer;
    size_t index;
} layer_tensor;

static int compare_layers(const void *first, const void *second)
{
    const layer_tensor *a = first, *b = second;
    return a->layer != b->layer ? (a->layer > b->layer) - (a->layer < b->layer) : a->index < b->index ? -1 : 1;
}

clq_status clqi_mix_apply(const clqi_mix *mix, const clqi_gguf *gguf, bool has_importances, const clq_gguf_type **types,
                          clq_error *error)
{
    layer_tensor *order = calloc(gguf->count + 1, sizeof *order);
    if (!order)
        return CLQI_OUT_OF_MEMORY(error);
    uint64_t value_count = 0, values_seen = 0;
    for (size_t i = 0; i < gguf->count; i++) {
        const char *name = gguf->tensors[i].name, *number = clqi_layer_number(name, strlen(name));
        order[i] = (layer_tensor){number ? strtoull(number, NULL, 10) : 0, i};
        value_count += role_of(name) == VALUES;
    }
    qsort(order, gguf->count, sizeof *order, compare_layers);
    situation at = situation_of(gguf, has_importances);
    for (size_t i = 0; i < gguf->count; i++) {
        const clqi_gguf_tensor *tensor = &gguf->tensors[order[i].index];
        /* Not every layer of a hybrid model has attention, so values are counted among themselves. */
        const bool is_values = role_of(tensor->name) == VALUES;
        at.position = is_values ? values_seen++ : order[i].layer;
        at.count = is_values ? value_count : at.layers;
        types[order[i].index] = mix->base ? clqi_gguf_type_named(type_name(mix, tensor->name, &at)) : tensor->type;
    }
    free(order);
    return CLQ_OK;
}
