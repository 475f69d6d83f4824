/* clq_quantize_checkpoint(): from its options to a plan and a sink for each output. */
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"
#include "containers/compressed_tensors/check/check.h"
#include "containers/compressed_tensors/sink.h"
#include "containers/compressed_tensors/storage.h"
#include "jobs/checkpoint/gguf.h"
#include "jobs/checkpoint/importances.h"
#include "model/embeddings.h"
#include "model/names.h"
#include "plan/requests.h"

/* The schemes that the options name: first each output's, then each layer scheme's, and last the embeddings'. */
typedef struct named_schemes {
    clqi_preset *presets;
    size_t output_count, count;
    size_t *formats; /* the index of each in the plan that is being made */
} named_schemes;

static clq_status parse_output(const char *name, const clq_checkpoint_options *options, named_schemes *named,
                               clq_error *error)
{
    clqi_preset *preset = &named->presets[named->count];
    const int length = (int)strcspn(name, ",");
    CLQI_TRY(clqi_preset_parse(name, (size_t)length, preset, error));
    for (size_t i = 0; i < named->count; i++) {
        if (strcmp(named->presets[i].scheme, preset->scheme) == 0)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s is named twice", preset->scheme);
    }
    if (preset->activations && options->activations &&
        (preset->activations == CLQ_ACTIVATIONS_NONE) != (options->activations == CLQ_ACTIVATIONS_NONE))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%.*s says other activations than --activations; use --scheme %s",
                         length, name, preset->scheme);
    named->output_count = ++named->count;
    return CLQ_OK;
}

static clq_status parse_embeddings(const clq_checkpoint_options *options, clqi_preset *preset, clq_error *error)
{
    CLQI_TRY(clqi_preset_parse(options->embeddings, strlen(options->embeddings), preset, error));
    const clq_scheme_info *scheme = NULL;
    CLQI_TRY(clq_scheme_find(preset->scheme, &scheme, error));
    if (!scheme->is_integer || preset->asymmetric || preset->activations > CLQ_ACTIVATIONS_NONE)
        return CLQI_FAIL(
            error, CLQ_INVALID_ARGUMENT,
            "loaders take embeddings only as symmetric, weight-only integers, such as int8 or int4, and not as %s",
            options->embeddings);
    preset->activations = CLQ_ACTIVATIONS_NONE;
    return CLQ_OK;
}

static clq_status parse_schemes(const clq_checkpoint_options *options, named_schemes *named, clq_error *error)
{
    size_t capacity = CLQI_MAX_OUTPUTS + 1;
    for (const char *const *text = options->layer_schemes; text && *text; text++)
        capacity++;
    named->presets = calloc(capacity, sizeof *named->presets);
    named->formats = calloc(capacity, sizeof *named->formats);
    if (!named->presets || !named->formats)
        return CLQI_OUT_OF_MEMORY(error);
    for (const char *name = options->scheme ? options->scheme : ""; name; name = strchr(name, ',')) {
        name += named->count > 0;
        CLQI_TRY(parse_output(name + strspn(name, " "), options, named, error));
    }
    for (const char *const *text = options->layer_schemes; text && *text; text++) {
        const char *sign = strrchr(*text, '=');
        if (!sign)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a layer's scheme is given as PATTERN=SCHEME, not '%s'",
                             *text);
        CLQI_TRY(clqi_preset_parse(sign + 1, strlen(sign + 1), &named->presets[named->count++], error));
    }
    return options->embeddings ? parse_embeddings(options, &named->presets[named->count++], error) : CLQ_OK;
}

