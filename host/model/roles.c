/* What each tensor does in the model. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "model/model.h"
#include "model/names.h"
#include "model/pattern.h"

#define ANY_PART(names) "re:(?i)(.*\\.)?(" names ")(\\.|$)"
#define LAST_PART(names) "re:(?i)(.*\\.)?(" names ")(\\.\\d+)?$"

/* The first match counts. */
static const struct {
    clqi_role role;
    const char *pattern;
} rules[] = {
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
    {CLQI_ROLE_UNQUANTIZED,
     LAST_PART("\\w*indexer\\.(scorer\\.)?(wk|weights_proj|key_(gate|value)_projection)|(\\w+_)?res_proj")},
};

typedef struct classifier {
    clqi_model *model;
    clqi_pattern_list patterns; /* of those rules */
    clqi_pattern *special;      /* NULL if the family has none */
    json_int_t depth;           /* the number of layers that the config states; or 0 */
    bool has_towers;            /* false once it shows that the tower is the whole model */
} classifier;

/* A rule that matches a module before the layers' numbers begin holds for all that is in that module. */
static clq_status find_tower(clqi_pattern *rule, const char *name, clqi_tensor_info *info, clq_error *error)
{
    const char *number = clqi_layer_number(name, clqi_module_length(name));
    for (const char *dot = strchr(name, '.'); number && dot < number && !info->whole_length;
         dot = strchr(dot + 1, '.')) {
        bool matches = false;
        CLQI_TRY(clqi_pattern_match(rule, name, (size_t)(dot - name), &matches, error));
        info->whole_length = matches ? (size_t)(dot - name) : 0;
    }
    return CLQ_OK;
}

/* A draft head can be stored as one more layer than the config has. This gives the length of that layer's name. */
static size_t extra_layer_length(const classifier *state, const char *name)
{
    const char *bare = clqi_without_wrappers(name);
    if (state->depth <= 0 || strncmp(bare, "layers.", strlen("layers.")) != 0)
        return 0;
    char *end = NULL;
    const long long number = strtoll(bare + strlen("layers."), &end, 10);
    return number >= state->depth && *end == '.' ? (size_t)(end - name) : 0;
}

static clq_status classify_matrix(const classifier *state, const char *name, clqi_tensor_info *info, clq_error *error)
{
    const size_t length = clqi_module_length(name);
    bool matches = false;
    if (state->special)
        CLQI_TRY(clqi_pattern_match(state->special, name, length, &matches, error));
    info->role = CLQI_ROLE_SPECIAL;
    info->whole_length = 0;
    for (size_t i = 0; i < CLQI_COUNT(rules) && !matches; i++) {
        info->role = rules[i].role;
        if (info->role != CLQI_ROLE_TOWER || state->has_towers)
            CLQI_TRY(clqi_pattern_match(state->patterns.patterns[i], name, length, &matches, error));
        if (matches && info->dtype && info->role != CLQI_ROLE_EMBEDDING && info->role != CLQI_ROLE_NORM)
            CLQI_TRY(find_tower(state->patterns.patterns[i], name, info, error));
    }
    const size_t draft_length = extra_layer_length(state, name);
    if (!matches)
        info->role = clqi_layer_number(name, length) ? CLQI_ROLE_LINEAR : CLQI_ROLE_OUTSIDE_LAYERS;
    if (draft_length && info->role != CLQI_ROLE_EMBEDDING && info->role != CLQI_ROLE_NORM) {
        info->role = CLQI_ROLE_DRAFT;
        info->whole_length = draft_length;
    }
    const char *tower = state->model->family.tower, *bare = clqi_without_wrappers(name);
    if (!matches && tower && strncmp(bare, tower, strlen(tower)) == 0 && bare[strlen(tower)] == '.') {
        info->role = CLQI_ROLE_TOWER;
        info->whole_length = (size_t)(bare - name) + strlen(tower);
    }
    return CLQ_OK;
}

static void classify_other(const clqi_stored_tensor *tensor, clqi_tensor_info *info)
{
    const char *experts = strstr(tensor->name, "experts.");
    const bool is_large = tensor->rank == 3 || (tensor->rank == 2 && !strstr(tensor->name, "bias"));
    if (is_large && (experts || (tensor->rank == 3 && strstr(tensor->name, "moe")))) {
        const char *end = experts ? experts + strlen("experts") : strrchr(tensor->name, '.');
        info->role = CLQI_ROLE_EXPERT_STACK;
        info->whole_length = end ? (size_t)(end - tensor->name) : strlen(tensor->name);
    } else if (tensor->rank > 2 && clqi_module_length(tensor->name)) {
        info->role = CLQI_ROLE_CONVOLUTION;
    } else {
        info->role = tensor->rank < 2 ? CLQI_ROLE_VECTOR : CLQI_ROLE_OTHER;
    }
}

static clq_status classify_tensors(const classifier *state, bool *has_linear, clq_error *error)
{
    for (size_t i = 0; i < state->model->table.count; i++) {
        const clqi_stored_tensor *tensor = &state->model->table.tensors[i];
        clqi_tensor_info *info = &state->model->infos[i];
        if (tensor->rank == 2 && clqi_module_length(tensor->name))
            CLQI_TRY(classify_matrix(state, tensor->name, info, error));
        else
            classify_other(tensor, info);
        const clqi_model_folder *folder = &state->model->folder;
        if (info->role == CLQI_ROLE_LINEAR && info->shard < folder->shard_count &&
            folder->shards[info->shard].holds_draft)
            info->role = CLQI_ROLE_DRAFT;
        *has_linear |= info->role == CLQI_ROLE_LINEAR;
    }
    return CLQ_OK;
}

static clq_status classify_all(classifier *state, clq_error *error)
{
    const char *special = state->model->family.special;
    for (size_t i = 0; i < CLQI_COUNT(rules); i++)
        CLQI_TRY(clqi_pattern_list_add(&state->patterns, rules[i].pattern, strlen(rules[i].pattern), error));
    if (special)
        CLQI_TRY(clqi_pattern_create(special, strlen(special), &state->special, error));
    bool has_linear = false;
    CLQI_TRY(classify_tensors(state, &has_linear, error));
    state->has_towers = has_linear;
    if (!has_linear)
        CLQI_TRY(classify_tensors(state, &has_linear, error));
    return clqi_model_link_peers(state->model, error);
}

static json_int_t stated_depth(const json_t *config)
{
    const json_t *text = json_object_get(config, "text_config");
    return json_integer_value(json_object_get(json_is_object(text) ? text : config, "num_hidden_layers"));
}

clq_status clqi_model_assign_roles(clqi_model *model, clq_error *error)
{
    classifier state = {.model = model, .depth = stated_depth(model->folder.config), .has_towers = true};
    const clq_status status = classify_all(&state, error);
    clqi_pattern_list_free(&state.patterns);
    clqi_pattern_destroy(state.special);
    return status;
}
