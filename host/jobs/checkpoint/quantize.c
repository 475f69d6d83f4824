/* clq_quantize_checkpoint(): its options, and its plan. */
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/options.h"
#include "base/size.h"
#include "base/text.h"
#include "io/json.h"
#include "jobs/checkpoint/job.h"
#include "jobs/checkpoint/knowledge.h"
#include "jobs/team.h"

static const char *const activation_names[] = {"default", "none", "dynamic", "static"};

/* Makes a product for each scheme, and marks every scheme that a layer may get. */
static clq_status parse_schemes(clqi_job *job, bool *is_named, clq_error *error)
{
    const char *name = job->options.scheme ? job->options.scheme : "";
    const bool are_several = strchr(name, ',') != NULL;
    for (bool has_more = true; has_more; name += strcspn(name, ",") + 1) {
        size_t scheme = 0;
        name += strspn(name, " ");
        CLQI_TRY(clqi_checkpoint_scheme_find(name, strcspn(name, ","), &scheme, error));
        if (is_named[scheme])
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s is named twice", clq_checkpoint_scheme_at(scheme));
        is_named[scheme] = true;
        job->products[job->product_count++] =
            (clqi_product){.scheme = scheme, .subfolder = are_several ? clq_checkpoint_scheme_at(scheme) : NULL};
        has_more = strchr(name, ',') != NULL;
    }
    for (const char *const *text = job->options.layer_schemes; text && *text; text++) {
        size_t length = 0, scheme = 0;
        CLQI_TRY(clqi_layer_scheme_parse(*text, &length, &scheme, error));
        is_named[scheme] = true;
    }
    return CLQ_OK;
}

/* An option that none of the named schemes takes is a mistake. */
static clq_status check_options_apply(const clq_checkpoint_options *options, const bool *is_named, clq_error *error)
{
    bool has_rule = options->scale_rule == CLQ_RULE_DEFAULT, has_groups = false;
    clqi_text rules = {0};
    for (size_t i = 0; i < CLQI_CHECKPOINT_SCHEMES; i++) {
        clqi_recipe recipe;
        if (!is_named[i])
            continue;
        CLQI_TRY(clqi_recipe_make(i, options, CLQ_BF16, &recipe, error));
        has_rule |= recipe.options.scale_rule == options->scale_rule;
        has_groups |= clqi_recipe_takes_groups(&recipe);
        clqi_text_append(&rules, "; %s has", recipe.info->name);
        for (size_t j = 0; j < CLQI_COUNT(recipe.info->rules) && recipe.info->rules[j]; j++)
            clqi_text_append(&rules, "%s %s", j ? "," : "", clq_scale_rule_name(recipe.info->rules[j]));
        if (clqi_recipe_has_global_scale(&recipe) && recipe.activations == CLQ_ACTIVATIONS_DYNAMIC)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                             "nvfp4 activations need a global scale for each layer: give a calibration table, as "
                             "--activations TABLE.json");
    }
    const char *rule = clq_scale_rule_name(options->scale_rule);
    if (!has_rule)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the scale rule '%s' does not apply%s", rule ? rule : "?",
                         rules.chars);
    if ((options->group_size || options->asymmetric) && !has_groups)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "in a checkpoint only int4 takes a group size or zero points");
    if (options->group_size % 8 != 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the group size must be a multiple of 8, such as 32, 64 or 128");
    return CLQ_OK;
}

static clq_status check_options(clqi_job *job, clq_error *error)
{
    clq_checkpoint_options *options = &job->options;
    if ((size_t)options->activations >= CLQI_COUNT(activation_names))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown activations %d", (int)options->activations);
    if (options->activation_table && options->activations != CLQ_ACTIVATIONS_NONE)
        options->activations = CLQ_ACTIVATIONS_STATIC;
    if ((options->activations == CLQ_ACTIVATIONS_STATIC) != (options->activation_table != NULL))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "static activations and a calibration table go together");
    bool is_named[CLQI_CHECKPOINT_SCHEMES] = {0};
    CLQI_TRY(parse_schemes(job, is_named, error));
    return check_options_apply(options, is_named, error);
}

