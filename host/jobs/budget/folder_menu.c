/* The menu of a compressed-tensors output. */
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/mixing.h"
#include "containers/compressed_tensors/storage.h"
#include "jobs/budget/menu.h"
#include "jobs/checkpoint/folder.h"
#include "model/embeddings.h"

enum {
    LARGEST_GROUP = 128,
    SMALLEST_GROUP = 32,
    /* Above this, a small group or a zero point gains less than its bytes would elsewhere. */
    MOST_BITS_FOR_EXTRAS = 4,
};

static size_t tie_partner(const clqi_model *model, size_t tensor)
{
    if (!model->has_untied_head)
        return tensor;
    if (clqi_is_untied_head(model, tensor))
        return clqi_model_find(model, CLQI_TIED_TABLE_NAME);
    return clqi_is_token_table(model, tensor) ? clqi_model_find(model, CLQI_HEAD_NAME) : tensor;
}

/* Quantizing only one of a tied pair would make the model larger. */
static size_t leader(const clqi_checkpoint_job *draft, size_t tensor, size_t *first_sharer)
{
    const clqi_model *model = &draft->source->model;
    const clqi_choice *choices = draft->plans[0].choices;
    if (!choices[tensor].format || choices[tensor].is_fixed || !choices[tie_partner(model, tensor)].format)
        return CLQI_NO_TENSOR;
    if (!clqi_shares_format_across_layers(model, tensor))
        return model->infos[tensor].first_peer;
    *first_sharer = clqi_min(*first_sharer, tensor);
    return *first_sharer;
}

/* Every scheme tries the largest group that suits the tensor, and a narrow one also the smallest. */
static bool is_worth_trying(const clqi_checkpoint_job *draft, size_t tensor, const clqi_format *format)
{
    const clqi_model *model = &draft->source->model;
    const uint64_t group = format->options.group_size;
    if (!group || draft->options.group_size || group == LARGEST_GROUP ||
        clqi_shares_format_across_layers(model, tensor))
        return true;
    return model->table.tensors[tensor].shape[1] % (2 * group) != 0 ||
           (group == SMALLEST_GROUP && format->scheme->bits <= MOST_BITS_FOR_EXTRAS);
}

static uint64_t bytes(const clqi_checkpoint_job *draft, const clqi_menu *menu, size_t tensor,
                      const clqi_candidate *candidate)
{
    (void)menu;
    const clqi_stored_tensor *stored = &draft->source->model.table.tensors[tensor];
    const clqi_format *format = &candidate->format;
    if (!format->scheme)
        return stored->count * clqi_stored_dtype_bits(draft->plans[0].choices[tensor].dtype) / 8;
    if (!clqi_mixes_well(&draft->source->model, tensor, format) || !is_worth_trying(draft, tensor, format))
        return 0;
    uint64_t total = 0;
    for (clqi_weight_part part = 0; part < CLQI_WEIGHT_PARTS; part++) {
        const clqi_part_layout layout = clqi_format_part(format, part, stored->shape);
        if (layout.name)
            total +=
                layout.shape[0] * (layout.rank > 1 ? layout.shape[1] : 1) * clqi_stored_dtype_bits(layout.dtype) / 8;
    }
    return total;
}

static bool may_keep(const clqi_checkpoint_job *draft, size_t tensor)
{
    return clqi_mixes_well(&draft->source->model, tensor, NULL);
}

static clq_status add_candidate(clqi_menu *menu, const clqi_preset *preset, const clq_checkpoint_options *options,
                                clq_dtype dtype, clq_error *error)
{
    if (menu->candidate_count + 1 == CLQI_MOST_CANDIDATES)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the list of schemes is too long; name each once");
    clqi_candidate *candidate = &menu->candidates[menu->candidate_count++];
    clq_checkpoint_options own = *options;
    if (!own.scale_rule && !own.asymmetric && !preset->asymmetric)
        own.scale_rule = CLQ_RULE_SIGNED;
    CLQI_TRY(clqi_preset_resolve(preset, &own, dtype, &candidate->format, error));
    if (candidate->format.options.scale_rule != own.scale_rule) {
        own.scale_rule = options->scale_rule;
        CLQI_TRY(clqi_preset_resolve(preset, &own, dtype, &candidate->format, error));
    }
    candidate->entry = clqi_entry_of_format(&candidate->format);
    return CLQ_OK;
}

