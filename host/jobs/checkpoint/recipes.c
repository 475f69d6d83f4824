#include "jobs/checkpoint/recipes.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/sink.h"
#include "jobs/checkpoint/folder.h"
#include "jobs/checkpoint/side_output.h"
#include "model/embeddings.h"

#define GGUF "gguf"
#define FOLDER "compressed-tensors"
#define MADE_WITH "made_with"

typedef struct flag {
    const char *name;
    bool is_given;
} flag;

/* One matrix, as a recipe knows it. The name is NULL for any other tensor. */
typedef struct listing {
    const char *name;
    uint32_t rank;
    const uint64_t *shape;
} listing;

static const clqi_gguf_tensor *stored_tensor(const clqi_checkpoint_job *job, size_t tensor)
{
    const clqi_gguf_source *source = (const clqi_gguf_source *)job->source;
    return &source->gguf.tensors[source->places[tensor].stored];
}

static listing listing_of(const clqi_checkpoint_job *job, size_t tensor)
{
    if (job->writes_gguf) {
        const clqi_gguf_tensor *stored = stored_tensor(job, tensor);
        return (listing){clqi_gguf_why_kept(stored) ? NULL : stored->name, stored->rank, stored->shape};
    }
    const clqi_stored_tensor *stored = &job->source->model.table.tensors[tensor];
    const clqi_role role = job->source->model.infos[tensor].role;
    const bool is_listed = clqi_role_is_matrix(role) && role != CLQI_ROLE_NORM;
    return (listing){is_listed ? stored->name : NULL, stored->rank, stored->shape};
}

static bool has_any(const char *const *list)
{
    return list && *list;
}

/* A calibration has its own use for the scale rule, and static activations need their ranges from somewhere. */
static clq_status refuse_choosing_options(const clqi_checkpoint_job *job, clq_error *error)
{
    const clq_checkpoint_options *options = &job->options;
    const flag flags[] = {
        {"scheme", options->scheme},
        {"scale-rule", options->scale_rule && !job->is_stepwise},
        {"group-size", options->group_size},
        {"asymmetric", options->asymmetric},
        {"activations", options->activations && options->activations != CLQ_ACTIVATIONS_STATIC},
        {"ignore", has_any(options->ignore)},
        {"include", has_any(options->include)},
        {"layer-scheme", has_any(options->layer_schemes)},
        {"embeddings", options->embeddings},
        {"dtype", options->dtype},
        {"pure", options->pure},
        {"tensor-type", has_any(options->tensor_types)},
        {"output-tensor-type", options->output_tensor_type},
        {"token-embedding-type", options->token_embedding_type},
        {"leave-output-tensor", options->leave_output_tensor},
    };
    for (size_t i = 0; i < CLQI_COUNT(flags); i++) {
        if (flags[i].is_given)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                             "a recipe fixes every format, so it cannot go with --%s; edit the recipe instead",
                             flags[i].name);
    }
    return CLQ_OK;
}

clq_status clqi_take_recipe(clqi_checkpoint_job *job, clq_error *error)
{
    clq_checkpoint_options *options = &job->options;
    if (options->plot && !options->sizes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "--plot shows the choice that --size makes, and there is none");
    if (options->recipe && !job->recipe.root) {
        CLQI_TRY(refuse_choosing_options(job, error));
        CLQI_TRY(clqi_recipe_load(options->recipe, &job->recipe, error));
    }
    if (!job->recipe.root && options->sizes && job->purpose != CLQI_DRAFTS)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "a clq_job takes no size, but the recipe that a clq_budget chose");
    if (!job->recipe.root)
        return CLQ_OK;
    options->scheme = clqi_recipe_field(&job->recipe, "scheme");
    options->ignore = options->include = options->layer_schemes = options->tensor_types = NULL;
    options->embeddings = options->output_tensor_type = options->token_embedding_type = NULL;
    options->leave_output_tensor = false;
    return CLQ_OK;
}

bool clqi_has_gguf_recipe(const clqi_checkpoint_job *job)
{
    return job->recipe.root && strcmp(clqi_recipe_field(&job->recipe, "container"), GGUF) == 0;
}

clq_status clqi_check_recipe_container(const clqi_checkpoint_job *job, clq_error *error)
{
    const char *container = job->recipe.root ? clqi_recipe_field(&job->recipe, "container") : NULL;
    if (!container || strcmp(container, job->writes_gguf ? GGUF : FOLDER) == 0)
        return CLQ_OK;
    if (strcmp(container, GGUF) != 0 && strcmp(container, FOLDER) != 0)
        clqi_error_set(error, CLQ_BAD_INPUT, "it must be '" GGUF "' or '" FOLDER "', not '%s'", container);
    else
        clqi_error_set(error, CLQ_BAD_INPUT, "it is '%s', but the output needs '%s', since its name %s with .gguf",
                       container, job->writes_gguf ? GGUF : FOLDER, job->writes_gguf ? "ends" : "does not end");
    return clqi_recipe_locate(&job->recipe, "container", CLQ_BAD_INPUT, error);
}