/* An option that none of the named schemes takes is a mistake. */
static clq_status check_options_apply(const clq_checkpoint_options *options, const named_schemes *named,
                                      clq_error *error)
{
    bool has_rule = options->scale_rule == CLQ_RULE_DEFAULT, has_groups = false;
    clqi_text rules = {0};
    for (size_t i = 0; i < named->count; i++) {
        clqi_format format;
        CLQI_TRY(clqi_preset_resolve(&named->presets[i], options, CLQ_BF16, &format, error));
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

static clq_status check_activations(clq_checkpoint_options *options, bool is_stepwise, clq_error *error)
{
    if ((unsigned)options->activations > CLQ_ACTIVATIONS_STATIC)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "unknown activations %d", (int)options->activations);
    if (options->activation_table && options->activations != CLQ_ACTIVATIONS_NONE)
        options->activations = CLQ_ACTIVATIONS_STATIC;
    if (options->activation_table ? options->activations != CLQ_ACTIVATIONS_STATIC
                                  : options->activations == CLQ_ACTIVATIONS_STATIC && !is_stepwise)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "static activations and a calibration table go together");
    return CLQ_OK;
}

static size_t add_format(clqi_plan *plan, const clqi_format *format)
{
    for (size_t i = 0; i < plan->format_count; i++) {
        const clqi_format *other = &plan->formats[i];
        if (other->scheme == format->scheme && other->activations == format->activations &&
            other->options.asymmetric == format->options.asymmetric)
            return i;
    }
    plan->formats[plan->format_count] = *format;
    return plan->format_count++;
}

/* The formats keep the order of the scheme list, since the config's groups follow them. */
static clq_status list_formats(const clqi_checkpoint_job *job, const named_schemes *named, clqi_plan *plan,
                               clq_error *error)
{
    plan->format_count = 0;
    for (size_t scheme = 0; clq_checkpoint_scheme_at(scheme); scheme++) {
        for (size_t i = 0; i < named->count; i++) {
            clqi_format format;
            if (strcmp(named->presets[i].scheme, clq_checkpoint_scheme_at(scheme)) != 0)
                continue;
            clq_checkpoint_options options = job->options;
            options.asymmetric &= !options.embeddings || i + 1 < named->count;
            CLQI_TRY(clqi_preset_resolve(&named->presets[i], &options, plan->model->dtype, &format, error));
            named->formats[i] = add_format(plan, &format);
        }
    }
    return CLQ_OK;
}

/* vLLM loads a head only if it has scales for each row. The fp8-block format leaves room for one more beside it. */
static clq_status fit_head(const clqi_checkpoint_job *job, clqi_plan *plan, clq_error *error)
{
    for (size_t i = 0; i < plan->model->table.count; i++) {
        const clqi_format *format = plan->choices[i].format;
        const char *name = plan->model->table.tensors[i].name;
        if (!format || format->scheme->block_rows == 1 || !clqi_name_ends_with(name, "lm_head.weight"))
            continue;
        clqi_format by_row;
        const clqi_preset preset = {.scheme = "fp8"};
        CLQI_TRY(clqi_preset_resolve(&preset, &job->options, plan->model->dtype, &by_row, error));
        clqi_format *chosen = &plan->formats[add_format(plan, &by_row)];
        plan->formats[format - plan->formats].tensor_count--;
        chosen->tensor_count++;
        plan->choices[i].format = chosen;
        clqi_warn(&job->runner.notifier, "vLLM cannot load a head in fp8-block, so %s is in fp8", name);
    }
    return CLQ_OK;
}

