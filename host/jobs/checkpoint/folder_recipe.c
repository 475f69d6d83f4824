/* Planning a folder from a recipe. What the loaders cannot take is refused, since a person wrote it. */
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/sink.h"
#include "jobs/checkpoint/folder.h"
#include "jobs/checkpoint/recipes.h"
#include "model/embeddings.h"

enum {
    MOST_FORMATS = 128,
    SMALLEST_FREE_GROUP = 32,
};

clqi_recipe_entry clqi_entry_of_format(const clqi_format *format)
{
    const bool is_usual =
        format->activations == CLQ_ACTIVATIONS_NONE && !clqi_storage_of(format)->is_dynamic_by_default;
    return (clqi_recipe_entry){
        .scheme = format->scheme->name,
        .scale_rule = clq_scale_rule_name(format->options.scale_rule),
        .activations = is_usual ? NULL : clqi_activations_name(format->activations),
        .group_size = format->options.group_size,
        .asymmetric = format->options.asymmetric,
    };
}

static clq_status read_format(const clqi_checkpoint_job *job, const clqi_recipe_entry *entry, clqi_format *format,
                              clq_error *error)
{
    clq_checkpoint_options options = {
        .group_size = entry->group_size, .asymmetric = entry->asymmetric, .imatrix = job->options.imatrix};
    if (entry->scale_rule)
        CLQI_TRY(clq_scale_rule_parse(entry->scale_rule, &options.scale_rule, error));
    size_t activations = CLQ_ACTIVATIONS_DEFAULT;
    const char *const names[] = {NULL, "none", "dynamic", "static"};
    if (entry->activations)
        CLQI_TRY(clqi_parse_name("activations", entry->activations, names, CLQI_COUNT(names), &activations, error));
    options.activations = (clq_activations)activations;
    clqi_preset preset;
    CLQI_TRY(clqi_preset_parse(entry->scheme, strlen(entry->scheme), &preset, error));
    CLQI_TRY(clqi_check_options_apply(&options, &preset, 1, error));
    CLQI_TRY(clqi_preset_resolve(&preset, &options, job->source->model.dtype, format, error));
    if (options.activations && format->activations != options.activations)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s has no %s activations", entry->scheme, entry->activations);
    if (format->activations == CLQ_ACTIVATIONS_STATIC && job->options.activations != CLQ_ACTIVATIONS_STATIC)
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "its activations are static, so give --activations static with "
                         "--calibration, or --activations TABLE.json");
    return CLQ_OK;
}

static clq_status fit_format(const clqi_model *model, size_t tensor, clqi_format *format, clq_error *error)
{
    const clqi_container *container = &clqi_compressed_tensors;
    const clqi_tensor_info *info = &model->infos[tensor];
    const char *why = info->role == CLQI_ROLE_SPECIAL || !info->dtype || !model->table.tensors[tensor].count
                          ? "it is not a linear layer's weight"
                          : container->why_kept(model, tensor);
    if (why)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it cannot be quantized (%s)", why);
    while (format->has_free_group_size && format->options.group_size > SMALLEST_FREE_GROUP &&
           container->misfit(model, tensor, format))
        format->options.group_size /= 2;
    why = container->misfit(model, tensor, format);
    if (why)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it cannot be %s, because %s", format->scheme->name, why);
    const clq_tensor view = clqi_tile_view(&model->table.tensors[tensor], NULL);
    clq_quantized described;
    return clq_quantized_describe(&view, &format->options, &described, error);
}

static bool is_same(const clqi_format *a, const clqi_format *b)
{
    return a->scheme == b->scheme && a->activations == b->activations &&
           a->options.group_size == b->options.group_size && a->options.asymmetric == b->options.asymmetric &&
           a->options.scale_rule == b->options.scale_rule;
}

static clq_status give_format(clqi_plan *plan, size_t tensor, const clqi_format *format, clq_error *error)
{
    clqi_format *own = plan->formats;
    while (own < plan->formats + plan->format_count && !is_same(own, format))
        own++;
    if (own == plan->formats + MOST_FORMATS)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "a recipe has at most %d different formats", MOST_FORMATS);
    if (own == plan->formats + plan->format_count)
        plan->formats[plan->format_count++] = *format;
    own->tensor_count++;
    plan->choices[tensor].format = own;
    plan->choices[tensor].why_kept = NULL;
    plan->choices[tensor].is_included = plan->model->infos[tensor].role != CLQI_ROLE_LINEAR;
    return CLQ_OK;
}