/* `names` collects the model's matrices. */
static clq_status check_names(const clqi_checkpoint_job *job, json_t *names, clq_error *error)
{
    const clqi_recipe *recipe = &job->recipe;
    const char *missing = NULL, *name = NULL;
    for (size_t i = 0; i < job->source->model.table.count; i++) {
        const listing own = listing_of(job, i);
        if (!own.name)
            continue;
        if (json_object_set_new_nocheck(names, own.name, json_null()))
            return CLQI_OUT_OF_MEMORY(error);
        CLQI_TRY(clqi_recipe_locate(recipe, own.name,
                                    clqi_recipe_check_shape(recipe, own.name, own.rank, own.shape, error), error));
        missing = missing || clqi_recipe_find(recipe, own.name).scheme ? missing : own.name;
    }
    json_t *entry = NULL;
    json_object_foreach(recipe->tensors, name, entry)
    {
        /* A head that stays tied has no tensor. */
        if (json_object_get(names, name) || (clqi_recipe_keeps(recipe, name) && strcmp(name, CLQI_HEAD_NAME) == 0))
            continue;
        clqi_error_set(error, CLQ_BAD_INPUT, "%s has no such matrix", job->source->model.path);
        return clqi_recipe_locate(recipe, name, CLQ_BAD_INPUT, error);
    }
    if (!missing)
        return CLQ_OK;
    clqi_error_set(error, CLQ_BAD_INPUT, "it lacks the model's '%s', so the recipe is for another model", missing);
    return clqi_recipe_locate(recipe, "tensors", CLQ_BAD_INPUT, error);
}

/* The options that change the output, but that a recipe cannot stand in for. */
typedef struct other_options {
    flag items[5];
} other_options;

static other_options other_options_of(const clqi_checkpoint_job *job)
{
    const clq_scale_rule rule = job->options.scale_rule;
    return (other_options){{
        {"--calibration", job->is_stepwise},
        {"--imatrix", job->options.imatrix},
        {"--scale-rule", job->is_stepwise && rule && rule != CLQ_RULE_SIGNED},
        {"--kv-cache", job->has_fp8_cache},
        {"--override-kv", has_any(job->options.override_kv)},
    }};
}

static void warn_of_missing_options(const clqi_checkpoint_job *job)
{
    const other_options others = other_options_of(job);
    const json_t *names = json_object_get(job->recipe.root, MADE_WITH);
    for (size_t i = 0; i < json_array_size(names); i++) {
        for (const flag *own = others.items; own < others.items + CLQI_COUNT(others.items); own++) {
            if (!own->is_given && strcmp(json_string_value(json_array_get(names, i)), own->name) == 0)
                clqi_warn(&job->runner.notifier, "the recipe was made with %s; without it, the output will differ",
                          own->name);
        }
    }
}

clq_status clqi_check_recipe_fits(const clqi_checkpoint_job *job, clq_error *error)
{
    warn_of_missing_options(job);
    json_t *names = json_object();
    const clq_status status = check_names(job, names, error);
    json_decref(names);
    return status;
}

static clq_status read_wish(const clqi_recipe *recipe, const clqi_gguf_tensor *stored, clqi_gguf_wish *wish,
                            clq_error *error)
{
    const clqi_recipe_entry entry = clqi_recipe_find(recipe, stored->name);
    if (entry.group_size || entry.asymmetric || entry.scale_rule || entry.activations)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "a tensor of a GGUF file takes only a scheme and a shape");
    *wish = (clqi_gguf_wish){stored->type, CLQI_KEPT_BY_RECIPE};
    if (clqi_recipe_keeps(recipe, stored->name))
        return CLQ_OK;
    wish->why_kept = NULL;
    CLQI_TRY(clqi_gguf_type_parse(entry.scheme, &wish->type, error));
    if (stored->columns % wish->type->block_values)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s has blocks of %u, which do not divide its rows of %llu",
                         wish->type->name, wish->type->block_values, (unsigned long long)stored->columns);
    return CLQ_OK;
}

clq_status clqi_read_recipe_wishes(const clqi_checkpoint_job *job, clqi_gguf_wish *wishes, clq_error *error)
{
    CLQI_TRY(clqi_check_recipe_fits(job, error));
    if (clqi_recipe_field(&job->recipe, "dtype"))
        return clqi_recipe_locate(&job->recipe, "dtype",
                                  CLQI_FAIL(error, CLQ_BAD_INPUT, "it does not apply to a GGUF output"), error);
    const clqi_gguf *gguf = &((const clqi_gguf_source *)job->source)->gguf;
    for (size_t i = 0; i < gguf->count; i++) {
        const char *name = gguf->tensors[i].name;
        if (clqi_recipe_find(&job->recipe, name).scheme)
            CLQI_TRY(clqi_recipe_locate(&job->recipe, name,
                                        read_wish(&job->recipe, &gguf->tensors[i], &wishes[i], error), error));
    }
    return CLQ_OK;
}

clq_status clqi_recipe_put_tensor(const clqi_checkpoint_job *job, size_t tensor, const clqi_recipe_entry *entry,
                                  clqi_recipe *recipe, clq_error *error)
{
    const listing own = listing_of(job, tensor);
    return own.name ? clqi_recipe_put(recipe, own.name, own.rank, own.shape, entry, error) : CLQ_OK;
}