static clq_status plan_outputs(clqi_checkpoint_job *job, const named_schemes *named, clqi_request *requests,
                               clq_error *error)
{
    const clqi_container *container = &clqi_compressed_tensors;
    const clqi_model *model = &job->source->model;
    const clqi_notifier *notifier = &job->runner.notifier;
    clqi_work *work = &job->runner.work;
    CLQI_TRY(clqi_requests_match(model, container, &job->options, notifier, requests, error));
    for (size_t i = 0; i < named->output_count; i++) {
        CLQI_TRY(clqi_plan_start(&job->plans[i], model, 2 * named->count, error));
        clqi_plan_convert_kept(&job->plans[i], job->options.dtype);
    }
    if (job->options.activation_table)
        CLQI_TRY(clqi_read_activation_table(job, named->output_count, error));
    for (size_t i = 0; i < named->output_count; i++) {
        clqi_plan *plan = &job->plans[i];
        CLQI_TRY(list_formats(job, named, plan, error));
        plan->main_format = named->formats[i];
        plan->name = named->presets[i].scheme;
        plan->label = named->output_count > 1 ? plan->name : NULL;
        CLQI_TRY(clqi_plan_select(plan, container, requests, named->formats + named->output_count, notifier, error));
        CLQI_TRY(fit_head(job, plan, error));
        clqi_fit_experts(plan);
        clqi_fit_embeddings(plan);
        if (plan->table)
            CLQI_TRY(clqi_plan_check_activations(plan, plan->table, error));
        if (job->has_fp8_cache)
            CLQI_TRY(clqi_plan_add_cache_scales(plan, error));
        const clqi_checkpoint_sink_options options = {.side_files = &job->side_files,
                                                      .asked = &job->options,
                                                      .calibration = job->calibration,
                                                      .float_dtype = job->options.dtype};
        CLQI_TRY(clqi_checkpoint_sink_open(plan, &options, &work->sinks[work->sink_count++], error));
        CLQI_TRY(clqi_warn_of_loaders(work->sinks[i], job->options.activations, notifier, error));
        CLQI_TRY(clqi_compressed_tensors_check_sink(work->sinks[i], notifier, error));
    }
    CLQI_TRY(clqi_read_importances(job, named->output_count, error));
    if (!model->folder.config)
        clqi_warn(notifier, "%s has no config.json, so the output's holds only the quantization_config", model->path);
    return CLQ_OK;
}

static clq_status plan_named(clqi_checkpoint_job *job, const char *path, named_schemes *named, clq_error *error)
{
    if (job->options.dtype && !clqi_dtype_is_float(job->options.dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a model's dtype is f32, f16 or bf16");
    CLQI_TRY(check_activations(&job->options, job->is_stepwise, error));
    CLQI_TRY(parse_schemes(&job->options, named, error));
    CLQI_TRY(check_options_apply(&job->options, named, error));
    CLQI_TRY(clqi_checkpoint_open(job, path, error));
    clqi_model *model = &job->source->model;
    CLQI_TRY(clqi_compressed_tensors_check_model(model, error));
    CLQI_TRY(clqi_model_assign_roles(model, error));
    if (job->options.embeddings)
        CLQI_TRY(clqi_source_untie_head(job->source, error));
    /* The scales follow this, since it is what loaders will compute in. */
    model->dtype = job->options.dtype ? job->options.dtype : model->dtype;
    clqi_request *requests = calloc(model->table.count + 1, sizeof *requests);
    const clq_status status = requests ? plan_outputs(job, named, requests, error) : CLQI_OUT_OF_MEMORY(error);
    free(requests);
    return status;
}

clq_status clqi_plan_quantization(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    if (clqi_asks_for_gguf(job))
        return clqi_plan_gguf(job, model, error);
    CLQI_TRY(clqi_refuse_gguf_options(&job->options, error));
    named_schemes named = {0};
    const clq_status status = plan_named(job, model, &named, error);
    free(named.presets);
    free(named.formats);
    return status;
}

clq_status clq_quantize_checkpoint(clq_context *context, const char *model, const char *output,
                                   const clq_checkpoint_options *options, clq_checkpoint_report **report,
                                   clq_error *error)
{
    if (report)
        *report = NULL;
    clqi_checkpoint_job job = {.path = output, .runner.context = context};
    CLQI_TRY(clqi_options_read(options, &job.options, sizeof job.options, error));
    CLQI_TRY(clqi_team_check(job.options.team, error));
    const fenv_t callers_mode = clqi_float_mode_reset();
    clq_status status = clqi_checkpoint_begin(&job, clqi_plan_quantization(&job, model, error), error);
    if (status == CLQ_OK)
        status = clqi_checkpoint_finish(&job, report, error);
    clqi_float_mode_restore(&callers_mode);
    clqi_checkpoint_close(&job, status, error);
    return status;
}
