/* Planning folders from the schemes and the patterns that the options name. */
#include <stdlib.h>
#include <string.h>

#include "containers/compressed_tensors/sink.h"
#include "jobs/checkpoint/folder.h"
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
    const char *name = clqi_leaves_embeddings_free(options) ? "int8" : options->embeddings;
    CLQI_TRY(clqi_preset_parse(name, strlen(name), preset, error));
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
    const clqi_notifier *notifier = clqi_draft_notifier(job);
    CLQI_TRY(clqi_requests_match(&job->source->model, container, &job->options, notifier, requests, error));
    CLQI_TRY(clqi_start_folder_plans(job, named->output_count, 2 * named->count, error));
    for (size_t i = 0; i < named->output_count; i++) {
        clqi_plan *plan = &job->plans[i];
        CLQI_TRY(list_formats(job, named, plan, error));
        plan->main_format = named->formats[i];
        plan->name = named->presets[i].scheme;
        plan->label = named->output_count > 1 ? plan->name : NULL;
        CLQI_TRY(clqi_plan_select(plan, container, requests, named->formats + named->output_count, notifier, error));
        CLQI_TRY(fit_head(job, plan, error));
    }
    return clqi_open_folder_sinks(job, named->output_count, error);
}

static clq_status plan_named(clqi_checkpoint_job *job, const char *path, named_schemes *named, clq_error *error)
{
    CLQI_TRY(parse_schemes(&job->options, named, error));
    /* A budget checks the options against its candidates instead. */
    if (job->purpose != CLQI_DRAFTS)
        CLQI_TRY(clqi_check_options_apply(&job->options, named->presets, named->count, error));
    CLQI_TRY(clqi_open_folder_model(job, path, error));
    if (job->options.embeddings)
        CLQI_TRY(clqi_source_untie_head(job->source, error));
    clqi_request *requests = calloc(job->source->model.table.count + 1, sizeof *requests);
    const clq_status status = requests ? plan_outputs(job, named, requests, error) : CLQI_OUT_OF_MEMORY(error);
    free(requests);
    return status;
}

clq_status clqi_plan_folders(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    named_schemes named = {0};
    const clq_status status = plan_named(job, model, &named, error);
    free(named.presets);
    free(named.formats);
    return status;
}