/* The options' group size and zero points are kept to. Without them, the menu has several of each. */
static clq_status add_scheme(clqi_menu *menu, const clqi_preset *preset, const clq_checkpoint_options *options,
                             clq_dtype dtype, clq_error *error)
{
    clqi_format plain;
    CLQI_TRY(clqi_preset_resolve(preset, options, dtype, &plain, error));
    const bool tries_zero_points = clqi_storage_of(&plain)->takes_groups && !plain.options.asymmetric &&
                                   !preset->activations && plain.scheme->bits <= MOST_BITS_FOR_EXTRAS;
    clq_checkpoint_options varied = *options;
    for (uint64_t group = LARGEST_GROUP; group >= (plain.has_free_group_size ? SMALLEST_GROUP : LARGEST_GROUP);
         group /= 2) {
        varied.group_size = plain.has_free_group_size ? group : options->group_size;
        varied.asymmetric = options->asymmetric;
        CLQI_TRY(add_candidate(menu, preset, &varied, dtype, error));
        varied.asymmetric = true;
        if (tries_zero_points && options->scale_rule != CLQ_RULE_SIGNED)
            CLQI_TRY(add_candidate(menu, preset, &varied, dtype, error));
    }
    return CLQ_OK;
}

static void note_tie(const clqi_checkpoint_job *draft, clqi_menu *menu)
{
    const clqi_model *model = &draft->source->model;
    if (!model->has_untied_head)
        return;
    const size_t head = clqi_model_find(model, CLQI_HEAD_NAME), table = tie_partner(model, head);
    menu->has_tie = menu->set_of[head] != CLQI_NO_TENSOR && menu->set_of[table] != CLQI_NO_TENSOR &&
                    menu->set_of[head] != menu->set_of[table];
    if (!menu->has_tie)
        return;
    menu->head_set = menu->set_of[head];
    menu->table_set = menu->set_of[table];
    /* Tied floats can be smaller than any two of the listed schemes, so they are always on offer. */
    const size_t last = menu->candidate_count - 1;
    const uint64_t floats = menu->sets[menu->table_set].bytes[last] =
        bytes(draft, menu, table, &menu->candidates[last]);
    menu->tied_head_bytes = model->infos[head].stored_bytes ? floats : 0;
}

clq_status clqi_folder_menu(const clqi_checkpoint_job *draft, const clq_checkpoint_options *options, clqi_menu *menu,
                            clq_error *error)
{
    clqi_preset presets[CLQI_MOST_CANDIDATES];
    size_t count = 0;
    for (const char *name = options->scheme ? options->scheme : clqi_mixable_schemes(&draft->source->model);
         name && count < CLQI_COUNT(presets); name = strchr(name, ',')) {
        name += count > 0;
        name += strspn(name, " ");
        CLQI_TRY(clqi_preset_parse(name, strcspn(name, ","), &presets[count], error));
        CLQI_TRY(add_scheme(menu, &presets[count++], options, draft->source->model.dtype, error));
    }
    CLQI_TRY(clqi_check_options_apply(options, presets, count, error));
    menu->listed_count = options->scheme ? menu->candidate_count : 0;
    menu->candidates[menu->candidate_count++] = (clqi_candidate){.entry.scheme = CLQI_RECIPE_KEEP};
    static const clqi_menu_rules rules = {leader, bytes, may_keep};
    CLQI_TRY(clqi_menu_fill(menu, draft, &rules, error));
    note_tie(draft, menu);
    return CLQ_OK;
}