static json_t *json_list(const char *const *texts)
{
    json_t *list = json_array();
    for (; texts && *texts; texts++) {
        clqi_text printable = {0};
        clqi_text_append(&printable, "%s", *texts);
        clq_make_printable(printable.chars);
        if (json_array_append_new(list, json_string(printable.chars))) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* The options that decide the bytes, and nothing that tells one run of them from another. */
static clq_status record_options(const clqi_job *job, clqi_product *product, clq_error *error)
{
    json_t *schemes = json_object();
    bool failed = false;
    for (size_t i = 0; i < CLQI_CHECKPOINT_SCHEMES; i++) {
        const clqi_recipe *recipe = &product->recipes[i];
        if (!recipe->layer_count)
            continue;
        json_t *entry = json_pack("{s:s, s:I, s:b, s:s}", "scale_rule", clq_scale_rule_name(recipe->options.scale_rule),
                                  "group_size", (json_int_t)clqi_recipe_group(recipe), "asymmetric",
                                  recipe->options.asymmetric, "activations", activation_names[recipe->activations]);
        failed |= json_object_set_new(schemes, recipe->info->name, entry) != 0;
    }
    json_t *options = json_pack("{s:s, s:o, s:o, s:o, s:o}", "scheme", clq_checkpoint_scheme_at(product->scheme),
                                "schemes", schemes, "layer_schemes", json_list(job->options.layer_schemes), "ignore",
                                json_list(job->options.ignore), "include", json_list(job->options.include));
    char *text = NULL;
    failed = failed || !options || clqi_json_format(options, 0, &text, NULL, error) != CLQ_OK ||
             json_object_set_new(product->metadata, "clquant.options", json_string(text));
    free(text);
    json_decref(options);
    return failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static bool has_experts_in(const clqi_job *job, const clqi_product *product, const clqi_recipe *recipe)
{
    for (size_t i = 0; i < job->model.table.count; i++) {
        const char *name = job->model.table.tensors[i].name;
        if (product->targets[i].recipe == recipe && clqi_experts_length(name, clqi_module_length(name)))
            return true;
    }
    return false;
}

static void warn_of_recipe(const clqi_job *job, const clqi_product *product, const clqi_recipe *recipe)
{
    const bool are_fused_on_load = clqi_expert_order_of(job->model.type) != CLQI_EXPERTS_IN_OUT;
    if (are_fused_on_load && !clqi_recipe_survives_fusing(recipe) && has_experts_in(job, product, recipe))
        clqi_warn(&job->notifier,
                  "transformers 5 (as of 5.27) cannot read experts in %s%s: it fails, or loads wrong weights. Use "
                  "another loader, or --layer-scheme experts=mxfp4 (or fp8, int8, symmetric int4)",
                  recipe->options.asymmetric ? "asymmetric " : "", recipe->info->name);
    const bool is_packed = recipe->storage->codes == CLQI_STORED_U8 || recipe->storage->codes == CLQI_STORED_I32;
    if (is_packed && clqi_loader_needs_weights(job->model.type))
        clqi_warn(&job->notifier,
                  "transformers 5 (as of 5.27) cannot load a %s model in %s, whose weights are packed. Use another "
                  "loader, or --scheme fp8",
                  job->model.type, recipe->info->name);
    const clq_activations wanted = job->options.activations;
    if (wanted != CLQ_ACTIVATIONS_DEFAULT && wanted != recipe->activations)
        clqi_warn(&job->notifier, "%s has no %s activations, so they are %s", recipe->info->name,
                  activation_names[wanted], recipe->activations == CLQ_ACTIVATIONS_NONE ? "not quantized" : "dynamic");
    if (recipe->storage->scale_type && job->model.folder.config && job->model.dtype != CLQ_BF16)
        clqi_warn(&job->notifier, "the model is %s, but transformers loads %s only with dtype=torch.bfloat16",
                  clq_dtype_name(job->model.dtype), recipe->info->name);
}

static clq_status plan(clqi_job *job, const char *model, clq_error *error)
{
    CLQI_TRY(check_options(job, error));
    CLQI_TRY(clqi_job_open(job, model, error));
    CLQI_TRY(clqi_job_classify(job, error));
    if (job->options.activation_table)
        CLQI_TRY(clqi_job_read_activations(job, error));
    for (size_t i = 0; i < job->product_count; i++) {
        clqi_product *product = &job->products[i];
        CLQI_TRY(clqi_product_select(job, product, error));
        CLQI_TRY(record_options(job, product, error));
        CLQI_TRY(clqi_product_quantized_config(job, product, error));
        CLQI_TRY(clqi_product_lay_out(job, product, error));
        for (size_t j = 0; j < CLQI_CHECKPOINT_SCHEMES; j++) {
            if (product->recipes[j].layer_count)
                warn_of_recipe(job, product, &product->recipes[j]);
        }
    }
    if (!job->model.folder.config)
        clqi_warn(&job->notifier, "%s has no config.json, so the output's holds only the quantization_config", model);
    return CLQ_OK;
}

clq_status clq_quantize_checkpoint(clq_context *context, const char *model, const char *output,
                                   const clq_checkpoint_options *options, clq_checkpoint_report **report,
                                   clq_error *error)
{
    if (report)
        *report = NULL;
    clqi_job job = {.context = context, .path = output};
    CLQI_TRY(clqi_options_read(options, &job.options, sizeof job.options, error));
    CLQI_TRY(clqi_team_check(job.options.team, error));
    const fenv_t callers_mode = clqi_float_mode_reset();
    const clq_status status = clqi_job_run(&job, plan(&job, model, error), report, error);
    clqi_float_mode_restore(&callers_mode);
    clqi_job_close(&job);
    return status;
}
