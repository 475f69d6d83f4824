/* Which recipe each layer gets in one output. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "jobs/checkpoint/job.h"
#include "jobs/checkpoint/knowledge.h"

enum {
    NAMES_IN_A_WARNING = 6
};

static const char not_divisible[] = "the scheme's blocks do not divide it";
static const char has_relative[] = "runtimes fuse it with a layer that is left alone";

/* What the members of a family settle on. */
typedef struct family {
    size_t override;
    bool is_left_alone;
} family;

typedef struct name_list {
    clqi_text text;
    size_t count;
} name_list;

static void note_name(name_list *list, const char *name)
{
    if (list->count++ < NAMES_IN_A_WARNING)
        clqi_text_append(&list->text, "%s%.*s", list->count > 1 ? ", " : "", (int)clqi_module_length(name), name);
}

static void warn_of(const clqi_job *job, const clqi_product *product, name_list *list, const char *what)
{
    if (list->count > NAMES_IN_A_WARNING)
        clqi_text_append(&list->text, " and %zu more", list->count - NAMES_IN_A_WARNING);
    if (list->count)
        clqi_warn(&job->notifier, "%s%s%s: %s", product->subfolder ? product->subfolder : "",
                  product->subfolder ? ": " : "", what, list->text.chars);
}

static clq_status assign_schemes(const clqi_job *job, clqi_product *product, const family *families, clq_error *error)
{
    name_list moved = {0};
    for (size_t i = 0; i < job->model.table.count; i++) {
        const clqi_layer *layer = &job->layers[i];
        product->targets[i].reason = layer->reason;
        if (layer->reason)
            continue;
        const size_t override = families[layer->family].override;
        size_t scheme = product->scheme, own_scheme = product->scheme, length = 0;
        if (override != SIZE_MAX)
            CLQI_TRY(clqi_layer_scheme_parse(job->options.layer_schemes[override], &length, &scheme, error));
        if (layer->override != SIZE_MAX)
            CLQI_TRY(clqi_layer_scheme_parse(job->options.layer_schemes[layer->override], &length, &own_scheme, error));
        if (scheme != own_scheme)
            note_name(&moved, job->model.table.tensors[i].name);
        product->targets[i].recipe = &product->recipes[scheme];
    }
    warn_of(job, product, &moved, "these take the scheme of a layer that runtimes fuse them with");
    return CLQ_OK;
}

/* A layer that even 32 does not divide is left alone whatever is chosen, so it has no say. */
static void choose_group_size(const clqi_job *job, const clqi_product *product, const family *families,
                              clqi_recipe *recipe)
{
    uint64_t size = 128;
    for (size_t i = 0; i < job->model.table.count; i++) {
        const uint64_t columns = job->model.table.tensors[i].shape[1];
        if (product->targets[i].recipe != recipe || families[job->layers[i].family].is_left_alone || columns % 32 != 0)
            continue;
        while (columns % size != 0)
            size /= 2;
    }
    recipe->options.group_size = size;
}

static void leave_alone(clqi_target *target, const char *reason)
{
    target->recipe = NULL;
    target->reason = reason;
}

static void leave_misfits_alone(const clqi_job *job, clqi_product *product, family *families)
{
    name_list misfits = {0}, relatives = {0};
    const clqi_stored_tensor *tensors = job->model.table.tensors;
    for (size_t i = 0; i < job->model.table.count; i++) {
        clqi_target *target = &product->targets[i];
        if (target->recipe && !clqi_recipe_divides(target->recipe, tensors[i].shape)) {
            leave_alone(target, not_divisible);
            families[job->layers[i].family].is_left_alone = true;
            note_name(&misfits, tensors[i].name);
        }
    }
    for (size_t i = 0; i < job->model.table.count; i++) {
        clqi_target *target = &product->targets[i];
        if (target->recipe && families[job->layers[i].family].is_left_alone) {
            leave_alone(target, has_relative);
            note_name(&relatives, tensors[i].name);
        }
        if (target->recipe)
            product->recipes[target->recipe - product->recipes].layer_count++;
    }
    warn_of(job, product, &misfits, "left alone, because the scheme's blocks do not divide their shape");
    warn_of(job, product, &relatives, "left alone, because runtimes fuse them with a layer that is");
}