/* Does nothing unless the tensor is to have `scheme`. */
static clq_status plan_tensor(clqi_checkpoint_job *job, size_t tensor, const char *scheme, clq_error *error)
{
    const char *name = job->source->model.table.tensors[tensor].name;
    const clqi_recipe_entry entry = clqi_recipe_find(&job->recipe, name);
    if (!entry.scheme || clqi_recipe_keeps(&job->recipe, name) || job->plans[0].choices[tensor].format)
        return CLQ_OK;
    clqi_format format;
    CLQI_TRY(read_format(job, &entry, &format, error));
    if (strcmp(format.scheme->name, scheme) != 0)
        return CLQ_OK;
    CLQI_TRY(fit_format(&job->source->model, tensor, &format, error));
    return give_format(&job->plans[0], tensor, &format, error);
}

static clq_status check_peers(const clqi_checkpoint_job *job, clq_error *error)
{
    const clqi_plan *plan = &job->plans[0];
    const clqi_stored_tensor *tensors = plan->model->table.tensors;
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const size_t first = plan->model->infos[i].first_peer;
        if (plan->choices[i].format == plan->choices[first].format)
            continue;
        clqi_error_set(error, CLQ_BAD_INPUT, "runtimes fuse it with '%s', so the two need the same format",
                       tensors[first].name);
        return clqi_recipe_locate(&job->recipe, tensors[i].name, CLQ_BAD_INPUT, error);
    }
    return CLQ_OK;
}

/* The formats keep the order of the scheme list, as they do without a recipe. */
static clq_status plan_tensors(clqi_checkpoint_job *job, clq_error *error)
{
    clqi_plan *plan = &job->plans[0];
    const clqi_model *model = plan->model;
    for (size_t i = 0; i < model->table.count; i++) {
        const clqi_role role = model->infos[i].role;
        plan->choices[i].why_kept = role == CLQI_ROLE_LINEAR ? CLQI_KEPT_BY_RECIPE : clqi_role_name(role);
    }
    plan->format_count = 0;
    for (size_t scheme = 0; clq_checkpoint_scheme_at(scheme); scheme++) {
        if (strcmp(clq_checkpoint_scheme_at(scheme), plan->name) == 0)
            plan->main_format = plan->format_count;
        for (size_t i = 0; i < model->table.count; i++)
            CLQI_TRY(clqi_recipe_locate(&job->recipe, model->table.tensors[i].name,
                                        plan_tensor(job, i, clq_checkpoint_scheme_at(scheme), error), error));
    }
    plan->main_format = plan->main_format < plan->format_count ? plan->main_format : 0;
    return check_peers(job, error);
}

/* A tied head needs a tensor of its own as soon as it or the embedding is quantized. */
static bool unties(const clqi_recipe *recipe)
{
    return clqi_recipe_find(recipe, CLQI_HEAD_NAME).scheme && clqi_recipe_find(recipe, CLQI_TIED_TABLE_NAME).scheme &&
           !(clqi_recipe_keeps(recipe, CLQI_HEAD_NAME) && clqi_recipe_keeps(recipe, CLQI_TIED_TABLE_NAME));
}

clq_status clqi_plan_folder_by_recipe(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    const clqi_recipe *recipe = &job->recipe;
    const char *dtype = clqi_recipe_field(recipe, "dtype"), *scheme = clqi_recipe_field(recipe, "scheme");
    if (dtype)
        CLQI_TRY(clqi_recipe_locate(recipe, "dtype", clq_dtype_parse(dtype, &job->options.dtype, error), error));
    clqi_preset preset;
    CLQI_TRY(clqi_recipe_locate(recipe, "scheme", clqi_preset_parse(scheme, strlen(scheme), &preset, error), error));
    CLQI_TRY(clqi_open_folder_model(job, model, error));
    if (unties(recipe))
        CLQI_TRY(clqi_source_untie_head(job->source, error));
    CLQI_TRY(clqi_check_recipe_fits(job, error));
    CLQI_TRY(clqi_start_folder_plans(job, 1, (size_t)2 * MOST_FORMATS + 1, error));
    job->plans[0].name = preset.scheme;
    job->plans[0].follows_recipe = true;
    CLQI_TRY(plan_tensors(job, error));
    return clqi_open_folder_sinks(job, 1, error);
}