static clq_status put_field(clqi_recipe *recipe, const char *key, json_t *value, clq_error *error)
{
    return json_object_set_new(recipe->root, key, value) ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

clq_status clqi_recipe_take_commonest_scheme(const clqi_checkpoint_job *job, clqi_recipe *recipe, clq_error *error)
{
    json_t *weights = json_object();
    const char *scheme = job->plans[0].name;
    json_int_t most = 0;
    bool failed = false;
    for (size_t i = 0; i < job->source->model.table.count; i++) {
        const char *name = listing_of(job, i).name;
        if (!name || clqi_recipe_keeps(recipe, name))
            continue;
        const char *own = clqi_recipe_find(recipe, name).scheme;
        const json_int_t sum =
            json_integer_value(json_object_get(weights, own)) + (json_int_t)job->source->model.table.tensors[i].count;
        failed |= json_object_set_new(weights, own, json_integer(sum)) != 0;
        scheme = sum > most ? own : scheme;
        most = sum > most ? sum : most;
    }
    json_decref(weights);
    /* A GGUF file states a mix, so it takes the one that is built on the type. */
    const clqi_mix *mix = NULL;
    if (job->writes_gguf && clqi_mix_find(scheme, strlen(scheme), &mix, NULL) != CLQ_OK)
        scheme = "MXFP4_MOE";
    return failed ? CLQI_OUT_OF_MEMORY(error)
                  : put_field(recipe, "scheme", json_string(mix ? mix->name : scheme), error);
}

static clqi_recipe_entry entry_of(const clqi_checkpoint_job *job, size_t tensor)
{
    const clqi_format *format = job->plans[0].choices[tensor].format;
    if (!job->writes_gguf)
        return format ? clqi_entry_of_format(format) : (clqi_recipe_entry){.scheme = CLQI_RECIPE_KEEP};
    /* A type that can only be copied has no name that a recipe could ask for. */
    const clq_gguf_type *type = clqi_gguf_type_named(job->runner.work.sinks[0]->placements[tensor].stored_type);
    return (clqi_recipe_entry){.scheme = type->scheme || clqi_gguf_type_dtype(type) ? type->name : CLQI_RECIPE_KEEP};
}

static clq_status put_other_options(const clqi_checkpoint_job *job, clqi_recipe *recipe, clq_error *error)
{
    const other_options others = other_options_of(job);
    for (size_t i = 0; i < CLQI_COUNT(others.items); i++) {
        if (!others.items[i].is_given)
            continue;
        if (!json_object_get(recipe->root, MADE_WITH))
            CLQI_TRY(put_field(recipe, MADE_WITH, json_array(), error));
        if (json_array_append_new(json_object_get(recipe->root, MADE_WITH), json_string(others.items[i].name)))
            return CLQI_OUT_OF_MEMORY(error);
    }
    return CLQ_OK;
}

clq_status clqi_recipe_of_plan(const clqi_checkpoint_job *job, clqi_recipe *recipe, clq_error *error)
{
    if (job->runner.work.sink_count != 1)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "--save-recipe takes one scheme at a time");
    CLQI_TRY(clqi_recipe_create(job->writes_gguf ? GGUF : FOLDER, recipe, error));
    CLQI_TRY(put_field(recipe, "scheme", json_string(job->plans[0].name), error));
    if (job->options.dtype)
        CLQI_TRY(put_field(recipe, "dtype", json_string(clq_dtype_name(job->options.dtype)), error));
    const clq_checkpoint_options *options = &job->options;
    if (!job->writes_gguf && (has_any(options->ignore) || has_any(options->include) ||
                              has_any(options->layer_schemes) || options->embeddings))
        CLQI_TRY(put_field(recipe, "patterns", clqi_describe_patterns(&job->options), error));
    CLQI_TRY(put_other_options(job, recipe, error));
    for (size_t i = 0; i < job->source->model.table.count; i++) {
        const clqi_recipe_entry entry = entry_of(job, i);
        CLQI_TRY(clqi_recipe_put_tensor(job, i, &entry, recipe, error));
    }
    return CLQ_OK;
}

clq_status clqi_save_recipe(const clqi_checkpoint_job *job, bool writes, clq_error *error)
{
    const char *path = job->options.save_recipe;
    if (!path || job->purpose == CLQI_TRIES)
        return path ? clqi_check_side_output(job, path, CLQI_RECIPE_FORMAT, NULL, error) : CLQ_OK;
    clqi_recipe made = {0};
    char *text = NULL;
    clq_status status = job->recipe.root ? CLQ_OK : clqi_recipe_of_plan(job, &made, error);
    if (status == CLQ_OK)
        status = clqi_recipe_format(job->recipe.root ? &job->recipe : &made, &text, error);
    if (status == CLQ_OK)
        status = (writes ? clqi_save_side_output : clqi_check_side_output)(job, path, CLQI_RECIPE_FORMAT, text, error);
    free(text);
    clqi_recipe_free(&made);
    return status;
}
