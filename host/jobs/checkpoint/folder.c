#include "jobs/checkpoint/folder.h"

#include "base/size.h"
#include "base/tensor.h"
#include "containers/compressed_tensors/check/check.h"
#include "containers/compressed_tensors/sink.h"
#include "jobs/checkpoint/importances.h"
#include "plan/requests.h"

clq_status clqi_check_options_apply(const clq_checkpoint_options *options, const clqi_preset *presets, size_t count,
                                    clq_error *error)
{
    bool has_rule = options->scale_rule == CLQ_RULE_DEFAULT, has_groups = false;
    clqi_text rules = {0};
    for (size_t i = 0; i < count; i++) {
        clqi_format format;
        CLQI_TRY(clqi_preset_resolve(&presets[i], options, CLQ_BF16, &format, error));
        has_rule |= format.options.scale_rule == options->scale_rule;
        has_groups |= clqi_storage_of(&format)->takes_groups;
        clqi_text_append(&rules, "; %s has", format.scheme->name);
        for (size_t j = 0; j < CLQI_COUNT(format.scheme->rules) && format.scheme->rules[j]; j++)
            clqi_text_append(&rules, "%s %s", j ? "," : "", clq_scale_rule_name(format.scheme->rules[j]));
        if (clqi_format_has_global_scale(&format) && format.activations == CLQ_ACTIVATIONS_DYNAMIC)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                             "nvfp4 activations need a global scale for each layer: give a calibration table, as "
                             "--activations TABLE.json, or use --activations static with --calibration");
    }
    const char *rule = clq_scale_rule_name(options->scale_rule);
    if (!has_rule)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the scale rule '%s' does not apply%s", rule ? rule : "?",
                         rules.chars);
    if ((options->group_size || options->asymmetric) && !has_groups)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "in a checkpoint only int2 to int7 and int8-group take a group size or zero points");
    if (options->group_size % 8 != 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the group size must be a multiple of 8, such as 32, 64 or 128");
    return CLQ_OK;
}

clq_status clqi_open_folder_model(clqi_checkpoint_job *job, const char *path, clq_error *error)
{
    if (job->options.dtype && !clqi_dtype_is_float(job->options.dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a model's dtype is f32, f16 or bf16");
    CLQI_TRY(clqi_checkpoint_open(job, path, error));
    clqi_model *model = &job->source->model;
    CLQI_TRY(clqi_compressed_tensors_check_model(model, error));
    /* The scales follow this, since it is what loaders will compute in. */
    model->dtype = job->options.dtype ? job->options.dtype : model->dtype;
    return clqi_model_assign_roles(model, error);
}

clq_status clqi_start_folder_plans(clqi_checkpoint_job *job, size_t count, size_t format_count, clq_error *error)
{
    for (size_t i = 0; i < count; i++) {
        CLQI_TRY(clqi_plan_start(&job->plans[i], &job->source->model, format_count, error));
        clqi_plan_convert_kept(&job->plans[i], job->options.dtype);
    }
    return job->options.activation_table ? clqi_read_activation_table(job, count, error) : CLQ_OK;
}

static clq_status open_sink(clqi_checkpoint_job *job, clqi_plan *plan, clq_error *error)
{
    clqi_fit_experts(plan);
    clqi_fit_embeddings(plan);
    if (plan->table)
        CLQI_TRY(clqi_plan_check_activations(plan, plan->table, error));
    if (job->has_fp8_cache)
        CLQI_TRY(clqi_plan_add_cache_scales(plan, error));
    const clqi_checkpoint_sink_options options = {
        .side_files = &job->side_files,
        .asked = &job->options,
        .patterns = json_object_get(job->recipe.root, "patterns"),
        .calibration = job->calibration,
        .float_dtype = job->options.dtype,
    };
    clqi_sink **sink = &job->runner.work.sinks[job->runner.work.sink_count++];
    CLQI_TRY(clqi_checkpoint_sink_open(plan, &options, sink, error));
    /* A size or a recipe may leave every matrix in floats. */
    if (job->purpose != CLQI_WRITES || plan->format_count == 0)
        return CLQ_OK;
    CLQI_TRY(clqi_warn_of_loaders(*sink, job->options.activations, &job->runner.notifier, error));
    return clqi_compressed_tensors_check_sink(*sink, &job->runner.notifier, error);
}

clq_status clqi_open_folder_sinks(clqi_checkpoint_job *job, size_t count, clq_error *error)
{
    for (size_t i = 0; i < count; i++)
        CLQI_TRY(open_sink(job, &job->plans[i], error));
    CLQI_TRY(clqi_read_importances(job, count, error));
    const clqi_model *model = &job->source->model;
    if (!model->folder.config)
        clqi_warn(&job->runner.notifier, "%s has no config.json, so the output's holds only the quantization_config",
                  model->path);
    return CLQ_OK;
}
