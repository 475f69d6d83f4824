#include "jobs/checkpoint/gguf.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "containers/gguf/overrides.h"
#include "containers/gguf/sink.h"
#include "containers/gguf/types.h"
#include "io/json.h"
#include "io/path.h"
#include "jobs/checkpoint/importances.h"
#include "jobs/checkpoint/recipes.h"
#include "jobs/sources.h"

typedef struct flag {
    const char *name;
    bool is_given;
} flag;

const char *clq_gguf_mix_at(size_t index)
{
    return clqi_mix_at(index) ? clqi_mix_at(index)->name : NULL;
}

static bool has_any(const char *const *list)
{
    return list && *list;
}

static clq_status refuse_given(const flag *flags, size_t count, const char *reason, clq_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (flags[i].is_given)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s %s", flags[i].name, reason);
    }
    return CLQ_OK;
}

clq_status clqi_refuse_gguf_options(const clq_checkpoint_options *options, clq_error *error)
{
    const flag flags[] = {
        {"tensor-type", has_any(options->tensor_types)},
        {"output-tensor-type", options->output_tensor_type},
        {"token-embedding-type", options->token_embedding_type},
        {"override-kv", has_any(options->override_kv)},
        {"split-max-size", options->split_max_size},
        {"split-max-tensors", options->split_max_tensors},
        {"keep-split", options->keep_split},
        {"pure", options->pure},
        {"leave-output-tensor", options->leave_output_tensor},
        {"allow-requantize", options->allow_requantize},
    };
    return refuse_given(flags, CLQI_COUNT(flags), "is for a GGUF output, whose name ends with .gguf", error);
}

bool clqi_asks_for_gguf(const clqi_checkpoint_job *job)
{
    const char *scheme = job->options.scheme ? job->options.scheme : "";
    const size_t length = strcspn(scheme, ",");
    const clqi_mix *mix = NULL;
    if (job->path && clqi_path_has_suffix(job->path, ".gguf"))
        return true;
    return clqi_mix_find(scheme, length, &mix, NULL) != CLQ_INVALID_ARGUMENT &&
           strncasecmp(scheme, "nvfp4", length) != 0;
}

static clq_status parse_mixes(const char *names, const clqi_mix **mixes, size_t *count, clq_error *error)
{
    for (const char *name = names ? names : ""; name; name = strchr(name, ',')) {
        name += *count > 0;
        name += strspn(name, " ");
        CLQI_TRY(clqi_mix_find(name, strcspn(name, ","), &mixes[*count], error));
        for (size_t i = 0; i < *count; i++) {
            if (mixes[i] == mixes[*count])
                return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s is named twice", mixes[i]->name);
        }
        ++*count;
    }
    return CLQ_OK;
}

static clq_status check_options(const clqi_checkpoint_job *job, const char *model, size_t mix_count, clq_error *error)
{
    const clq_checkpoint_options *options = &job->options;
    const bool splits = options->split_max_size || options->split_max_tensors;
    if (job->path && !clqi_path_has_suffix(job->path, ".gguf"))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: %s is a GGUF mix, so the output's name must end with .gguf",
                         job->path, options->scheme);
    const flag flags[] = {
        {"scale-rule", options->scale_rule},
        {"group-size", options->group_size},
        {"asymmetric", options->asymmetric},
        {"include", has_any(options->include)},
        {"embeddings", options->embeddings},
        {"dtype", options->dtype},
        {"activations", options->activations > CLQ_ACTIVATIONS_NONE || options->activation_table},
        {"kv-cache", job->has_fp8_cache},
    };
    CLQI_TRY(refuse_given(flags, CLQI_COUNT(flags), "does not apply to a GGUF output", error));
    if (job->is_stepwise && model && clqi_is_gguf(model))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: calibration runs the model, so it needs the Hugging Face folder. For a GGUF source, give "
                         "--imatrix",
                         model);
    if (options->keep_split && (splits || !model || !clqi_is_gguf(model)))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "--keep-split needs a GGUF source, and no other way of splitting");
    /* The mixes' parts would hold different tensors, and then two processes would write one file. */
    if (options->split_max_size && mix_count > 1 && clqi_team_count(options->team) > 1)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "under MPI, --split-max-size takes one mix at a time");
    return CLQ_OK;
}

