/* Which matrices runtimes hold as one, so that they must be treated alike. */
#include <stdio.h>
#include <string.h>

#include "io/limits.h"
#include "model/model.h"
#include "model/names.h"

/* Modules of one parent that vLLM fuses in every family that has them. */
static const char usual_sets[] = "q_proj k_proj v_proj, query key value, wq wk wv, gate_proj up_proj, w1 w3, "
                                 "q_a_proj kv_a_proj_with_mqa, wq_a wkv_a_with_mqa, in_proj_qkv in_proj_z, "
                                 "in_proj_b in_proj_a, query_net key_net value_net, "
                                 "wq_du wk_dv wv_dv wr_du attn_sink_proj gate_attn";

/* These hold only where their first module is, like a family's own. */
static const char usual_anchored_sets[] = "wq_a wkv wkv_a_with_mqa, wgate wkv";

typedef struct linker {
    clqi_model *model;
    json_t *first_experts; /* by the name of their layer */
    json_t *latest_fused;  /* by their parent and set */
} linker;

/* Gives the tensor that `map` has for the key, and makes it `index` if it had none or `replaces` is set. */
static clq_status exchange(json_t *map, const char *key, size_t index, bool replaces, size_t *found, clq_error *error)
{
    json_t *entry = json_object_get(map, key);
    *found = entry ? (size_t)json_integer_value(entry) : index;
    if (entry && replaces)
        json_integer_set(entry, (json_int_t)index);
    if (!entry && json_object_set_new_nocheck(map, key, json_integer((json_int_t)index)))
        return CLQI_OUT_OF_MEMORY(error);
    return CLQ_OK;
}

/* The set that has the module, whose own name starts at `last`. With a model, its first module must be a sibling. */
static const char *find_set(const char *sets, const clqi_model *model, const char *name, const char *last)
{
    for (const char *set = sets; set; set = strchr(set, ',')) {
        set += strspn(set, ", ");
        if (!clqi_is_listed(set, last, strcspn(last, ".")))
            continue;
        char first[CLQI_MAX_NAME_BYTES + 64];
        (void)snprintf(first, sizeof first, "%.*s%.*s.weight", (int)(last - name), name, (int)strcspn(set, " "), set);
        if (!model || clqi_model_find(model, first) != CLQI_NO_TENSOR)
            return set;
    }
    return NULL;
}

static clq_status link_matrix(const linker *state, size_t index, clq_error *error)
{
    const clqi_model *model = state->model;
    clqi_tensor_info *infos = model->infos;
    const char *name = model->table.tensors[index].name;
    const size_t length = clqi_module_length(name), experts_length = clqi_experts_length(name, length);
    const char *dot = memrchr(name, '.', length), *last = dot ? dot + 1 : name;
    const char *set = find_set(model->family.fused_sets, model, name, last);
    set = set ? set : find_set(usual_anchored_sets, model, name, last);
    set = set ? set : find_set(usual_sets, NULL, name, last);
    char key[CLQI_MAX_NAME_BYTES + 64];
    if (set) {
        size_t previous = index;
        (void)snprintf(key, sizeof key, "%.*s %.*s", (int)(last - name), name, (int)strcspn(set, " "), set);
        CLQI_TRY(exchange(state->latest_fused, key, index, true, &previous, error));
        infos[index].first_peer = infos[index].first_fused = infos[previous].first_fused;
        if (previous != index)
            infos[previous].next_fused = index;
    }
    (void)snprintf(key, sizeof key, "%.*s", (int)experts_length, name);
    return experts_length ? exchange(state->first_experts, key, index, false, &infos[index].first_peer, error) : CLQ_OK;
}

clq_status clqi_model_link_peers(clqi_model *model, clq_error *error)
{
    const linker state = {model, json_object(), json_object()};
    clq_status status = state.first_experts && state.latest_fused ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < model->table.count && status == CLQ_OK; i++) {
        if (clqi_role_is_matrix(model->infos[i].role))
            status = link_matrix(&state, i, error);
    }
    json_decref(state.first_experts);
    json_decref(state.latest_fused);
    return status;
}
