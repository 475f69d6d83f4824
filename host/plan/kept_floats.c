/* The type of the float tensors that an output keeps. */
#include <string.h>

#include "model/names.h"
#include "plan/requests.h"

static bool has_part(const char *name, const char *parts)
{
    for (size_t length = 0; parts && *name; name += length + (name[length] == '.')) {
        length = strcspn(name, ".");
        if (clqi_is_listed(parts, name, length))
            return true;
    }
    return false;
}

/* These are small, so the rule can be wider than any loader's list. A vector that is no layer's weight or bias is a
 * scale, a frequency, a rate of decay or a router's correction. */
static bool is_sensitive(const clqi_model *model, size_t index)
{
    const clqi_stored_tensor *tensor = &model->table.tensors[index];
    const clqi_role role = model->infos[index].role;
    const char *dot = strrchr(tensor->name, '.'), *last = dot ? dot + 1 : tensor->name;
    return role == CLQI_ROLE_ROUTER || role == CLQI_ROLE_UNQUANTIZED ||
           (tensor->rank < 2 && !clqi_is_listed("weight bias", last, strlen(last))) ||
           has_part(tensor->name, "A_log conv1d attn_hc ffn_hc hc_head position_bias") ||
           has_part(tensor->name, model->family.f32_modules);
}

static bool is_mostly_f32(const clqi_model *model)
{
    double balance = 0;
    for (size_t i = 0; i < model->table.count; i++) {
        const clqi_stored_tensor *tensor = &model->table.tensors[i];
        if (model->infos[i].dtype)
            balance += (tensor->dtype == CLQI_STORED_F32 ? 1 : -1) * (double)tensor->count;
    }
    return balance > 0;
}

void clqi_plan_convert_kept(clqi_plan *plan, clq_dtype dtype)
{
    const clqi_model *model = plan->model;
    /* The maker of a 16-bit model had a reason for each tensor that is wider. */
    const bool trusts_f32 = dtype && !is_mostly_f32(model);
    for (size_t i = 0; dtype && i < model->table.count; i++) {
        const bool stays = is_sensitive(model, i) || (trusts_f32 && model->table.tensors[i].dtype == CLQI_STORED_F32);
        if (model->infos[i].dtype && !stays)
            plan->choices[i].dtype = clqi_stored_dtype_of(dtype);
    }
}