static clq_status open_source(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    CLQI_TRY(clqi_checkpoint_start(job, model, error));
    if (clqi_is_gguf(model))
        return clqi_gguf_source_open_as_stored(model, &job->source, error);
    clqi_gguf_keys named = {0};
    clq_status status = clqi_gguf_override_keys(job->options.override_kv, &named, error);
    if (status == CLQ_OK)
        status = clqi_open_model(model, &job->source, error);
    if (status == CLQ_OK)
        status = clqi_gguf_source_convert(job->source, clqi_gguf_get_string(&named, "tokenizer.ggml.pre"),
                                          &job->runner.notifier, &job->source, error);
    clqi_gguf_keys_free(&named);
    return status;
}

/* These are llama-quantize's keys, except that the importance matrix's folder is not given away. */
static clq_status put_keys(const clqi_checkpoint_job *job, const clqi_mix *mix, clqi_gguf_keys *keys, clq_error *error)
{
    const clqi_imatrix *imatrix = &job->imatrix;
    clqi_gguf_keys_merge(keys, &((const clqi_gguf_source *)job->source)->gguf.keys);
    if (mix->base) {
        clqi_gguf_set_integer(keys, "general.quantization_version", CLQI_GGUF_U32, 2);
        clqi_gguf_set_integer(keys, "general.file_type", CLQI_GGUF_U32, mix->file_type);
    }
    if (imatrix->count) {
        clqi_text name = {0};
        clqi_text_append(&name, "%s", clqi_path_name(job->options.imatrix));
        clq_make_printable(name.chars);
        clqi_gguf_set_string(keys, "quantize.imatrix.file", name.chars);
        clqi_gguf_set_string(keys, "quantize.imatrix.dataset", imatrix->dataset.chars);
        clqi_gguf_set_integer(keys, "quantize.imatrix.entries_count", CLQI_GGUF_U32, imatrix->count);
        clqi_gguf_set_integer(keys, "quantize.imatrix.chunks_count", CLQI_GGUF_U32, imatrix->chunk_count);
    }
    if (job->calibration) {
        char *text = NULL;
        CLQI_TRY(clqi_json_format(job->calibration, 0, &text, NULL, error));
        clqi_gguf_set_string(keys, "clquant.calibration", text);
        free(text);
    }
    return clqi_gguf_override_keys(job->options.override_kv, keys, error);
}

/* A file of the same model with another split is not replaced, and a user could load it by mistake. */
static clq_status warn_of_other_splits(const clqi_checkpoint_job *job, const clqi_sink *sink, const char *stem,
                                       clq_error *error)
{
    const char *own_name = clqi_path_name(job->path);
    char *folder = own_name > job->path ? strndup(job->path, (size_t)(own_name - job->path)) : strdup(".");
    clqi_listing listing = {0};
    const bool has_memory = folder && clqi_folder_list(folder, &listing, NULL) != CLQ_OUT_OF_MEMORY;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.names[i];
        if (strncmp(name, stem, strlen(stem)) != 0 ||
            strcmp(name, sink->files[0].name ? sink->files[0].name : own_name) == 0)
            continue;
        if (strcmp(name + strlen(stem), ".gguf") == 0 || fnmatch("-00001-of-?????.gguf", name + strlen(stem), 0) == 0)
            clqi_warn(&job->runner.notifier, "%s is split otherwise than this output, so it stays as it is", name);
    }
    clqi_listing_free(&listing);
    free(folder);
    return has_memory ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static void warn_of_large_parts(const clqi_checkpoint_job *job, const clqi_sink *sink)
{
    uint64_t largest = 0;
    for (size_t i = 0; i < sink->file_count; i++)
        largest = clqi_max(largest, sink->files[i].bytes);
    if (job->options.split_max_size && largest > job->options.split_max_size)
        clqi_warn(&job->runner.notifier,
                  "a part has %llu bytes, more than --split-max-size, since neither a tensor nor the keys can be split",
                  (unsigned long long)largest);
}