static clq_status check_activations(const clqi_job *job, const clqi_product *product, clq_error *error)
{
    name_list missing = {0};
    for (size_t i = 0; i < job->model.table.count; i++) {
        const clqi_recipe *recipe = product->targets[i].recipe;
        if (recipe && recipe->activations == CLQ_ACTIVATIONS_STATIC && job->layers[i].largest_activation < 0)
            note_name(&missing, job->model.table.tensors[i].name);
    }
    if (missing.count)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it has no range for %zu of the layers: %s%s",
                         job->options.activation_table, missing.count, missing.text.chars,
                         missing.count > NAMES_IN_A_WARNING ? " and more" : "");
    return CLQ_OK;
}

static clq_status check_some_quantized(const clqi_job *job, const clqi_product *product, clq_error *error)
{
    size_t largest = CLQI_NO_TENSOR;
    uint64_t largest_weight = 0;
    for (size_t i = 0; i < job->model.table.count; i++) {
        const clqi_stored_tensor *tensor = &job->model.table.tensors[i];
        if (product->targets[i].recipe)
            return CLQ_OK;
        /* The best example is a layer that the user expected to be quantized. */
        const bool is_in_block = tensor->rank == 2 && clqi_block_number(tensor->name, strlen(tensor->name));
        const uint64_t weight = is_in_block ? tensor->bytes | (uint64_t)1 << 63 : tensor->bytes;
        if (largest == CLQI_NO_TENSOR || weight > largest_weight) {
            largest = i;
            largest_weight = weight;
        }
    }
    clqi_text example = {0};
    if (largest != CLQI_NO_TENSOR) {
        const clqi_stored_tensor *tensor = &job->model.table.tensors[largest];
        clqi_text_append(&example, ": %s ", tensor->name);
        clqi_text_append_list(&example, tensor->shape, tensor->rank);
        clqi_text_append(&example, ", for one, is left alone (%s). `cast` quantizes any tensor",
                         product->targets[largest].reason);
    }
    const clqi_model_folder *folder = &job->model.folder;
    return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: nothing would be quantized to %s%s",
                     folder->path ? folder->path : folder->shards[0].path, clq_checkpoint_scheme_at(product->scheme),
                     example.chars);
}

static clq_status select_layers(const clqi_job *job, clqi_product *product, family *families, clq_error *error)
{
    for (size_t i = 0; i < job->model.table.count; i++) {
        families[i].override = SIZE_MAX;
        family *own = &families[job->layers[i].family];
        own->override = clqi_min(own->override, job->layers[i].override);
        own->is_left_alone |= job->layers[i].reason != NULL;
    }
    for (size_t i = 0; i < CLQI_CHECKPOINT_SCHEMES; i++)
        CLQI_TRY(clqi_recipe_make(i, &job->options, job->model.dtype, &product->recipes[i], error));
    CLQI_TRY(assign_schemes(job, product, families, error));
    for (size_t i = 0; i < CLQI_CHECKPOINT_SCHEMES; i++) {
        clqi_recipe *recipe = &product->recipes[i];
        if (clqi_recipe_takes_groups(recipe) && !recipe->options.group_size)
            choose_group_size(job, product, families, recipe);
    }
    leave_misfits_alone(job, product, families);
    CLQI_TRY(check_some_quantized(job, product, error));
    return check_activations(job, product, error);
}

clq_status clqi_product_select(const clqi_job *job, clqi_product *product, clq_error *error)
{
    family *families = calloc(job->model.table.count + 1, sizeof *families);
    const clq_status status = families ? select_layers(job, product, families, error) : CLQI_OUT_OF_MEMORY(error);
    free(families);
    return status;
}