static clq_status open_sink(clqi_checkpoint_job *job, const clqi_plan *plan, clqi_gguf *output, clq_error *error)
{
    const clqi_gguf_source *source = (const clqi_gguf_source *)job->source;
    const clq_checkpoint_options *options = &job->options;
    size_t part_count = source->gguf.part_count;
    for (size_t i = 0; i < output->count && options->keep_split; i++)
        output->tensors[i].part = source->gguf.tensors[i].part;
    if (!options->keep_split)
        CLQI_TRY(clqi_gguf_split(output, options->split_max_size, options->split_max_tensors, &part_count, error));
    const char *name = job->path ? clqi_path_name(job->path) : "model.gguf";
    clqi_text stem = {0};
    clqi_text_append(&stem, "%.*s", (int)clqi_gguf_stem_length(name), name);
    if (plan->label)
        clqi_text_append(&stem, "-%s", plan->label);
    clqi_sink **sink = &job->runner.work.sinks[job->runner.work.sink_count++];
    CLQI_TRY(clqi_gguf_sink_open(source, plan, output, part_count, plan->label || part_count > 1 ? stem.chars : NULL,
                                 sink, error));
    warn_of_large_parts(job, *sink);
    if (job->path)
        CLQI_TRY(warn_of_other_splits(job, *sink, stem.chars, error));
    (*sink)->settings = strdup(plan->name);
    return (*sink)->settings ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static clq_status plan_outputs(clqi_checkpoint_job *job, const clqi_mix *const *mixes, size_t count,
                               clqi_gguf_wish *wishes, clqi_gguf *outputs, clq_error *error)
{
    const clqi_gguf_request request = {(const clqi_gguf_source *)job->source, &job->options, &job->runner.notifier,
                                       wishes, .has_importances = job->options.imatrix || job->is_stepwise};
    CLQI_TRY(clqi_gguf_read_wishes(request.source, request.options, clqi_draft_notifier(job), wishes, error));
    if (job->recipe.root)
        CLQI_TRY(clqi_read_recipe_wishes(job, wishes, error));
    for (size_t i = 0; i < count; i++) {
        CLQI_TRY(clqi_gguf_plan_mix(&request, mixes[i], &job->plans[i], &outputs[i], error));
        job->plans[i].label = count > 1 ? mixes[i]->name : NULL;
    }
    CLQI_TRY(clqi_read_importances(job, count, error));
    for (size_t i = 0; i < count; i++) {
        CLQI_TRY(put_keys(job, mixes[i], &outputs[i].keys, error));
        CLQI_TRY(open_sink(job, &job->plans[i], &outputs[i], error));
    }
    return CLQ_OK;
}

clq_status clqi_plan_gguf(clqi_checkpoint_job *job, const char *model, clq_error *error)
{
    /* There are fewer mixes than outputs, and none may be named twice. */
    const clqi_mix *mixes[CLQI_MAX_OUTPUTS];
    size_t count = 0;
    job->writes_gguf = true;
    const clq_status parsed =
        job->recipe.root ? clqi_mix_find(job->options.scheme, strlen(job->options.scheme), &mixes[count++], error)
                         : parse_mixes(job->options.scheme, mixes, &count, error);
    CLQI_TRY(job->recipe.root ? clqi_recipe_locate(&job->recipe, "scheme", parsed, error) : parsed);
    CLQI_TRY(check_options(job, model, count, error));
    CLQI_TRY(open_source(job, model, error));
    job->runner.work.source = job->source;
    const clqi_gguf *gguf = &((const clqi_gguf_source *)job->source)->gguf;
    if (!clqi_gguf_get_string(&gguf->keys, "general.architecture") || gguf->count == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it is not a model: it has no %s", model,
                         gguf->count ? "general.architecture" : "tensors");
    clqi_gguf outputs[CLQI_MAX_OUTPUTS] = {0};
    clqi_gguf_wish *wishes = calloc(gguf->count, sizeof *wishes);
    const clq_status status =
        wishes ? plan_outputs(job, mixes, count, wishes, outputs, error) : CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        clqi_gguf_free(&outputs[i]);
    free(wishes);
    return status;
}
